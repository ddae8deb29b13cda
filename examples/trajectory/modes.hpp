#pragma once

// Many possible futures, each with its probability.

#include "trajectory/model.hpp"

namespace example::trajectory {

struct Futures {
  Real paths;   // [scenes, people, modes, predicted steps, 2]
  Real scores;  // [scenes, people, modes]
};

/// Each mode is a row of its own, so that a mask can pick among them.
class ModeHeads {
 public:
  ModeHeads(const sg::Parameters<float>& params, Index modes, Index steps)
      : steps_(steps),
        modes_(params.add_normal("modes", {modes, kWidth}, 0.5)),
        drifts_(params.add_normal("drifts", {modes, 1, 2}, 0.2)),
        read_(params / "read", 2 * kHidden, kWidth),
        mix_(params / "mix", kWidth, kWidth),
        write_(params / "write", kWidth, 2 * steps),
        weigh_(params / "weigh", kWidth, modes) {}

  Futures operator()(const Forecast& single) const {
    const Real summary = read_(sg::concat({single.memory.h, single.memory.c}, -1));
    const Real changes = write_(sg::relu(mix_(sg::relu(sg::unsqueeze(summary, 2) + modes_))));
    const Real usual = sg::unsqueeze(sg::unsqueeze(single.last_velocity, 2), 3) + drifts_;
    const Real velocities = usual + 0.5F * sg::reshape(changes, changes.shape().with(-1, steps_) + sg::Shape{2});
    return {sg::cumsum(velocities, 3), weigh_(sg::relu(sg::stop_gradient(summary)))};
  }

 private:
  static constexpr Index kWidth = 96;

  Index steps_;
  sg::Parameter<float> modes_;
  sg::Parameter<float> drifts_;  // so that the modes start as a fan, and each wins somewhere
  sg::Linear<float> read_;
  sg::Linear<float> mix_;
  sg::Linear<float> write_;
  sg::Linear<float> weigh_;
};

/// The winner takes all: only the path that is nearest on the whole, and the one that ends nearest, learn. The others
/// are masked, so their backward pass does not run.
inline Real winners_loss(const Futures& futures, const Real& future, const Flags& known) {
  const Real errors = sg::masked(futures.paths - sg::unsqueeze(future, 2), sg::unsqueeze(known, 2));
  const Real distances = sg::norm(errors, -1, true);
  const Real on_average = sg::mean(distances, 3);
  const Real at_end = sg::last_live(distances, 3);
  const Ids modes = sg::unsqueeze(sg::arange(futures.scores.shape()[2]), 1);
  const auto of_winner = [&](const Real& error) {
    return sg::mean(sg::masked(error, modes == sg::argmin(error, 2, true)));
  };
  return of_winner(on_average) + 0.5F * of_winner(at_end) +
         sg::cross_entropy(futures.scores, sg::argmin(on_average, {2, 3}));
}

}  // namespace example::trajectory
