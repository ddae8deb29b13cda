#pragma once

// The social model: at every observed step, a person attends to whoever is near them then.

#include "trajectory/model.hpp"

namespace example::trajectory {

inline constexpr Index kNeighbours = 10;
inline constexpr Index kNeighbourFeatures = 8;

class SocialModel {
 public:
  SocialModel(const sg::Parameters<float>& params, Index predicted_steps)
      : embed_(params / "embed", kFeatures, kEmbedding),
        embed_neighbour_(params / "embed_neighbour", kNeighbourFeatures, kMemory),
        describe_neighbour_(params / "describe_neighbour", kMemory, kMemory),
        encoder_(params / "encoder", kEmbedding, kHidden, kMemory, kEmbedding),
        decoder_(params / "decoder", predicted_steps) {}

  /// neighbours: [scenes, people, observed steps, kNeighbours, kNeighbourFeatures], of which `nearby` marks the real
  /// ones.
  Forecast operator()(const Real& past, const Real& neighbours, const Flags& nearby) const {
    // The neighbours are masked inside the loop, since a step with nobody near is still a step. The work on them does
    // not depend on the carry, so it still runs once, over all the steps.
    const auto advance = [&](const sg::LstmState<float>& state, const auto& now) {
      const auto& [own, others, present] = now;
      const Real described = sg::relu(describe_neighbour_(sg::relu(embed_neighbour_(sg::masked(others, present)))));
      return std::pair{encoder_(sg::relu(embed_(own)), state, encoder_.prepare(described)).state, std::tuple()};
    };
    const sg::LstmState<float> start = encoder_.initial_state(past.shape().before(2));
    return decoder_(sg::scan(start, std::tuple{past, neighbours, nearby}, advance, {.axis = 2}).first, past);
  }

 private:
  static constexpr Index kMemory = 48;

  sg::Linear<float> embed_;
  sg::Linear<float> embed_neighbour_;
  sg::Linear<float> describe_neighbour_;
  sg::AttentionLstmCell<float> encoder_;
  Decoder decoder_;
};

}  // namespace example::trajectory
