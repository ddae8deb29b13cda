#include "support/support.hpp"

TEST_CASE("SGD and Adam take the steps that their formulas give", "[optimizer]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::ones({19}));
  const auto step = sg::compile([&](Real slope) { return sg::sum(w * slope); });
  const auto after = [&](sg::Optimizer&& optimizer) {
    w.assign(Doubles::ones({19}));
    for (const double slope : {1, -1}) {
      step.backward(slope);
      optimizer.step();
      CHECK(!w.grad());
    }
    return w.value();
  };
  check_close(after(sg::Sgd(params, {.learning_rate = 0.1, .momentum = 0.5})), Doubles::full({19}, 0.95));
  check_close(after(sg::Adam(params, {.learning_rate = 0.1})), Doubles::full({19}, 0.9 + 0.1 * 0.01 / 0.19), 1e-7);
}
