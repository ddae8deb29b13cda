// A gradient penalty, and a long loop with and without recomputation.

#include "harness.hpp"

namespace bench::gradients {
namespace {

void penalty(benchmark::State& state, int threads, bool masked) {
  constexpr Ragged kBatch{48, 96, 1};
  constexpr Index kWidth = 8;
  constexpr Index kHidden = 128;
  const sg::Parameters<float> params(1);
  const std::array layers{sg::Linear(params / "0", kWidth, kHidden), sg::Linear(params / "1", kHidden, kHidden),
                          sg::Linear(params / "2", kHidden, kHidden)};
  const sg::Linear head(params / "head", kHidden, 1);
  const auto loss = [&](Real x, Flags live) {
    if (masked) x = sg::masked(x, live);
    Real y = x;
    for (const auto& layer : layers) y = sg::tanh(layer(y));
    y = head(y);
    return sg::mean(y) + sg::mean(sg::square(sg::norm(sg::grad(y, x), -1) - 1));
  };
  sg::Adam adam(params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal({kBatch.rows, kBatch.steps, kWidth}, 1),
             kBatch.live());
}

/// An LSTM that predicts at each of 10,000 steps.
void long_loop(benchmark::State& state, int threads, Index keep_every) {
  const sg::Shape shape{16, 10000, 8};
  const sg::Parameters<float> params(1);
  const sg::LstmCell cell(params / "cell", shape[2], 128);
  const sg::Linear head(params / "head", 128, shape[2]);
  const auto loss = [&](Real x, Real goal) {
    const auto advance = [&](sg::LstmState<float> carry, Real step) {
      carry = cell(step, carry);
      return std::pair{carry, head(carry.h)};
    };
    return sg::mse_loss(sg::scan(cell.initial_state({shape[0]}), x, advance, {.keep_every = keep_every}).second, goal);
  };
  sg::Adam adam(params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal(shape, 1), normal(shape, 2));
}

[[maybe_unused]] const bool registered = [] {
  add("step/penalty", penalty, true);
  add("unmasked/penalty", penalty, false);
  add("step/long_loop", long_loop, Index{0});
  add("recomputed/long_loop", long_loop, Index{25});
  return true;
}();

}  // namespace
}  // namespace bench::gradients
