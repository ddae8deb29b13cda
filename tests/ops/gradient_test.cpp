#include "support/support.hpp"

TEST_CASE("a gradient is taken for trees, at any order, and is 0 where nothing reaches", "[gradients]") {
  const auto f = sg::compile([](const Real& x, const Real& unused) {
    const Real inner = x * x;
    const auto [of_x, of_inner, of_unused] = sg::grad(sg::sin(inner), std::tuple{x, inner, unused});
    Real fourth = sg::exp(2 * x);
    for (int order = 0; order < 4; ++order) fourth = sg::grad(fourth, x);
    return sg::stack({of_x, of_inner, of_unused, fourth}, 0);
  });
  check_close(f(0.5, 1.0), {std::cos(0.25), std::cos(0.25), 0, 16 * std::exp(1)});
}

TEST_CASE("a variable may be a transposition, a random draw, or made in a branch", "[gradients]") {
  const auto f = sg::compile([](const Real& a, const Flags& taken) {
    const Real turned = sg::transpose(a);
    const Real noise = sg::randn<double>({2});
    Real inside;
    const Real y = sg::cond(
        taken, [&] { return sg::square(inside = a + 1); }, [&] { return a; });
    return std::tuple{sg::grad(sg::matmul(a, turned), turned), sg::grad(noise * 3, noise), sg::grad(y, inside)};
  });
  const auto [of_turned, of_noise, of_inside] = f(Doubles({1, 2, 2}, {1, 2, 3, 4}), true);
  check_close(of_turned, {4, 4, 6, 6});
  check_close(of_noise, {3, 3});
  check_close(of_inside, {4, 6, 8, 10});
}

TEST_CASE("gradient gates hold at the second order, and leave no gradient", "[gradients]") {
  const sg::Parameters<double> params;
  const auto gated = params.add("gated", Doubles::scalar(2));
  const auto stopped = params.add("stopped", Doubles::scalar(3));
  const auto step = sg::compile([&](const Real& x, const Flags& open) {
    return sg::sum(
        sg::grad(sg::square(x * sg::gate_gradient<double>(gated, open)) * sg::stop_gradient<double>(stopped), x));
  });
  step.backward(1.0, true);
  check_close(take_gradients(params), {24, kInfinity});
  step.backward(1.0, false);
  check_close(take_gradients(params), {kInfinity, kInfinity});
}

TEST_CASE("Jacobians and Hessians are those of each row, in a plan that does not grow with the rows", "[gradients]") {
  const auto f = sg::compile([](const Real& given, const Flags& live) {
    const Real x = sg::masked(given, live);
    const Real a = sg::select(x, 1, 0);
    const Real b = sg::select(x, 1, 1);
    return std::tuple{sg::jacobian(sg::stack({a * b, a + b, b * b}, 1), x), sg::hessian(a * a * b, x),
                      sg::hvp(a * a * b, x, x)};
  });
  const auto [jacobian, hessian, product] = f(Doubles({2, 2}, {kNan, kNan, 2, 3}), Bools({2}, {false, true}));
  CHECK(jacobian.shape() == Shape{2, 3, 2});
  check_close(jacobian, {0, 0, 0, 0, 0, 0, 3, 2, 1, 1, 0, 6});
  check_close(hessian, {0, 0, 0, 0, 6, 4, 4, 0});
  check_close(product, {0, 0, 24, 8});
  const Index nodes = f.stats().nodes;
  f(Doubles::ones({500, 2}), Bools::ones({500}));
  CHECK(f.stats().nodes == nodes);
}

TEST_CASE("a weight's gradient does not make its features pass for rows of the same number", "[gradients][scan]") {
  const auto f = sg::compile([](Real x, Flags live) {
    x = sg::masked(x, live);
    const Real first = sg::select(x, 1, 0);
    const Real weight = sg::full({3, 3}, 1.0);
    const Real y = sg::matmul(x, sg::grad(sg::matmul(first, weight), weight) + weight);
    const Real z = sg::matmul(y, sg::transpose(sg::grad(sg::square(sg::matmul(first, weight)), weight)));
    const auto add_mean = [](const Real& total, const Real& step) {
      return std::pair{total + sg::mean(step, 0), step};
    };
    return sg::scan(sg::zeros<double>({3}), z, add_mean).first;
  });
  check_close(f(Doubles::ones({3, 1, 3}), mask_from({"1", "0", "1"})),
              f(Doubles::ones({2, 1, 3}), mask_from({"1", "1"})));
}

TEST_CASE("a parameter has no rows in a Jacobian, whatever the batch's size", "[gradients]") {
  const sg::Parameters<double> params(1);
  const sg::Linear layer(params, 2, 3);
  const auto f = sg::compile([&](Real x) { return sg::jacobian(layer(x), Real(layer.weight())); });
  for (const Index rows : {2, 3}) CHECK(f(Doubles::ones({rows, 2})).shape() == Shape{rows, 3, 3, 2});
}

