// Long sums, large means, extreme arguments and numbers that do not fit, against long double or exact values.

#include "support/support.hpp"

namespace edge_numbers {
namespace {

using Long = long double;
using Longs = std::vector<Long>;
using Map = std::function<Float(Float)>;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNoNumber = std::numeric_limits<float>::quiet_NaN();
constexpr int kMostInt = std::numeric_limits<int>::max();
constexpr int kLeastInt = std::numeric_limits<int>::min();

Floats floats(const std::vector<float>& values) { return Floats({std::ssize(values)}, values); }
Ints ints(const std::vector<int>& values) { return Ints({std::ssize(values)}, values); }
Floats result_of(const Map& f, const Floats& x, int threads = 1) { return sg::compile(f, {.threads = threads})(x); }

Floats gradient_of(const Map& f, const Floats& x) {
  const sg::Parameters<float> params;
  const auto at = params.add("x", x);
  sg::compile(Map([&](Float) { return sg::sum(f(at)); })).backward(0);
  return at.grad().value();
}

/// Unlike `check_close`, it holds small values to the same number of digits as large ones.
template <class Got>
void check_digits(const Got& got, const Longs& want, Long tolerance = 4e-7, int line = __builtin_LINE()) {
  REQUIRE(std::ssize(got) == std::ssize(want));
  for (Index i = 0; i < std::ssize(want); ++i) {
    const Long a = got.data()[i];
    const Long b = want[i];
    CAPTURE(line, i, a, b);
    CHECK((std::isfinite(b) ? std::abs(a - b) <= tolerance * std::abs(b) : a == b || (std::isnan(a) && std::isnan(b))));
  }
}

TEST_CASE("long sums keep their digits along every axis", "[numbers]") {
  constexpr Index kCount = 1200000;
  const Long total = kCount * Long{0.1F};
  const Floats x = Floats::full({kCount}, 0.1F);
  const auto summed = [&](const Shape& shape, int axis) {
    return result_of([&](Float v) { return sg::sum(sg::reshape(v, shape), axis); }, x);
  };
  check_digits(summed({-1}, 0), {total});
  check_digits(summed({2, -1}, 1), Longs(2, total / 2));
  check_digits(summed({-1, 2}, 0), Longs(2, total / 2));
  check_digits(summed({-1, 2, 2}, 0), Longs(4, total / 4));
  check_digits(summed({2, -1, 2}, 1), Longs(4, total / 4));
  check_digits(result_of([](Float v) { return sg::select(sg::cumsum(v, 0), 0, -1); }, x), {total});
  check_digits(result_of([](Float v) { return sg::norm(v); }, x), {std::sqrt(total * 0.1F)});
  const Map weighted = [&](Float w) { return sg::cumsum(sg::pad(w, 0, 0, kCount - 1), 0) * 0.1F; };
  check_digits(gradient_of(weighted, floats({1})), {total});
  const Map over_steps = [](Float w) {
    return sg::scan(sg::zeros<float>({2, 1}), 20000, [&](Float h) { return std::pair{h, h + w * 0.1F}; }).second;
  };
  check_digits(gradient_of(over_steps, Floats::ones({2, 1})), Longs(2, 20000 * Long{0.1F}));
}

TEST_CASE("long masked sums keep their digits, and their bits on any number of threads", "[numbers]") {
  for (const Shape& shape : {Shape{3001, 1, 130}, Shape{1001, 3, 130}, Shape{33, 3, 130}}) {
    const Bools live = random_mask(shape.before(2), 1, 0.8);
    const Floats x = poisoned(random_tensor<float>(shape, 2, 1, 2), live);
    Longs want(shape.from(1).size());
    for (Index i = 0; i < x.size(); ++i) want[i % std::ssize(want)] += live.data()[i / 130] ? x.data()[i] : 0;
    const Map f = [&](Float v) { return sg::sum(sg::masked(v, sg::constant(live)), 0); };
    check_digits(result_of(f, x), want);
    CHECK(result_of(f, x, 3) == result_of(f, x));
  }
}

TEST_CASE("an infinity in a long sum stays one", "[numbers]") {
  Floats x = Floats::ones({4000});
  x.data()[0] = x.data()[2000] = kInf;
  check_digits(result_of([](Float v) { return sg::sum(v); }, x), {kInf});
  check_digits(result_of([](Float v) { return sg::sum(sg::reshape(v, {-1, 2}), 0); }, x), {kInf, 2000});
  check_digits(result_of([](Float v) { return sg::sum(sg::reshape(v, {-1, 2, 1}), 0); }, x), {kInf, 2000});
}

TEST_CASE("counts are exact beyond the integers of a float", "[numbers]") {
  const auto count = sg::compile([](Flags live) {
    const Flags all = sg::masked(sg::expand(sg::unsqueeze(live, 1), {3, 5592407}), live);
    return sg::live_count(all);
  });
  CHECK(count(Bools::ones({3})).item() == (1 << 24) + 5);
}

TEST_CASE("a large mean costs variances and normalisations no digits", "[numbers]") {
  constexpr Index kCount = 1000;
  const sg::Parameters<float> params;
  const sg::LayerNorm<float> layer(params / "layer", kCount);
  const sg::BatchNorm<float> batch(params / "batch", 1);
  const std::vector<Map> normalisations{
      [&](Float v) { return layer(v); },
      [&](Float v) { return layer(sg::masked(v, sg::constant(Bools::ones({kCount})))); },
      [&](Float v) { return batch(sg::unsqueeze(v, 1)); }};
  for (const double centre : {0.0, 1e2, 1e4, 1e6}) {
    CAPTURE(centre);
    const Floats x = random_tensor<float>({kCount}, 3, centre, centre + 1);
    Long mean = 0;
    Long variance = 0;
    for (const Long entry : x) mean += (entry - centre) / kCount;
    for (const Long entry : x) variance += std::pow(entry - centre - mean, 2) / kCount;
    check_digits(result_of([](Float v) { return sg::var(v, {}, false, 0); }, x), {variance});
    std::vector<double> want;
    for (const Long entry : x)
      want.push_back(static_cast<double>((entry - centre - mean) / std::sqrt(variance + 1e-5)));
    for (const Map& f : normalisations) check_close(sg::compile(f)({.mode = sg::Mode::training}, x), want, 4e-7);
  }
}

TEST_CASE("a norm survives squares that are out of range", "[numbers]") {
  const Map norm = [](Float v) { return sg::norm(v); };
  for (const float unit : {0x1p-125F, 1e-30F, 1e-20F, 1e-11F, 1.F, 1e19F, 0x1p125F}) {
    check_digits(result_of(norm, floats({3 * unit, -4 * unit})), {5 * Long{unit}});
    check_digits(gradient_of(norm, floats({3 * unit, -4 * unit})), {0.6, -0.8});
  }
  check_digits(result_of(norm, floats({1, -kInf})), {kInf});
  check_digits(gradient_of(norm, floats({0, 0})), {0, 0});
  const auto in_double = sg::compile([](Real v) { return sg::norm(v); });
  for (const double unit : {1e-307, 1e-160, 1e-121, 1e154, 1e307})
    check_digits(in_double(Doubles({2}, {3 * unit, 4 * unit})), {5 * Long{unit}}, 1e-15);
}

TEST_CASE("logsumexp takes infinite and huge entries", "[numbers]") {
  const Map f = [](Float v) { return sg::logsumexp(v, -1); };
  const Floats x({4, 2}, {-kInf, -kInf, -kInf, 2, 1e30F, 1e30F, kInf, 1});
  check_digits(result_of(f, x), {-kInf, 2, 1e30F, kInf});
  check_digits(gradient_of(f, x), {0, 0, 0, 1, 0.5, 0.5, kNoNumber, 0});
  const Map nested = [&](Float v) { return f(f(v)); };
  check_digits(gradient_of(nested, Floats({2, 2}, {-kInf, -kInf, -kInf, 2})), {0, 0, 0, 1});
}

TEST_CASE("activations and losses at extreme arguments", "[numbers]") {
  const Floats x = floats({-kInf, -1e30F, -20, 20, 1e30F, kInf});
  const Long tail = std::exp(-20.0L);
  const Map softplus = [](Float v) { return sg::softplus(v); };
  check_digits(result_of(softplus, x), {0, 0, tail, 20, 1e30F, kInf});
  check_digits(gradient_of(softplus, x), {0, 0, tail, 1, 1, 1});
  // At minus infinity these two are NaN in PyTorch too.
  check_digits(result_of([](Float v) { return sg::silu(v); }, x), {kNoNumber, 0, -20 * tail, 20, 1e30F, kInf});
  check_digits(result_of([](Float v) { return sg::gelu(v); }, x), {kNoNumber, 0, 0, 20, 1e30F, kInf});

  const Map huber = [](Float v) { return sg::huber_loss(v, sg::zeros_like(v), {.reduction = sg::Reduction::none}); };
  check_digits(result_of(huber, x), {kInf, 1e30F, 19.5, 19.5, 1e30F, kInf});
  check_digits(gradient_of(huber, x), {-1, -1, -1, 1, 1, 1});

  const auto against = [](float target) -> Map {
    return [=](Float v) {
      return sg::binary_cross_entropy_with_logits(v, sg::full(v.shape(), target), {.reduction = sg::Reduction::none});
    };
  };
  check_digits(result_of(against(0), x), {0, 0, tail, 20, 1e30F, kInf});
  check_digits(result_of(against(1), x), {kInf, 1e30F, 20, tail, 0, 0});
  check_digits(result_of(against(0.25), x), {kInf, 0.25e30F, 5, 15, 0.75e30F, kInf});
  check_digits(gradient_of(against(0), x), {0, 0, tail, 1, 1, 1});
  check_digits(gradient_of(against(1), x), {-1, -1, -1, -tail, 0, 0});
}

TEST_CASE("cross_entropy over many classes with large scores", "[numbers]") {
  Floats x = Floats::full({1, 500000}, 1e6F - 2);
  x(0, 0) = 1e6F;
  const Map f = [](Float v) { return sg::cross_entropy(v, sg::zeros<int>({1})); };
  check_digits(result_of(f, x), {std::log1p(499999 * std::exp(-2.0L))});
}

TEST_CASE("binary_cross_entropy near and at 0 and 1", "[numbers]") {
  const auto against = [](float target) -> Map {
    return [=](Float p) {
      return sg::binary_cross_entropy(p, sg::full(p.shape(), target), {.reduction = sg::Reduction::none});
    };
  };
  const Floats p = floats({0, 1e-10F, 1});
  check_digits(result_of(against(0), p), {0, 1e-10F, 100});
  check_digits(result_of(against(1), p), {100, -std::log(Long{1e-10F}), 0});
  check_digits(gradient_of(against(0), p), {0, 1, 1e12});
  check_digits(gradient_of(against(1), p), {-1e12, -1e10, 0});
  CHECK_THROWS_WITH(result_of(against(0), floats({1.5})), mentions("binary_cross_entropy: a probability is 1.5"));
  CHECK_THROWS_WITH(result_of(against(0), floats({-0.5})), mentions("a probability is -0.5"));
  CHECK_THROWS_WITH(result_of(against(2), p), mentions("a target is 2"));
}

TEST_CASE("gaussian_nll_loss bounds a variance exactly, and passes its gradient", "[numbers]") {
  const Map f = [](Float v) {
    return sg::gaussian_nll_loss(sg::ones_like(v), sg::zeros_like(v), v, {.reduction = sg::Reduction::none});
  };
  check_digits(result_of(f, floats({0, 1e-7F})), Longs(2, (std::log(1e-6L) + 1e6L) / 2));
  check_digits(gradient_of(f, floats({0})), {(1e6L - 1e12L) / 2});
  CHECK_THROWS_WITH(result_of(f, floats({1, -1e-9F})), mentions("gaussian_nll_loss: a variance is -1e-09"));
}

TEST_CASE("exp of a double is within 4 units in the last place", "[numbers]") {
  const Doubles x = random_tensor({500}, 4, -700, 700);
  Longs want;
  for (const Long entry : x) want.push_back(std::exp(entry));
  check_digits(sg::compile([](Real v) { return sg::exp(v); })(x), want, 0x1p-51);
}

TEST_CASE("categorical sees small differences between large scores", "[numbers]") {
  const Map share = [](Float v) { return sg::mean(sg::cast<float>(sg::categorical(v))); };
  check_close(result_of(share, Floats::full({4000, 2}, 1e9F)), {0.5}, 0.03);
}

TEST_CASE("ints are exact up to their limits", "[numbers]") {
  const auto of = [](const std::function<Ids(Ids)>& f, const std::vector<int>& n) { return sg::compile(f)(ints(n)); };
  CHECK(of([](Ids n) { return n + 1; }, {kMostInt - 1}).item() == kMostInt);
  CHECK(of([](Ids n) { return n - 1; }, {kLeastInt + 1}).item() == kLeastInt);
  CHECK(of([](Ids n) { return n * n; }, {46339}).item() == 46339 * 46339);
  CHECK(of([](Ids n) { return sg::sum(n); }, {kMostInt, kMostInt, -kMostInt}).item() == kMostInt);
  const auto cast = sg::compile([](Real x) { return sg::cast<int>(x); });
  CHECK(cast(Doubles({2}, {kMostInt + 0.5, kLeastInt - 0.5})) == ints({kMostInt, kLeastInt}));
  CHECK_THROWS_WITH(of([](Ids n) { return n + 3000000000LL; }, {0}), mentions("does not fit an int"));
  CHECK_THROWS_WITH(of([](Ids n) { return sg::where(n > 0, n, 3000000000U); }, {0}), mentions("does not fit an int"));
  CHECK_THROWS_WITH(of([](Ids) { return sg::arange(Index{1} << 32); }, {0}), mentions("arange"));
}

TEST_CASE("bad numbers are errors in live entries, and only there", "[numbers]") {
  struct Case {
    const char* op;
    double bad;
    std::function<Real(Real)> f;
  };
  const auto on_ints = [](const std::function<Ids(Ids)>& f) {
    return [=](Real x) { return sg::cast<double>(f(sg::cast<int>(x))); };
  };
  const std::vector<Case> cases{
      {"add", kMostInt, on_ints([](Ids n) { return n + 1; })},
      {"subtract", kLeastInt, on_ints([](Ids n) { return 0 - n; })},
      {"multiply", 46341, on_ints([](Ids n) { return n * n; })},
      {"multiply", kLeastInt, on_ints([](Ids n) { return -n; })},
      {"sum", kMostInt, on_ints([](Ids n) { return sg::sum(n, 1, true); })},
      {"cumsum", kMostInt, on_ints([](Ids n) { return sg::cumsum(n, 1); })},
      {"cast", 0x1p31, on_ints([](Ids n) { return n; })},
      {"cast", kNan, on_ints([](Ids n) { return n; })},
      {"categorical", kNan, [](Real x) { return sg::cast<double>(sg::categorical(x)); }},
      {"binary_cross_entropy", 2, [](Real x) { return sg::binary_cross_entropy(x, sg::ones_like(x)); }},
      {"gaussian_nll_loss", -1, [](Real x) { return sg::gaussian_nll_loss(x, x, x); }}};
  const sg::Parameters<double> params;
  const auto weight = params.add("weight", Doubles::scalar(1));
  for (const Case& each : cases) {
    for (const sg::Passes passes : {sg::Passes{}, sg::Passes::none()}) {
      CAPTURE(each.op, each.bad, passes.pack);
      const auto step = sg::compile(
          [&](Real x, Flags live, Flags open) {
            const Real y = sg::masked(x, live);
            return weight * sg::cond(
                                open, [&] { return sg::sum(each.f(y)); }, [] { return sg::zeros<double>({}); });
          },
          {.passes = passes});
      const Doubles x({2, 2}, {1, 1, 1, each.bad});
      CHECK_THROWS_WITH(step.backward(x, Bools::scalar(true), true), mentions(std::string(": ") + each.op + ": "));
      CHECK(!weight.grad());
      CHECK_NOTHROW(step(x, Bools::scalar(true), false));
      CHECK_NOTHROW(step(x, Bools({2}, {true, false}), true));
      CHECK_NOTHROW(step(x, mask_from({"11", "10"}), true));
    }
  }
}

TEST_CASE("a loss's mask, and that of its other operands, hide bad numbers", "[numbers]") {
  const auto f = sg::compile(
      [](Real x, Flags live) {
        const Real one = sg::ones_like(x);
        const Real hidden = sg::masked(one, live);
        return sg::binary_cross_entropy(x, one, live) + sg::binary_cross_entropy(x, hidden) +
               sg::binary_cross_entropy(hidden, x) + sg::gaussian_nll_loss(one, one, x, live) +
               sg::gaussian_nll_loss(one, hidden, x);
      },
      {.passes = sg::Passes::none()});
  CHECK(f(Doubles({1, 2}, {1, -3}), mask_from({"10"})).item() == 0);
}

TEST_CASE("retrace sees every attribute of these ops, to the last bit", "[numbers]") {
  bool changed = false;
  const auto nudged = [&] { return changed ? std::nextafter(0.1, 1) : 0.1; };
  const std::vector<std::function<Real(Real)>> functions{
      [&](Real x) { return changed ? sg::max(x) : sg::min(x); },
      [&](Real x) { return sg::cast<double>(changed ? sg::argmax(x) : sg::argmin(x)); },
      [&](Real x) { return sg::cast<double>(changed ? x < 1 : x <= 1); },
      [&](Real x) { return sg::cast<double>(changed ? x == 1 : x != 1); },
      [&](Real x) { return changed ? sg::clamp(x, 0, 1) : sg::minimum(sg::maximum(x, 0), 1); },
      [&](Real x) { return changed ? sg::norm(x) : sg::sqrt(sg::sum(sg::square(x))); },
      [&](Real x) { return sg::cumsum(x, changed ? 0 : 1); },
      [&](Real x) { return sg::leaky_relu(x, nudged()); },
      [&](Real x) { return Real(sg::detail::standardize(x, {}, {}, nudged(), true)); },
      [&](Real x) { return sg::gaussian_nll_loss(x, x, x, {.eps = nudged()}); },
      [&](Real x) { return sg::cross_entropy(x, sg::zeros<int>({2}), {.label_smoothing = nudged()}); }};
  for (std::size_t i = 0; i < functions.size(); ++i) {
    CAPTURE(i);
    const auto f = sg::compile(functions[i], {.debug = {.retrace = true}});
    changed = false;
    f(Doubles::ones({2, 2}));
    CHECK_NOTHROW(f(Doubles::ones({2, 2})));
    changed = true;
    CHECK_THROWS_WITH(f(Doubles::ones({2, 2})), mentions("retrace"));
  }
}

}  // namespace
}  // namespace edge_numbers

TEST_CASE("unlike in PyTorch, clamp passes its gradient at a bound, and squeeze refuses a longer axis", "[ops]") {
  const auto slope = sg::compile([](Real x) { return sg::grad(sg::clamp(x, 0, 1), x); });
  check_close(slope(Doubles({4}, {-1, 0, 1, 2})), {0, 1, 1, 0});
  CHECK_THROWS_WITH(sg::squeeze(Doubles::ones({2, 3}), 1), mentions("squeeze"));
}
