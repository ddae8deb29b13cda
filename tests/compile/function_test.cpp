#include "support/support.hpp"

TEST_CASE("a warm step allocates nothing but its results", "[function]") {
  sg::Parameters<float> params(1);
  const sg::Lstm lstm(params / "lstm", 2, 64);
  const sg::Linear head(params / "head", 64, 2);
  const auto step = sg::compile([&](Float x, Flags live, Float weight) {
    const Float y = head(lstm(sg::masked(x, live)).outputs);
    return std::tuple{weight * sg::mse_loss(y, x), y};
  });
  sg::Adam adam(params);
  const Floats x = random_tensor<float>({64, 6, 2}, 1);
  const Bools all = Bools::ones({64, 6});
  const Bools some = random_mask({64, 6}, 2);
  step.backward(x, all, 1);
  step(x, all, 1);
  adam.step();

  const long before = allocations();
  step.backward(x, some, 0.5);
  adam.step();
  step(x, some, 2);
  const long made = allocations() - before;
  CHECK(made == 4);
}

TEST_CASE("a function is traced once for each set of shapes, and its cache is bounded", "[function]") {
  sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::scalar(2));
  int traces = 0;
  const auto f = sg::compile([&](Real x) { return ++traces, sg::sum(w * x); }, {.max_plans = 2});
  const auto call = [&](Index size) { CHECK(f(Doubles::ones({size})).item() == 2.0 * static_cast<double>(size)); };
  call(1);
  f.backward(Doubles::ones({1}));
  call(2);
  call(1);
  CHECK(traces == 2);
  call(3);  // pushes out size 2, which was used longest ago
  call(1);
  CHECK(traces == 3);
  call(2);
  CHECK(traces == 4);
  CHECK(f.stats().plans == 2);
  CHECK(f.stats().traces == 4);
}

TEST_CASE("a plan's size does not depend on the rows or steps", "[function]") {
  sg::Parameters<float> params;
  const sg::Lstm lstm(params, 2, 4);
  const auto step = sg::compile([&](Float x, Flags live) { return sg::mean(lstm(sg::masked(x, live)).outputs); });
  step.backward(Floats::zeros({3, 4, 2}), Bools::ones({3, 4}));
  const Index nodes = step.stats().nodes;
  step.backward(Floats::zeros({50, 90, 2}), Bools::ones({50, 90}));
  CHECK(step.stats().nodes == nodes);
}

TEST_CASE("results come back as the tree that was returned", "[function]") {
  const auto f = sg::compile([](auto x, auto n) {
    return std::tuple{std::vector{x, x + 1}, sg::LstmState<double>{x, -x}, n * 2};
  });
  const auto [list, state, twice] = f(Doubles({2}, {1, 2}), 21);
  check_close(list[1], {2, 3});
  check_close(std::get<1>(state), {-1, -2});
  CHECK(twice.item() == 42);
}

TEST_CASE("gradients add up until they are cleared, and a forward call leaves none", "[function]") {
  sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::scalar(3));
  const auto unused = params.add("unused", Doubles::scalar(3));
  const auto f = sg::compile([&](Real x) { return w * x + sg::stop_gradient(unused * w); });
  f(5);
  CHECK(!w.grad());
  f.backward(5);
  f.backward(2);
  CHECK(w.grad() == Doubles::scalar(7));
  CHECK(!unused.grad());
}

TEST_CASE("errors name the op, the shapes and the mend, and leave the function usable", "[function]") {
  const auto product = sg::compile([](Real a, Real b) { return sg::matmul(a, b); });
  CHECK_THROWS_WITH(product(Doubles::zeros({32, 128}), Doubles::zeros({64, 10})),
                    Catch::Matchers::EndsWith("skipgrad: matmul: [32, 128] x [64, 10]: inner sizes 128 and 64 differ. "
                                              "Did you mean to transpose an operand?"));
  CHECK(product.stats().plans == 0);
  check_close(product(Doubles::ones({1, 2}), Doubles::ones({2, 2})), {2, 2});
  CHECK_THROWS_WITH(product.backward(Doubles::ones({1, 2}), Doubles::ones({2, 2})),
                    mentions("Reduce it with mean or sum"));

  const auto x = Doubles::zeros({2, 3});
  const auto three = Bools::ones({3});
  CHECK_THROWS_WITH(sg::compile([](Real a, Flags m) { return sg::masked(a, m); })(x, three),
                    mentions("aligns with the left"));
  CHECK_THROWS_WITH(sg::compile([](Real a, Flags m) { return sg::where(m, a, 0); })(x, three),
                    mentions("the result's rank"));
  CHECK_THROWS_WITH(sg::compile([](Real a) { return sg::mse_loss(a, sg::sum(a, 0)); })(x), mentions("never broadcast"));
  CHECK_THROWS_WITH(sg::compile([](Real a) { return a + sg::transpose(a); })(x), mentions("[2, 3] and [3, 2]"));
}

TEST_CASE("a Var is refused outside its trace", "[function]") {
  Real kept;
  sg::compile([&](Real x) { return kept = x + 1; })(1);
  CHECK_THROWS_WITH(sg::tanh(kept), mentions("outside the trace"));
  CHECK_THROWS_WITH(sg::compile([&](Real x) { return x + kept; })(1), mentions("outside the trace"));
  CHECK_THROWS_WITH(sg::compile([](Real x) { return x + Real(); })(1), mentions("before anything was assigned"));
}

TEST_CASE("denormals are flushed during a call, and only then", "[function]") {
  const auto f = sg::compile([](Float x) { return x * 1e-30F; });
  CHECK(f(1e-10F).item() == 0);
  const volatile float small = 1e-10F;
  CHECK(small * 1e-30F > 0);
}
