#pragma once

// A bidirectional LSTM encoder, and an LSTM decoder with Bahdanau attention.

#include "common/support.hpp"

namespace example::seq2seq {

inline constexpr int kEnd = 0;  // also the decoder's first input
inline constexpr int kUnknown = 1;

class Model {
 public:
  Model(const sg::Parameters<float>& params, Index source_tokens, Index target_tokens)
      : embed_source_(params / "embed_source", source_tokens, kEmbedding),
        embed_target_(params / "embed_target", target_tokens, kEmbedding),
        encoder_(params / "encoder", kEmbedding, kHidden / 2,
                 {.layers = 2, .dropout = kDropout, .bidirectional = true}),
        decoder_(params / "decoder", kEmbedding, kHidden, kHidden, kHidden / 2),
        head_(params / "head", 2 * kHidden, target_tokens) {}

  /// Given each previous target token, returns the scores of the next, and the attention weights.
  std::pair<Real, Real> follow(const Ids& source, const Ids& previous) const {
    const Encoded encoded = encode(source);
    const auto advance = [&](const sg::LstmState<float>& state, const Ids& token) {
      const auto step = decoder_(embed_target_(token), state, encoded.memory);
      return std::pair{step.state, std::pair{scores(step), step.weights}};
    };
    return sg::scan(encoded.start, previous, advance).second;
  }

  sg::Decoded<float> decode(const Ids& source, Index beams, Index max_length) const {
    const Encoded encoded = encode(source);
    const auto advance = [&](const sg::LstmState<float>& state, const Ids& token) {
      const auto step = decoder_(embed_target_(token), state, encoded.memory);
      return std::pair{step.state, scores(step)};
    };
    const Ids start = sg::masked(sg::full({source.shape()[0]}, kEnd), sg::mask_of(source, 1));
    const sg::DecodeOptions options{.end_token = kEnd, .max_length = max_length, .beams = beams};
    return beams == 1 ? sg::greedy_decode(encoded.start, start, advance, options)
                      : sg::beam_search(encoded.start, start, advance, options);
  }

 private:
  static constexpr Index kEmbedding = 64;
  static constexpr Index kHidden = 256;
  static constexpr double kDropout = 0.1;

  struct Encoded {
    sg::AttentionMemory<float> memory;
    sg::LstmState<float> start;
  };

  Encoded encode(const Ids& source) const {
    const auto [outputs, last] = encoder_(embed_source_(source));
    return {decoder_.prepare(outputs),
            {sg::concat({last[2].h, last[3].h}, -1), sg::concat({last[2].c, last[3].c}, -1)}};
  }

  Real scores(const sg::AttentionLstmCell<float>::Step& step) const {
    return head_(sg::dropout(sg::concat({step.state.h, step.context}, -1), kDropout));
  }

  sg::Embedding<float> embed_source_;
  sg::Embedding<float> embed_target_;
  sg::Lstm<float> encoder_;
  sg::AttentionLstmCell<float> decoder_;
  sg::Linear<float> head_;
};

}  // namespace example::seq2seq
