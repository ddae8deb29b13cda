#include "support/support.hpp"

TEST_CASE("explain lists what was hoisted, and warns when a loss's mask cannot hide padding", "[debug]") {
  const sg::Parameters<float> params;
  const sg::Lstm lstm(params / "lstm", 2, 4);
  const sg::BatchNorm norm(params / "norm", 4);
  const auto step = [&](bool mask_input) {
    auto f = sg::compile(
        [&, mask_input](Float x, Flags live) {
          return sg::mean(sg::masked(norm(lstm(mask_input ? sg::masked(x, live) : x).outputs), live));
        },
        {.debug = {.profile = true}});
    CHECK_THROWS_WITH(f.explain(), mentions("there has been none"));
    f.backward(Floats::ones({5, 3, 2}), Bools::ones({5}));
    return f;
  };
  const auto careless = step(false);
  CHECK_THAT(careless.explain(), mentions("hoisted over 3 steps") && mentions("loop of 3 steps, last first") &&
                                     mentions("a mask on 5 rows stops at") && mentions("warning: ") &&
                                     mentions(": a mask on the loss reaches"));
  CHECK(!careless.warnings().empty());
  CHECK(step(true).warnings().empty());
  CHECK_THAT(careless.graphviz(), mentions("digraph") && mentions("lstm.weight_hh_l0") && mentions(" -> "));
  CHECK_THAT(careless.profile(), mentions("lstm_gates [5, 4]"));
}

TEST_CASE("find_nan names the first op, and ignores padding", "[debug]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::ones({2}));
  const auto step =
      sg::compile([&](Real x, Flags live) { return sg::sum(sg::masked(sg::tanh(sg::sqrt(w * x) * 0), live)); },
                  {.debug = {.find_nan = true}});
  const Bools first = mask_from({"10"});
  CHECK(step.backward(Doubles({1, 2}, {1, kNan}), first).item() == 0);
  CHECK_THROWS_WITH(step(Doubles({1, 2}, {-1, 1}), first), mentions("sqrt: it is the first op to give a NaN"));
  CHECK_THROWS_WITH(step.backward(Doubles({1, 2}, {0, 1}), first), mentions("sqrt_gradient") && mentions("backward"));
}

TEST_CASE("retrace catches a captured value that has changed", "[debug]") {
  double factor = 2;
  const auto f = sg::compile([&](Real x) { return x * factor; }, {.debug = {.retrace = true}});
  CHECK(f(3).item() == 6);
  CHECK(f(4).item() == 8);
  factor = 5;
  CHECK_THROWS_WITH(f(3), mentions("Pass the value as an argument"));
}

TEST_CASE("tensors and intermediate values print", "[debug]") {
  CHECK(to_string(Ints({2, 2}, {1, 2, 3, 4})) == "int[2, 2]\n[[1, 2],\n [3, 4]]");
  CHECK(to_string(Floats::full({2000}, 0.5F)) == "float[2000] [0.5, 0.5, 0.5, ..., 0.5, 0.5, 0.5]");
  std::string text;
  sg::compile([&](Real x, Flags live) {
    const auto body = [&](Real h, Real step) {
      return std::pair{sg::print("sum", h + step, [&](const std::string& line) { text += line; }), h};
    };
    sg::scan(sg::zeros<double>({2}), sg::masked(x, live), body);
  })(Doubles({2, 2}, {1, 2, 3, 4}), mask_from({"11", "01"}));
  CHECK(text == "sum at step 0: double[2] [1, --]\nsum at step 1: double[2] [3, 4]\n");
}

TEST_CASE("a pinned plan runs in the caller's buffers without allocating", "[pinned]") {
  const sg::Parameters<float> params(1);
  const sg::Lstm lstm(params, 2, 3);
  const auto f = sg::compile(
      [&](Float x, Flags live, Float gain) { return lstm(sg::masked(x, live)).last[0].h * gain; }, {.max_plans = 1});
  const Floats x = random_tensor<float>({2, 4, 2}, 1);
  sg::Pinned pinned = f.pin(x, Bools::ones({2}), 1);
  f(Floats::zeros({1, 1, 2}), Bools::ones({1}), 1);  // pushes the plan out of the cache
  const std::array live{false, true};
  std::array<float, 6> out{};
  const long before = allocations();
  pinned({x, live, 2.F}, {out});
  const long made = allocations() - before;
  CHECK(made == 0);
  check_close(out, f(x, Bools({2}, {false, true}), 2), 0);
  CHECK_THROWS_WITH(pinned({x, live, 2.0}, {out}), mentions("input 2 is float[]"));
}

TEST_CASE("a graph of 100,000 ops takes work in proportion, and little stack", "[large]") {
  const auto allocations_for = [](int ops) {
    const sg::Parameters<double> params;
    const auto w = params.add("w", Doubles::ones({2}));
    const long before = allocations();
    sg::compile([&](Real x, Flags live) {
      for (int i = 0; i < ops; ++i) x = x + w;
      return sg::sum(sg::masked(x, live));
    }).backward(Doubles::zeros({3, 2}), Bools({3}, {true, false, true}));
    CHECK(w.grad() == Doubles::full({2}, 2.0 * ops));
    return allocations() - before;
  };
  CHECK(allocations_for(100000) < 110 * allocations_for(1000));
}
