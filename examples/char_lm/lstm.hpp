#pragma once

#include "char_lm/batch.hpp"

namespace example::char_lm {

/// Each batch continues the text of the one before: the LSTM's state stays in the library.
class LstmModel {
 public:
  static constexpr double kLearningRate = 5e-3;
  static double schedule(Index step) { return std::max(0.05, std::pow(0.5, static_cast<double>(step) / 900)); }

  LstmModel(const sg::Parameters<float>& params, Index characters)
      : embed_(params / "embed", characters, kEmbedding),
        lstm_(params / "lstm", sg::Lstm(params / "lstm", kEmbedding, kHidden, {.layers = 2, .dropout = 0.05}),
              kStreams),
        head_(params / "head", kHidden, characters) {}

  /// [streams, steps] to the scores of each next character.
  Real operator()(const Ids& text) const { return head_(lstm_(embed_(text)).outputs); }

  void forget(sg::Mode mode) const { lstm_.reset(mode); }

  /// A text is cut into one long piece for each stream, and a batch is the next steps of every piece.
  static Index batches(Text text) { return (piece_length(text) + kSteps - 1) / kSteps; }
  static Batch batch(Text text, Index number, const std::optional<sg::Random>& /*order*/) {
    Batch batch(kStreams, kSteps);
    const Index length = piece_length(text);
    for (Index stream = 0; stream < kStreams; ++stream)
      batch.fill(stream, text.first(std::min<Index>(std::ssize(text), (stream + 1) * length + 1)),
                 stream * length + number * kSteps);
    return batch;
  }

  /// One live stream, a step at a time.
  std::vector<int> sample(int first, Index length, const sg::SamplingOptions& options) const {
    const auto next = sg::compile(
        [&](Ids last, Flags live) { return sg::sample((*this)(sg::masked(last, live)), options); }, {.threads = 1});
    forget(sg::Mode::evaluation);
    Bools live = Bools::zeros({kStreams});
    live(0) = true;
    Ints last = Ints::full({kStreams, 1}, first);
    std::vector<int> text;
    while (std::ssize(text) < length) text.push_back((last = next(last, live))(0, 0));
    return text;
  }

 private:
  static constexpr Index kStreams = 32;
  static constexpr Index kSteps = 64;
  static constexpr Index kEmbedding = 64;
  static constexpr Index kHidden = 256;

  static Index piece_length(Text text) { return (std::ssize(text) - 1 + kStreams - 1) / kStreams; }

  sg::Embedding<float> embed_;
  sg::Stateful<sg::Lstm<float>> lstm_;
  sg::Linear<float> head_;
};

}  // namespace example::char_lm
