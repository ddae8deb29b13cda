// 54 gated residual blocks. On average 75% are open, others at each step.

#include "harness.hpp"

namespace bench::depth {
namespace {

constexpr Index kRows = 64;
constexpr Index kBlocks = 54;
constexpr Index kWidth = 256;
constexpr Index kClasses = 10;
constexpr Index kPeriod = 2 * kBlocks;

struct Block {
  sg::Parameters<float> params;
  sg::LayerNorm<float> norm{params / "norm", kWidth};
  sg::Linear<float> first{params / "first", kWidth, kWidth};
  sg::Linear<float> second{params / "second", kWidth, kWidth};

  Real operator()(const Real& x) const { return x + second(sg::relu(first(norm(x)))); }
};

void run(benchmark::State& state, int threads, bool gated) {
  const sg::Parameters<float> params(1);
  std::vector<Block> blocks;
  while (blocks.size() < kBlocks) blocks.push_back({params / std::to_string(blocks.size())});
  const sg::Linear head(params / "head", kWidth, kClasses);
  const auto loss = [&](Real x, Ids labels, Flags open) {
    for (Index i = 0; i < kBlocks; ++i) x = gated ? sg::gated(sg::select(open, 0, i), x, blocks[i]) : blocks[i](x);
    return sg::cross_entropy(head(x), labels);
  };
  const auto step = sg::compile(loss, options(threads));
  sg::Sgd sgd(params, {.learning_rate = 1e-4, .momentum = 0.9, .weight_decay = 1e-4});
  const auto x = normal({kRows, kWidth}, 1);
  const auto labels = ids({kRows}, kClasses, 2);
  auto open = sg::Tensor<bool>::ones({kBlocks});
  step.backward(x, labels, open);  // so that every block has its memory before the timing
  sgd.step();
  const auto choose_gates = [&] {
    for (Index i = 0; i < kBlocks; ++i) open(i) = (i * 41 + sgd.steps() * 59) % kPeriod >= i + 1;
  };
  time_prepared_steps(state, choose_gates, step, sgd, threads, x, labels, open);
}

[[maybe_unused]] const bool registered = [] {
  add("step/depth", run, true);
  add("unmasked/depth", run, false);
  return true;
}();

}  // namespace
}  // namespace bench::depth
