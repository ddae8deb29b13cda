#include "skipgrad/tensor/eigen.hpp"
#include "support/support.hpp"

namespace {

#if defined(__MINGW32__)
constexpr bool kOnMinGw = true;
#else
constexpr bool kOnMinGw = false;
#endif

template <class T>
sg::Tensor<T> eigen_product(const sg::Tensor<T>& a, const sg::Tensor<T>& b) {
  return sg::from_eigen(sg::as_matrix(a).lazyProduct(sg::as_matrix(b)));
}

template <class T>
sg::Tensor<T> transposed(const sg::Tensor<T>& a) {
  return sg::from_eigen(sg::as_matrix(a).transpose());
}

/// The largest error, in units in the last place, over results that are normal numbers.
template <class T>
double worst_ulps(const sg::Tensor<T>& results, const std::function<long double(Index)>& exact) {
  double worst = 0;
  for (Index i = 0; i < results.size(); ++i) {
    const long double want = exact(i);
    if (!std::isnormal(static_cast<T>(want / 2)) || !std::isnormal(static_cast<T>(want))) continue;
    const long double ulp = std::ldexp(1.0L, std::ilogb(want) + 1 - std::numeric_limits<T>::digits);
    const auto error = static_cast<double>(std::abs(results(i) - want) / ulp);
    if (!(error <= worst)) worst = std::isnan(error) ? kInfinity : error;
  }
  return worst;
}

/// Of both signs, spread evenly over the powers of ten between two.
template <class T>
sg::Tensor<T> spread_over(double lowest, double highest, std::uint64_t seed) {
  sg::Random random(seed);
  auto numbers = sg::Tensor<T>::empty({100000});
  for (T& number : numbers)
    number = static_cast<T>(std::pow(10, random.uniform(lowest, highest)) * (random.below(2) == 0 ? 1 : -1));
  return numbers;
}

template <class T>
double worst_ulps(sg::Var<T> (*function)(const sg::Var<T>&, sg::Place), long double (*exact)(long double)) {
  const auto apply = sg::compile([=](sg::Var<T> x) { return function(x, sg::caller()); });
  double worst = 0;
  for (const sg::Tensor<T>& x : {spread_over<T>(-6, 3, 1), spread_over<T>(-30, 30, 2)})
    worst = std::max(worst, worst_ulps(apply(x), [&](Index i) { return exact(x(i)); }));
  return worst;
}

}  // namespace

TEMPLATE_TEST_CASE("all three forms of product match Eigen, at sizes around every tile and block", "[kernels]", float,
                   double) {
  using T = TestType;
  using V = sg::Var<T>;
  sg::Random random(7);
  const std::vector<Index> sizes{1, 2, 3, 5, 6, 7, 9, 16, 17, 33, 64, 65, 100};
  for (Index round = 0; round < 45; ++round) {
    std::array<Index, 3> n{};
    for (Index& size : n) size = sizes[random.below(std::ssize(sizes))];
    if (round < 9) n[round % 3] = 530 + round;
    CAPTURE(n);
    const sg::Parameters<T> params;
    const auto x = params.add_normal("x", {n[0], n[1]});
    const auto w = params.add_normal("w", {n[1], n[2]});
    const auto g = random_tensor<T>({n[0], n[2]}, 3);
    const auto [loss, y] = sg::compile([&](V cotangent) {
                             const V product = sg::matmul(x, w);
                             return std::pair{sg::sum(product * cotangent), product};
                           }).backward(g);
    const double tolerance = 1000 * std::numeric_limits<T>::epsilon();
    check_close(y, eigen_product(x.value(), w.value()), tolerance);
    check_close(x.grad().value(), eigen_product(g, transposed(w.value())), tolerance);
    check_close(w.grad().value(), eigen_product(transposed(x.value()), g), tolerance);
  }
}

TEMPLATE_TEST_CASE("quotients and roots are rounded exactly", "[kernels]", float, double) {
  using T = TestType;
  const auto a = spread_over<T>(-9, 9, 1);
  const auto b = spread_over<T>(-9, 9, 2);
  const auto [quotient, root] = sg::compile([](sg::Var<T> x, sg::Var<T> y) {
    return std::pair{x / y, sg::sqrt(sg::abs(x))};
  })(a, b);
  Index wrong = 0;
  for (Index i = 0; i < a.size(); ++i)
    wrong += quotient(i) == a(i) / b(i) && root(i) == std::sqrt(std::abs(a(i))) ? 0 : 1;
  CHECK(wrong == 0);
}

