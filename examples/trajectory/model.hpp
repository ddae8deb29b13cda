#pragma once

// The plain model: an LSTM reads a person's past, and a second one writes their future, a step at a time.
// Every person is described in their own frame: they were last seen at the origin, heading along x.

#include "common/support.hpp"

namespace example::trajectory {

inline constexpr Index kFeatures = 4;  // position and velocity
inline constexpr Index kEmbedding = 32;
inline constexpr Index kHidden = 64;

struct Forecast {
  Real positions;               // [scenes, people, predicted steps, 2]
  Real hidden;                  // [scenes, people, predicted steps, kHidden]
  sg::LstmState<float> memory;  // of the past
  Real last_velocity;           // [scenes, people, 2]
};

/// Writes corrections to the last velocity, so it starts out as good as assuming that nothing changes.
class Decoder {
 public:
  Decoder(const sg::Parameters<float>& params, Index steps)
      : steps_(steps), cell_(params / "cell", 2, kHidden), head_(params / "head", kHidden, 2) {}

  Forecast operator()(const sg::LstmState<float>& memory, const Real& past) const {
    const Real last_velocity = sg::last_live(sg::slice(past, -1, 2, 4), 2);
    const auto advance = [&](const auto& carry) {
      const sg::LstmState<float> state = cell_(carry.second, carry.first);
      const Real velocity = last_velocity + 0.25F * head_(state.h);
      return std::pair{std::pair{state, velocity}, std::pair{velocity, state.h}};
    };
    const auto [velocities, hidden] = sg::scan(std::pair{memory, last_velocity}, steps_, advance, {.axis = 2}).second;
    return {sg::cumsum(velocities, 2), hidden, memory, last_velocity};
  }

 private:
  Index steps_;
  sg::LstmCell<float> cell_;
  sg::Linear<float> head_;
};

class PlainModel {
 public:
  PlainModel(const sg::Parameters<float>& params, Index predicted_steps)
      : embed_(params / "embed", kFeatures, kEmbedding),
        encoder_(params / "encoder", kEmbedding, kHidden),
        decoder_(params / "decoder", predicted_steps) {}

  /// past: [scenes, people, observed steps, kFeatures], dead where a person was not seen.
  Forecast operator()(const Real& past) const { return decoder_(encoder_(sg::relu(embed_(past))).last[0], past); }

 private:
  sg::Linear<float> embed_;
  sg::Lstm<float> encoder_;
  Decoder decoder_;
};

/// The mean distance from the truth, over the steps at which it is `known`. Padding costs nothing, here or above.
inline Real distance_loss(const Real& predicted, const Real& future, const Flags& known) {
  return sg::mean(sg::norm(sg::masked(predicted - future, known), -1));
}

}  // namespace example::trajectory