TEST_CASE("in a loop's body a gradient is that of one step", "[gradients][scan]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::scalar(3));
  const auto f = sg::compile([&](const Real& x) {
    const auto body = [&](const Real& place, const Real& step) {
      return std::pair{place - 0.1 * sg::grad(w * place * place / 2, place), sg::grad(sg::square(w * step), Real(w))};
    };
    return sg::scan(sg::ones_like(sg::select(x, 1, 0)), x, body);
  });
  const auto [last, slopes] = f.backward(Doubles({1, 2}, {1, 2}));
  check_close(last, {0.49});
  check_close(slopes, {6, 24});
  check_close(take_gradients(params), {-0.14});
  sg::Pinned pinned = f.pin(Doubles({1, 2}, {0, 0}));
  std::array<double, 2> input{1, 2};
  std::array<double, 1> place{};
  std::array<double, 2> each{};
  pinned({input}, {place, each});
  check_close(each, {6, 24});
}

TEST_CASE("a derivative that cannot be given is an error", "[gradients]") {
  const auto run = [](const std::function<Real(const Real&)>& f) { sg::compile(f)(Doubles::ones({2, 3})); };
  const auto in_body = [](const Real& start, const std::function<Real(const Real&)>& f) {
    return sg::scan(start, 2, [&](const Real& carry) { return std::pair{f(carry), std::tuple<>()}; }).first;
  };
  CHECK_THROWS_WITH(run([&](const Real& x) { return in_body(x, [&](const Real& h) { return sg::grad(h * h, x); }); }),
                    mentions("step's own Var"));
  CHECK_THROWS_WITH(run([&](const Real& x) {
                      const Real products = sg::cumprod(x, 1);
                      return in_body(x, [&](const Real& h) { return sg::grad(h * products, x); });
                    }),
                    mentions("Move that into the body"));
  CHECK_THROWS_WITH(run([](const Real& x) { return sg::vjp(x * x, x, sg::sum(x)); }), mentions("never broadcasts"));
  CHECK_THROWS_WITH(run([](const Real& x) { return sg::cast<double>(sg::grad(x, sg::argmax(x, 1))); }),
                    mentions("float or double"));
  const sg::CustomOp<double> opaque{"opaque", 1, {3}, [](const sg::Rows<double>&) {}};
  CHECK_THROWS_WITH(run([&](const Real& x) { return sg::grad(sg::apply(opaque, {x}), x); }), mentions("no gradient"));
}

TEST_CASE("gradient_check finds a rule whose second derivative alone is wrong", "[gradients]") {
  const sg::Parameters<double> params;
  for (const bool right : {true, false}) {
    const auto rule = [=](const std::vector<Real>& x, const Real&, const Real& g) {
      return std::vector{g * sg::cos(right ? x[0] : sg::stop_gradient(x[0]))};
    };
    const auto f =
        sg::compile([&](const Real& x) { return sg::sum(sg::custom_gradient<double>(sg::sin(x), {x}, 1, rule)); });
    CHECK(sg::gradient_check(f, params, random_tensor({3}, 1)).passed);
    CHECK(sg::gradient_check({.order = 2}, f, params, random_tensor({3}, 1)).passed == right);
    if (right) CHECK(sg::gradient_check({.order = 3}, f, params, random_tensor({3}, 1)).passed);
  }
}

TEST_CASE("equal maxima share the gradient, and a loser has none, in rows of any width", "[gradients]") {
  const Index width = GENERATE(15, 16, 70);
  const int axis = GENERATE(0, 1, 2);
  const Shape shape{3, 5, width};
  const Bools live = mask_from({"11011", "00000", "01110"});
  Doubles squares = random_tensor(shape, 1, 0, 3);
  for (double& entry : squares) entry = std::floor(entry);  // the derivative of the root of 0 is infinite
  const sg::Parameters<double> params;
  const auto x = params.add("x", poisoned(squares, live));
  sg::compile([&](Flags mask) { return sg::sum(sg::max(sg::sqrt(sg::masked(x, mask)), axis)); }).backward(live);

  const Index stride = shape.from(axis + 1).size();
  std::vector<double> want(squares.size());
  for (Index i = 0; i < squares.size(); ++i) {
    const double own = squares.data()[i];
    bool wins = live.data()[i / width];
    double equals = 0;
    for (Index k = 0, other = i - i / stride % shape[axis] * stride; k < shape[axis]; ++k, other += stride) {
      if (!live.data()[other / width]) continue;
      wins = wins && squares.data()[other] <= own;
      equals += squares.data()[other] == own ? 1 : 0;
    }
    if (wins) want[i] = 0.5 / std::sqrt(own) / equals;
  }
  check_close(take_gradients(params), want);
}
