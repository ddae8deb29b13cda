// Pre-norm Transformers that label each token of ragged sequences.

#include "harness.hpp"

namespace bench::transformer {
namespace {

constexpr Index kVocabulary = 4000;
constexpr Index kClasses = 17;

struct Sizes {
  Ragged batch{48, 96, 2};
  Index width = 192;
  Index heads = 6;
  Index layers = 3;
  bool causal = false;
};

void run(benchmark::State& state, int threads, const Sizes& sizes, bool masked) {
  const sg::Shape tokens{sizes.batch.rows, sizes.batch.steps};
  const sg::Parameters<float> params(1);
  const sg::Embedding embed(params / "embed", kVocabulary, sizes.width);
  const sg::Embedding position(params / "position", sizes.batch.steps, sizes.width);
  const sg::TransformerEncoder encoder(params / "encoder", sizes.width, sizes.heads, sizes.layers,
                                       {.dim_feedforward = 4 * sizes.width,
                                        .dropout = 0,
                                        .activation = sg::Activation::gelu,
                                        .norm_first = true,
                                        .self_attention = {.causal = sizes.causal}});
  const sg::Linear head(params / "head", sizes.width, kClasses);
  const auto loss = [&](Ids text, Flags live, Ids labels) {
    const Real x = embed(masked ? sg::masked(text, live) : text);
    return sg::cross_entropy(head(encoder(x + position(sg::live_positions(x)))), labels);
  };
  sg::Adam adam(params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, ids(tokens, kVocabulary, 1), sizes.batch.live(),
             ids(tokens, kClasses, 2));
}

[[maybe_unused]] const bool registered = [] {
  const Sizes long_causal{{6, 1536, 1}, 128, 2, 2, true};
  for (const auto& [name, sizes] : {std::pair{"transformer", Sizes{}}, {"long_causal", long_causal}}) {
    add(std::string("step/") + name, run, sizes, true);
    add_in(sg::Precision::bf16(), std::string("bf16/") + name, run, sizes, true);
    add(std::string("unmasked/") + name, run, sizes, false);
    for (const int percent : {100, 50, 15}) {
      Sizes alike = sizes;
      alike.batch.power = 0;
      alike.batch.percent = percent;
      add(std::string("live/") + name + "_" + std::to_string(percent), run, alike, true);
    }
  }
  for (const Index width : {16, 24, 32, 64, 128})
    add("heads/width_" + std::to_string(width), run, Sizes{{8, 512, 1}, 384, 384 / width, 1}, true);
  for (const Index width : {64, 100, 512})
    add("widths/" + std::to_string(width), run, Sizes{{48, 96, 2}, width, 4, 2}, true);
  add("tokens/5", run, Sizes{{400, 5, 0}}, true);
  add("tokens/16384", run, Sizes{{1, 16384, 0}, 128, 2, 2, true}, true);
  return true;
}();

}  // namespace
}  // namespace bench::transformer
