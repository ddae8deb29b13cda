// Tagging with a CRF, and transcription with CTC.

#include "crf_tagger.hpp"
#include "harness.hpp"

namespace bench::labelling {
namespace {

void crf(benchmark::State& state, int threads, bool masked) {
  constexpr Ragged kBatch{48, 96, 2};
  const CrfTagger model;
  const auto loss = [&](Real x, Flags live, Ids tags) { return model.loss(masked ? sg::masked(x, live) : x, tags); };
  sg::Adam adam(model.params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads,
             normal({kBatch.rows, kBatch.steps, CrfTagger::kFeatures}, 1), kBatch.live(),
             ids({kBatch.rows, kBatch.steps}, CrfTagger::kTags, 2));
}

void ctc(benchmark::State& state, int threads, bool masked) {
  constexpr Ragged kBatch{24, 300, 1};
  constexpr Index kClasses = 40;
  constexpr int kFramesOfLabel = 5;
  const sg::Parameters<float> params(1);
  const sg::Lstm encoder(params / "encoder", 80, 96, {.bidirectional = true});
  const sg::Linear head(params / "head", 192, kClasses);
  const auto loss = [&](Real x, Flags frames, Ids labels, Flags given) {
    if (masked) {
      x = sg::masked(x, frames);
      labels = sg::masked(labels, given);
    }
    return sg::ctc_loss(sg::log_softmax(head(encoder(x).outputs), -1), labels + 1);
  };
  std::vector<int> lengths = kBatch.lengths();
  for (int& length : lengths) length /= kFramesOfLabel;
  const auto given = sg::mask_from_lengths(lengths, kBatch.steps / kFramesOfLabel);
  sg::Adam adam(params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal({kBatch.rows, kBatch.steps, 80}, 1),
             kBatch.live(), ids(given.shape(), kClasses - 1, 2), given);
}

[[maybe_unused]] const bool registered = [] {
  for (const bool masked : {true, false}) {
    add(masked ? "step/crf" : "unmasked/crf", crf, masked);
    add(masked ? "step/ctc" : "unmasked/ctc", ctc, masked);
  }
  return true;
}();

}  // namespace
}  // namespace bench::labelling
