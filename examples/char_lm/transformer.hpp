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
    const Index shift = order ? order->below(std::min(kSteps, std::ssize(text) / 2)) : 0;
    if (order) order->shuffle(all);
    Batch batch(kRows, kSteps);
    for (Index row = 0; row < kRows && number * kRows + row < std::ssize(all); ++row)
      batch.fill(row, text, shift + all[number * kRows + row] * kSteps);
    return batch;
  }

  std::vector<int> sample(int first, Index length, int threads) const {
    const auto next = sg::compile(
        [&](Ids recent, Flags live) { return sg::categorical(sg::last_live((*this)(sg::masked(recent, live)), 1)); },
        {.threads = threads});
    std::vector<int> text{first, 0};
    while (std::ssize(text) < length + 2) {
      Batch recent(1, kSteps);
      recent.fill(0, text, std::max<Index>(0, std::ssize(text) - 1 - kSteps));
      text.insert(text.end() - 1, next(recent.inputs, recent.live).item());
    }
    return {text.begin() + 1, text.end() - 1};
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
