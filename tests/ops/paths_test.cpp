// A gradient follows the paths of the user's program, whatever was fused or returned unchanged.

#include "support/support.hpp"

namespace paths {

TEST_CASE("an op that changes nothing still gives a Var of its own", "[gradients]") {
  const std::vector<std::function<Real(const Real&)>> ops{
      [](const Real& x) { return sg::dropout(x, 0.5); },     [](const Real& x) { return sg::reshape(x, x.shape()); },
      [](const Real& x) { return sg::slice(x, 0, 0); },      [](const Real& x) { return sg::unmask(x); },
      [](const Real& x) { return sg::concat({x}); },         [](const Real& x) { return sg::cast<double>(x); },
      [](const Real& x) { return sg::sum(x, 0, true); },     [](const Real& x) { return sg::flip(x, 0); },
      [](const Real& x) { return sg::expand(x, x.shape()); }};
  for (const auto& op : ops) {
    const auto f = sg::compile([&](Real x) {
      const Real h = op(x);
      return sg::grad(2 * h + 3 * x, std::pair{h, x});
    });
    const auto [of_result, of_operand] = f(Doubles::ones({1}));
    check_close(of_result, {2});
    check_close(of_operand, {5});
  }
}

TEST_CASE("a gradient passes between the results of one layer", "[gradients]") {
  const sg::Parameters<double> params(1);
  const sg::LstmCell<double> cell(params / "cell", 2, 2);
  const Doubles x = random_tensor({2, 3, 2}, 1);
  const auto [got, want] = sg::at_once(
      [&](Real given) {
        const auto state = cell(sg::select(given, 1, 0), cell.initial_state({2}));
        const Real squashed = sg::tanh(state.c);
        return std::pair{sg::grad(state.h, state.c), state.h / squashed * (1 - squashed * squashed)};
      },
      x);
  check_close(got, want);

  // The context is the weights times the values, so its sum has each value's sum as its slope.
  const auto [by_dot, by_heads, sums] = sg::at_once(
      [](Real v) {
        const auto one = sg::dot_attention(sg::mean(v, 1), {v, v});
        const auto many = sg::scaled_dot_product_attention(v, v, v);
        return std::tuple{sg::grad(one.context, one.weights), sg::select(sg::grad(many.context, many.weights), 1, 0),
                          sg::sum(v, -1)};
      },
      x);
  check_close(by_dot, sums);
  check_close(by_heads, sums);
}

TEST_CASE("a gradient between the results of a loop is an error, unless the program has a path", "[gradients][scan]") {
  const sg::Parameters<double> params(1);
  const sg::Lstm<double> lstm(params, 2, 2, {.bidirectional = true});
  using Result = sg::Lstm<double>::Result;
  const auto run = [&](const std::function<Real(const Result&)>& gradient) {
    return sg::at_once([&](Real x) { return gradient(lstm(x)); }, random_tensor({1, 2, 2}, 1));
  };
  CHECK_THROWS_WITH(run([](const Result& r) { return sg::grad(r.last[0].h, r.outputs); }), mentions("last_live"));
  CHECK_THROWS_WITH(run([](const Result& r) { return sg::grad(r.last[0].h, r.last[0].c); }),
                    mentions("one result of a loop"));
  check_close(run([](const Result& r) { return sg::grad(sg::sum(r.outputs) + sg::sum(r.last[0].h), r.last[0].h); }),
              {1, 1});
  check_close(run([](const Result& r) { return sg::grad(r.last[0].h, r.last[1].h); }), {0, 0});
}

TEST_CASE("nor is a gradient between the results of a step, a branch or a repeated block a silent 0", "[gradients]") {
  const sg::Parameters<double> params(1);
  const sg::Lstm<double> lstm(params, 2, 2);
  const Doubles x = random_tensor({1, 2, 2}, 1);
  const auto of_step = [&](Real v) {
    const auto result = lstm.step(sg::select(v, 1, 0), lstm.initial_state({1}));
    return sg::grad(result.last[0].h, result.last[0].c);
  };
  CHECK_THROWS_WITH(sg::at_once(of_step, x), mentions("no path joins them"));
  const auto of_branch = [](Real v) {
    const auto doubled = [&] {
      const Real first = sg::sin(v);
      return std::pair{first, 2 * first};
    };
    const auto [first, second] = sg::cond(sg::sum(v) > 0, doubled, doubled);
    return sg::grad(second, first);
  };
  CHECK_THROWS_WITH(sg::at_once(of_branch, x), mentions("no path joins them"));
  const auto of_block = [](Real v) {
    const auto attended = sg::recompute([](const Real& own) {
      return sg::dot_attention(sg::mean(own, 1), {own, own});
    })(v);
    return sg::grad(attended.context, attended.weights);
  };
  check_close(sg::at_once(of_block, x), sg::sum(x, -1));
}

TEST_CASE("a Jacobian's rows are the axes along which nothing mixes, at any size", "[gradients]") {
  const sg::Parameters<double> params(1);
  const sg::Linear<double> linear(params / "linear", 2, 2);
  const sg::Gru<double> gru(params / "gru", 2, 2);
  const auto shape_for = [](const std::function<Real(const Real&)>& f, const Shape& shape) {
    return sg::at_once([&](Real x) { return sg::jacobian(f(x), x); }, random_tensor(shape, 1)).shape();
  };
  for (const Index rows : {1, 2}) {
    const Shape shape{rows, 2, 2};
    CHECK(shape_for([&](const Real& x) { return sg::softmax(linear(x), -1); }, shape) == Shape{rows, 2, 2, 2});
    CHECK(shape_for(
              [&](const Real& x) {
                return sg::reshape(linear(sg::reshape(x, {-1, 2})), shape);
              },
              shape) == Shape{rows, 2, 2, 2});
    CHECK(shape_for([&](const Real& x) { return gru(x).outputs; }, shape) == Shape{rows, 2, 2, 2, 2});
    CHECK(shape_for([&](const Real& x) { return gru(x).last[0].h; }, shape) == Shape{rows, 2, 2, 2});
    CHECK(shape_for([&](const Real& x) { return x - sg::mean(x, 0); }, shape) == shape + shape);
  }
  CHECK(shape_for([&](const Real& x) { return gru(x).outputs; }, {3, 1, 2}) == Shape{3, 1, 2, 1, 2});
  const Doubles steps = Doubles::ones({1, 2, 1});
  check_close(sg::at_once([](Real x) { return sg::jacobian(sg::cumsum(x, 1), x); }, steps), {1, 0, 1, 1});
  check_close(sg::at_once([](Real x) { return sg::hessian(sg::square(sg::sum(x, {1, 2})), x); }, steps), {2, 2, 2, 2});
  CHECK_THROWS_WITH(sg::at_once([](Real x) { return sg::jacobian(sg::cumsum(x, 1), x, 2); }, steps),
                    mentions("no independent rows"));
}

TEST_CASE("smooth functions have their second derivatives at the kinks of their parts", "[gradients]") {
  const auto huber =
      sg::compile([](Real x) { return sg::hessian(sg::huber_loss(x, sg::zeros_like(x), {sg::Reduction::sum}), x); });
  check_close(huber(Doubles({3, 1}, {0, -0.5, 2})), {1, 1, 0});

  const sg::Parameters<double> params(1);
  const sg::BatchNorm<double> norm(params, 1, {.eps = 0.5});
  const auto f = sg::compile([&](Real x) {
    return sg::sum(sg::exp(norm(x)) * sg::constant(Doubles({3, 1}, {1, 2, 4})));
  });
  const sg::GradientCheck check =
      sg::gradient_check({.tolerance = 1e-5, .order = 3}, f, params, Doubles::zeros({3, 1}));
  INFO(to_string(check));
  CHECK(check.passed);
}

TEST_CASE("a derivative by a cotangent leads through both sides of a choice", "[paths]") {
  const auto f = [](Real x, Flags picks, Real given, Flags live) {
    const Real y = sg::where(picks, x, x);
    const Real cotangent = sg::masked(given, live);
    return std::pair{sg::grad(sg::vjp(y, x, cotangent), cotangent), sg::jvp(y, x, given)};
  };
  const auto [by_cotangent, tangent] = sg::at_once(f, Doubles::ones({3}), Bools({3}, {true, false, true}),
                                                   Doubles({3}, {4, 5, 6}), Bools({3}, {true, true, false}));
  check_close(by_cotangent, {1, 1, 0});
  check_close(tangent, {4, 5, 6});
}

}  // namespace paths
