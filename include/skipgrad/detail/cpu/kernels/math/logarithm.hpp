#pragma once

// Logarithms and powers, on the terms of math.hpp.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/math/math.hpp"

namespace skipgrad::detail::SKIPGRAD_SET::math {

/// x = 2^twos * (1 + rest), where 1 + rest is within a factor of sqrt(2) of 1. For positive normal numbers.
template <class T>
struct Binade {
  Vec<T> twos;
  Vec<T> rest;

  [[gnu::always_inline]] explicit Binade(Vec<T> x) {
    constexpr int kMantissa = PowerOfTwo<T>::kMantissa;
    const auto bits = [](T number) { return same_bits<Words<T>>(Vec<T>(number)); };
    const Words<T> lowest = bits(std::numbers::sqrt2_v<T> / 2);
    const Words<T> moved = same_bits<Words<T>>(x) + (bits(1) - lowest);
    constexpr auto kUnit = static_cast<T>(Index{1} << kMantissa);  // its last bits hold an integer
    twos = same_bits<Vec<T>>((moved >> kMantissa) | bits(kUnit)) - (kUnit + PowerOfTwo<T>::kBias);
    rest = same_bits<Vec<T>>((moved & Words<T>((Word<T>{1} << kMantissa) - 1)) + lowest) - T{1};
  }
};

/// log(1 + rest) = 2 atanh(s), with s = rest / (2 + rest). These are its terms in s^2, from that of s^(2 First + 1).
template <class T, int First, std::size_t Terms>
inline constexpr auto kAtanhSeries = series<T, Terms>([](int n) { return 2.0 / (2 * (n + First) + 1); });

/// For positive normal numbers. Fewer terms will do for a result that is rounded to float.
template <class T, std::size_t Terms = sizeof(T) == 4 ? 4 : 10>
[[gnu::always_inline]] inline Vec<T> log_of_normal(Vec<T> x, Vec<T> more_twos = Vec<T>(T{0})) {
  const Binade<T> parts(x);
  const Vec<T> twos = parts.twos + more_twos;
  const Vec<T> s = divided(parts.rest, parts.rest + T{2});
  const Vec<T> half_square = parts.rest * parts.rest * T{0.5};
  const Vec<T> slight = s * fused_multiply_add(polynomial(kAtanhSeries<T, 1, Terms>, s * s), s * s, half_square);
  return fused_multiply_add(twos, Vec<T>(kLn2High<T>), parts.rest - (half_square - (slight - twos * kLn2Excess<T>)));
}

template <class T>
[[gnu::always_inline]] inline Vec<T> log(Vec<T> x) {
  const Vec<T> zero(T{0});
  const auto is_tiny = x < Vec<T>(std::numeric_limits<T>::min());
  const Vec<T> usual =
      log_of_normal(xsimd::select(is_tiny, x * T{0x1p60}, x), xsimd::select(is_tiny, Vec<T>(T{-60}), zero));
  const Vec<T> other = xsimd::select(x == zero, Vec<T>(-kInfinity<T>),
                                     xsimd::select(x > zero, x, Vec<T>(std::numeric_limits<T>::quiet_NaN())));
  return xsimd::select((x > zero) & (x < Vec<T>(kInfinity<T>)), usual, other);
}

template <class T>
[[gnu::always_inline]] inline Vec<T> log1p(Vec<T> x) {
  x = as_rounded(x);
  const Vec<T> sum = x + T{1};
  const Vec<T> dropped = x - (sum - T{1});
  return log(sum) + xsimd::select(xsimd::abs(dropped) > Vec<T>(T{0}), divided(dropped, sum), Vec<T>(T{0}));
}

/// A number of twice the precision.
struct TwoDoubles {
  Vec<double> high;
  Vec<double> low;

  /// For |a| >= |b|, or an `a` of 0.
  [[gnu::always_inline]] static TwoDoubles sum(Vec<double> a, Vec<double> b) { return {a + b, b - ((a + b) - a)}; }

  [[gnu::always_inline]] TwoDoubles operator*(const TwoDoubles& other) const {
    const Vec<double> product = as_rounded(high * other.high);
    return {product, product_error(high, other.high, product) + (high * other.low + low * other.high)};
  }
};

/// A power magnifies its logarithm's error up to 700 times.
[[gnu::always_inline]] inline TwoDoubles long_log(Vec<double> x) {
  const Binade<double> parts(x);
  const TwoDoubles below = TwoDoubles::sum(Vec<double>(2), parts.rest);
  const Vec<double> quotient = parts.rest / below.high;
  const TwoDoubles back = TwoDoubles{quotient, Vec<double>(0.0)} * below;
  const TwoDoubles s{quotient, ((parts.rest - back.high) - back.low) / below.high};
  const TwoDoubles square = s * s;
  const Vec<double> later = as_rounded(polynomial(kAtanhSeries<double, 2, 11>, square.high) * square.high);
  TwoDoubles factor = TwoDoubles::sum(Vec<double>(2.0 / 3), later);
  factor.low += 0x1p-53 / 3;  // what 2 / 3 loses as a double
  const TwoDoubles cubic = square * s * factor;
  const TwoDoubles fraction = TwoDoubles::sum(s.high + s.high, cubic.high);
  const TwoDoubles total = TwoDoubles::sum(parts.twos * kLn2High<double>, fraction.high);
  return TwoDoubles::sum(total.high,
                         total.low + (fraction.low + (s.low + s.low + cubic.low)) - parts.twos * kLn2Excess<double>);
}

template <class T>
[[gnu::always_inline]] inline Vec<T> pow(Vec<T> base, Vec<T> exponent) {
  const Vec<T> size = xsimd::abs(base);
  const Vec<T> power = in_double(size, exponent, [](Vec<double> x, Vec<double> y) {
    if constexpr (sizeof(T) == 4) {
      return exp(y * log_of_normal<double, 7>(x));
    } else {
      const TwoDoubles product = long_log(x) * TwoDoubles{y, Vec<double>(0.0)};
      const Vec<double> rough = exp(product.high);
      // Without a fused multiply-add, rough * low would be flushed to 0 for the smallest results.
      return xsimd::select(rough < Vec<double>(kInfinity<double>), rough * (product.low + 1.0), rough);
    }
  });
  constexpr auto kRounder = static_cast<T>(Index{3} << (PowerOfTwo<T>::kMantissa - 1));
  const Vec<T> rounded = exponent + kRounder;
  const auto odd = same_bits<Vec<T>>(same_bits<Words<T>>(rounded) << (8 * sizeof(T) - 1));
  const Vec<T> zero(T{0});
  const auto is_normal = (size >= Vec<T>(std::numeric_limits<T>::min())) & (size < Vec<T>(kInfinity<T>));
  const auto is_usual = (is_normal | ((base == zero) & (exponent > zero))) &
                        (xsimd::abs(exponent) < Vec<T>(kRounder / 4)) &
                        ((base >= zero) | (rounded - kRounder == exponent));
  return or_by_lanes<T>(is_usual, times_sign_of(base & odd, xsimd::select(is_normal, power, zero)), base, exponent,
                        [](T a, T b) { return static_cast<T>(::pow(a, b)); });
}

}  // namespace skipgrad::detail::SKIPGRAD_SET::math
