#pragma once

// The plain model: an LSTM reads a person's past, and a second one writes their future, a step at a time.

#include "common/support.hpp"

namespace example::trajectory {

class PlainModel {
 public:
  PlainModel(const sg::Parameters<float>& params, Index predicted_steps)
      : steps_(predicted_steps),
        embed_(params / "embed", kFeatures, kEmbedding),
        encoder_(params / "encoder", kEmbedding, kHidden),
        decoder_(params / "decoder", 2, kHidden),
        head_(params / "head", kHidden, 2) {}

  /// Every person is described in their own frame: they were last seen at the origin, heading along x.
  ///   past      [scenes, people, observed steps, 4]  position and velocity, dead where the person was not seen
  ///   returns   [scenes, people, predicted steps, 2] positions
  Real operator()(const Real& past) const {
    const sg::LstmState<float> memory = encoder_(sg::relu(embed_(past))).last[0];
    const Real last_velocity = sg::last_live(sg::slice(past, -1, 2, 4), 2);

    // The decoder corrects the last velocity, so it starts out as good as assuming that nothing changes.
    const auto advance = [&](const auto& carry) {
      const auto& [state, velocity] = carry;
      const sg::LstmState<float> next = decoder_(velocity, state);
      const Real next_velocity = last_velocity + kCorrectionScale * head_(next.h);
      return std::pair{std::pair{next, next_velocity}, next_velocity};
    };
    const auto [end, velocities] = sg::scan(std::pair{memory, last_velocity}, steps_, advance, {.axis = 2});
    return sg::cumsum(velocities, 2);
  }

 private:
  static constexpr Index kFeatures = 4;
  static constexpr Index kEmbedding = 32;
  static constexpr Index kHidden = 64;
  static constexpr float kCorrectionScale = 0.25F;

  Index steps_;
  sg::Linear<float> embed_;
  sg::Lstm<float> encoder_;
  sg::LstmCell<float> decoder_;
  sg::Linear<float> head_;
};

/// The mean distance from the truth, over the steps at which it is `known`. Padding costs nothing, here or above.
inline Real distance_loss(const Real& predicted, const Real& future, const Flags& known) {
  return sg::mean(sg::norm(sg::masked(predicted - future, known), -1));
}

}  // namespace example::trajectory
