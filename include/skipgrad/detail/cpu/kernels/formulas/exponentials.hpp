#pragma once

// Exponentials, logarithms and trigonometry.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/formulas/arithmetic.hpp"
#include "skipgrad/detail/cpu/kernels/math/angles.hpp"
#include "skipgrad/detail/cpu/kernels/math/logarithm.hpp"
#include "skipgrad/detail/cpu/kernels/math/normal.hpp"

namespace skipgrad::detail {

namespace formula {

struct Exp {
  static auto value(auto x) { return math::exp(x); }
  static auto derivative(auto g, auto y) { return g * y; }
};

struct Expm1 {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    constexpr auto kSeries = math::series < T,
                   sizeof(T) == 4 ? 8 : 15 > ([](int n) { return 1 / math::factorial(n + 2); });
    return xsimd::select(xsimd::abs(x) < Vec<T>(T{0.6}), fused_multiply_add(math::polynomial(kSeries, x), x * x, x),
                         math::exp(x) - T{1});
  }
  static auto derivative(auto g, auto x) { return g * math::exp(x); }
};

/// a - b, but 0 for equal infinities.
struct Gap {
  template <class T>
  static Vec<T> value(Vec<T> a, Vec<T> b) {
    return xsimd::select(a == b, Vec<T>(T{0}), a - b);
  }
};

struct LogAddExp {
  template <class T>
  static Vec<T> value(Vec<T> a, Vec<T> b) {
    return Bound<true>::value(a, b) + math::log1p(math::exp_of_negative<T>(-xsimd::abs(Gap::value(a, b))));
  }
};

struct Log {
  static auto value(auto x) { return math::log(x); }
  static auto derivative(auto g, auto x) { return divided(g, x); }
};

struct Log1p {
  static auto value(auto x) { return math::log1p(x); }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> x) {
    return divided(g, x + T{1});
  }
};

struct Sin {
  static auto value(auto x) { return math::turned_sine<0>(x); }
  static auto derivative(auto g, auto x) { return g * math::turned_sine<1>(x); }
};

struct Cos {
  static auto value(auto x) { return math::turned_sine<1>(x); }
  static auto derivative(auto g, auto x) { return -g * Sin::value(x); }
};

struct Erf {
  static auto value(auto x) { return math::erf(x); }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> x) {
    return g * (2 * std::numbers::inv_sqrtpi_v<T>)*math::exp_of_negative<T>(-x * x);
  }
};

struct Atan2 {
  static auto value(auto y, auto x) { return math::atan2(y, x); }
};

struct Pow {
  static auto value(auto base, auto exponent) { return math::pow(base, exponent); }
};

/// Over nothing but minus infinity a sum of exponentials is 0, and no entry has a share in it.
struct LogOfTotal : Log {
  static auto derivative(auto g, auto total) { return ZeroWhereZero::value(divided(g, total), total); }
};

}  // namespace formula

SKIPGRAD_FORMULA(Exp);
SKIPGRAD_FORMULA(Expm1);
SKIPGRAD_FORMULA(Gap);
SKIPGRAD_FORMULA(LogAddExp);
SKIPGRAD_FORMULA(Log);
SKIPGRAD_FORMULA(Log1p);
SKIPGRAD_FORMULA(Sin);
SKIPGRAD_FORMULA(Cos);
SKIPGRAD_FORMULA(Erf);
SKIPGRAD_FORMULA(Atan2);
SKIPGRAD_FORMULA(Pow);
SKIPGRAD_FORMULA(LogOfTotal);

}  // namespace skipgrad::detail
