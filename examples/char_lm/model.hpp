#pragma once

#include "common/support.hpp"

namespace example::char_lm {

inline constexpr Index kStreams = 32;

/// Each batch continues the text of the one before: the LSTM's state stays in the library.
class Model {
 public:
  Model(const sg::Parameters<float>& params, Index characters)
      : embed_(params / "embed", characters, kEmbedding),
        lstm_(params / "lstm", sg::Lstm(params / "lstm", kEmbedding, kHidden, {.layers = 2, .dropout = 0.05}),
              kStreams),
        head_(params / "head", kHidden, characters) {}

  /// [streams, steps] to the scores of each next character.
  Real operator()(const Ids& text) const { return head_(lstm_(embed_(text)).outputs); }

  void forget(sg::Mode mode) const { lstm_.reset(mode); }

 private:
  static constexpr Index kEmbedding = 64;
  static constexpr Index kHidden = 256;

  sg::Embedding<float> embed_;
  sg::Stateful<sg::Lstm<float>> lstm_;
  sg::Linear<float> head_;
};

}  // namespace example::char_lm
