#pragma once

// A character BiLSTM inside a word BiLSTM, with a CRF. The batch is padded along sentences, words and characters, and
// one mask makes all three free.

#include "tagger/batch.hpp"

namespace example::tagger {

class Model {
 public:
  Model(const sg::Parameters<float>& params, const Lexicon& lexicon, bool attends)
      : characters_(params / "characters", lexicon.characters.size(), 32),
        speller_(params / "speller", 32, kSpelling, {.bidirectional = true}),
        words_(params.add_normal("words.weight", {lexicon.words.size(), kWord}, 0.1)),
        encoder_(attends ? transformer(params / "encoder") : lstm(params / "encoder")),
        head_(params / "head", kWidth, lexicon.tags.size()),
        crf_(params / "crf", lexicon.tags.size(), {.forbidden = lexicon.forbidden}) {}

  /// words: [sentences, words]. characters and live: [sentences, words, characters].
  Real scores(const Ids& words, const Ids& characters, const Flags& live) const {
    const auto spelled = speller_(characters_(sg::masked(characters, live))).last;
    const Real x = sg::concat({words_(words), spelled[0].h, spelled[1].h}, -1);
    return head_(sg::dropout(encoder_(sg::dropout(sg::masked(x, sg::any(live, -1)), kDropout)), kDropout));
  }

  Real loss(const Real& scores, const Ids& tags) const { return -sg::mean(crf_.log_likelihood(scores, tags)); }

  Ids best_tags(const Real& scores) const { return crf_.decode(scores).tags; }

 private:
  using Encoder = std::function<Real(const Real&)>;

  static constexpr Index kSpelling = 64;
  static constexpr Index kWord = 64;
  static constexpr Index kWidth = kWord + 2 * kSpelling;
  static constexpr double kDropout = 0.3;

  static Encoder lstm(const sg::Parameters<float>& params) {
    return [layer = sg::Lstm(params, kWidth, kWidth / 2, {.layers = 2, .dropout = kDropout, .bidirectional = true})](
               const Real& x) { return layer(x).outputs; };
  }

  static Encoder transformer(const sg::Parameters<float>& params) {
    return sg::TransformerEncoder(params, kWidth, 6, 2,
                                  {.dim_feedforward = kWidth,
                                   .norm_first = true,
                                   .self_attention = {.window = 6, .rotary = sg::RotaryOptions{.base = 30}},
                                   .final_norm = true});
  }

  sg::Embedding<float> characters_;
  sg::Lstm<float> speller_;
  sg::Embedding<float> words_;
  Encoder encoder_;
  sg::Linear<float> head_;
  sg::Crf<float> crf_;
};

}  // namespace example::tagger