TEMPLATE_TEST_CASE("activations are accurate to a few units in the last place, and saturate", "[kernels]", float,
                   double) {
  using T = TestType;

  CHECK(worst_ulps<T>(sg::exp<T>, [](long double x) { return std::exp(x); }) < 4);
  CHECK(worst_ulps<T>(sg::tanh<T>, [](long double x) { return std::tanh(x); }) < 4);
  CHECK(worst_ulps<T>(sg::sigmoid<T>, [](long double x) { return 1 / (1 + std::exp(-x)); }) < 4);
  CHECK(worst_ulps<T>(sg::log<T>, [](long double x) { return std::log(x); }) < 4);
  CHECK(worst_ulps<T>(sg::log1p<T>, [](long double x) { return std::log1p(x); }) < 4);
  // MinGW's own sine knows 66 bits of pi, which is too few to judge a double by.
  if (!kOnMinGw || std::same_as<T, float>) {
    CHECK(worst_ulps<T>(sg::sin<T>, [](long double x) { return std::sin(x); }) < 4);
    CHECK(worst_ulps<T>(sg::cos<T>, [](long double x) { return std::cos(x); }) < 4);
  }
  CHECK(worst_ulps<T>(sg::erf<T>, [](long double x) { return std::erf(x); }) < 4);
  CHECK(worst_ulps<T>(sg::gelu<T>, [](long double x) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; }) < 4);
  const auto silu = [](long double x) {  // a gate that is denormal is flushed
    return std::exp(x) < 2 * std::numeric_limits<T>::min() ? 0 : x / (1 + std::exp(-x));
  };
  CHECK(worst_ulps<T>(sg::silu<T>, silu) < 4);
  CHECK(worst_ulps<T>(sg::softplus<T>, [](long double x) { return std::log1p(std::exp(x)); }) < 4);
  const auto saturated = sg::compile([](sg::Var<T> x) {
    return sg::concat({sg::tanh(x), sg::sigmoid(x), sg::exp(x)});
  });
  for (const T x : {T{1000}, std::numeric_limits<T>::max(), std::numeric_limits<T>::infinity()})
    check_close(saturated(sg::Tensor<T>({2}, {x, -x})), {1, -1, 1, 0, kInfinity, 0}, 0);
}

TEMPLATE_TEST_CASE("pow and atan2 are accurate, and agree with the C library at special arguments", "[kernels]", float,
                   double) {
  using T = TestType;
  using V = sg::Var<T>;
  const auto both = sg::compile([](V a, V b) { return std::pair{sg::pow(a, b), sg::atan2(a, b)}; });
  for (const double reach : {0.2, 3.0, 30.0}) {
    const auto a = spread_over<T>(-reach, reach, 1);
    auto b = spread_over<T>(-2, 3.5, 2);
    for (Index i = 0; i < b.size(); i += 2) b(i) = std::round(b(i));
    const auto results = both(a, b);
    CHECK(worst_ulps(results.first, [&](Index i) { return std::pow(a(i) * 1.0L, b(i) * 1.0L); }) < 4);
    CHECK(worst_ulps(results.second, [&](Index i) { return std::atan2(a(i) * 1.0L, b(i) * 1.0L); }) < 4);
  }
  const std::vector<double> special{0, -0.0, 1, -1, 0.5, -2, 3, 1e30, -1e30, kInfinity, -kInfinity, kNan};
  for (const double a : special) {
    for (const double b : special) {
      CAPTURE(a, b);
      const auto [power, angle] = both(static_cast<T>(a), static_cast<T>(b));
      check_close(power, {std::pow(static_cast<T>(a), static_cast<T>(b))}, 1e-6);
      check_close(angle, {std::atan2(static_cast<T>(a), static_cast<T>(b))}, 1e-6);
    }
  }
}

TEST_CASE("a row's bits do not depend on the rows around it", "[kernels]") {
  const sg::Parameters<float> params(1);
  const sg::Lstm lstm(params, 5, 21);
  const auto run =
      sg::compile([&](Float x, Flags live) { return sg::select(sg::tanh(lstm(sg::masked(x, live)).outputs), 0, 12); },
                  {.passes = {.demand = false}});
  const Floats x = random_tensor<float>({13, 4, 5}, 1);
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    Bools live = random_mask({13}, seed);
    live(12) = true;
    CHECK(run(x, live) == run(x, Bools::ones({13})));
  }
}
