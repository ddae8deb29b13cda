#pragma once

#include "harness.hpp"

namespace bench {

/// A bidirectional GRU under a CRF.
struct CrfTagger {
  static constexpr Index kFeatures = 96;
  static constexpr Index kTags = 33;

  sg::Parameters<float> params{1};
  sg::Gru<float> encoder{params / "encoder", kFeatures, 160, {.bidirectional = true}};
  sg::Linear<float> head{params / "head", 320, kTags};
  sg::Crf<float> field{params / "crf", kTags};

  Real loss(const Real& x, const Ids& tags) const {
    return -sg::mean(field.log_likelihood(head(encoder(x).outputs), tags));
  }
};

}  // namespace bench
