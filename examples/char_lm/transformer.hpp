#pragma once

#include <numeric>

#include "char_lm/batch.hpp"

namespace example::char_lm {

/// Four pre-norm causal layers with rotary positions.
class TransformerModel {
 public:
  static constexpr double kLearningRate = 3e-3;
  static double schedule(Index step) {
    const auto done = static_cast<double>(step + 1);
    return std::min(done / 50, std::clamp((2500 - done) / 1700, 0.03, 1.0));
  }

  TransformerModel(const sg::Parameters<float>& params, Index characters)
      : embed_(params / "embed", characters, kWidth),
        layers_(params / "transformer", kWidth, 4, 4,
                {.dim_feedforward = 4 * kWidth,
                 .dropout = 0,
                 .activation = sg::Activation::gelu,
                 .norm_first = true,
                 .self_attention = {.causal = true, .window = kSteps, .rotary = sg::RotaryOptions{}},
                 .final_norm = true}),
        head_(params / "head", kWidth, characters) {}

  /// [rows, steps] to the scores of each next character.
  Real operator()(const Ids& text) const { return head_(layers_(embed_(text))); }

  void forget(sg::Mode /*mode*/) const {}

  /// A text is cut into windows. In training an epoch's `order` shifts and shuffles them.
  static Index batches(Text text) { return (windows(text) + kRows - 1) / kRows; }
  static Batch batch(Text text, Index number, std::optional<sg::Random> order) {
    std::vector<Index> all(windows(text));
    std::iota(all.begin(), all.end(), 0);
    const Index shift = order ? order->below(std::min<Index>(kSteps, std::ssize(text) / 2)) : 0;
    if (order) order->shuffle(all);
    Batch batch(kRows, kSteps);
    for (Index row = 0; row < kRows && number * kRows + row < std::ssize(all); ++row)
      batch.fill(row, text, shift + all[number * kRows + row] * kSteps);
    return batch;
  }

  /// Each character sees a window of the ones before it in the cache.
  std::vector<int> sample(int first, Index length, const sg::SamplingOptions& options) const {
    const auto cache = layers_.cache(sg::Parameters<float>(), 1, length);
    sg::Pinned next = sg::compile([&](Ids last) {
                        return sg::sample(head_(layers_(embed_(last), cache)), options);
                      }).pin(Ints::zeros({1, 1}));
    std::vector<int> text(length);
    for (int& character : text) {
      next({std::as_const(first)}, {character});
      first = character;
    }
    return text;
  }

 private:
  static constexpr Index kRows = 16;
  static constexpr Index kSteps = 128;
  static constexpr Index kWidth = 128;

  static Index windows(Text text) { return (std::ssize(text) - 1 + kSteps - 1) / kSteps; }

  sg::Embedding<float> embed_;
  sg::TransformerEncoder<float> layers_;
  sg::Linear<float> head_;
};

}  // namespace example::char_lm
