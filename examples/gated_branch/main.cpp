// Switches a residual branch off, so that its weights stay still.

#include <cstdio>
#include <skipgrad/skipgrad.hpp>

namespace sg = skipgrad;

int main() {
  std::printf("switched off by   largest change of a weight   MFLOP on   MFLOP off\n");
  for (const bool use_gate : {false, true}) {
    sg::Parameters<float> params(/*seed=*/1);
    sg::Linear branch(params / "branch", 64, 64);
    sg::Linear head(params / "head", 64, 1);

    const auto step = sg::compile([&](sg::Var<float> x, sg::Var<float> y, sg::Var<bool> on) {
      if (use_gate) {
        x = sg::gated(on, x, [&](sg::Var<float> h) { return h + sg::tanh(branch(h)); });
      } else {
        x = x + sg::cast<float>(on) * sg::tanh(branch(x));
      }
      return sg::mse_loss(head(x), y);
    });

    sg::Random random(1);
    sg::AdamW optimizer(params, {.learning_rate = 1e-2});
    const auto train = [&](bool on) {
      for (int i = 0; i < 20; ++i) {
        const auto x = sg::randn({128, 64}, random);
        step.backward(x, sg::slice(x, 1, 0, 1), on);
        optimizer.step();
      }
      return 1e-6 * step.stats().flops;
    };

    const double flops_on = train(true);
    const auto before = branch.weight().value();
    const double flops_off = train(false);
    const float change = sg::max(sg::abs(branch.weight().value() - before)).item();
    std::printf("%-15s %28.2g %10.2f %11.2f\n", use_gate ? "sg::gated" : "a factor of 0", change, flops_on, flops_off);
  }
  return 0;
}
