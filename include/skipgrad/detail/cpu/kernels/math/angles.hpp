#pragma once

// Trigonometry, on the terms of math.hpp.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/math/math.hpp"

namespace skipgrad::detail::SKIPGRAD_SET::math {

template <std::size_t Terms>
inline constexpr auto kSineSeries = series<double, Terms>([](int n) { return -alternating(n) / factorial(2 * n + 3); });
template <std::size_t Terms>
inline constexpr auto kCosineSeries =
    series<double, Terms>([](int n) { return -alternating(n) / factorial(2 * n + 2); });
template <class T>
inline constexpr auto kArctangentSeries = series < T,
                      sizeof(T) == 4 ? 8 : 20 > ([](int n) { return -alternating(n) / (2 * n + 3); });

/// The sine of x plus some quarter turns.
template <int Quarters, class T>
[[gnu::always_inline]] inline Vec<T> turned_sine(Vec<T> x) {
  const Vec<T> result = in_double(x, x, [](Vec<double> rest, Vec<double> /*same*/) {
    using V = Vec<double>;
    constexpr std::size_t kTerms = sizeof(T) == 4 ? 4 : 8;
    constexpr double kRounder = 0x3p51;
    const V rounded = fused_multiply_add(rest, V(2 * std::numbers::inv_pi), V(kRounder));
    // pi / 2 in parts of 33 bits, whose products with the count of quarters are exact.
#pragma GCC unroll 4
    for (const double part : {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104})
      rest = fused_multiply_add(rounded - kRounder, V(-part), rest);
    const V square = rest * rest;
    const V sine = fused_multiply_add(polynomial(kSineSeries<kTerms>, square), square * rest, rest);
    const V cosine = fused_multiply_add(polynomial(kCosineSeries<kTerms>, square), square, V(1));
    const auto quarters = same_bits<Words<double>>(rounded + static_cast<double>(Quarters));
    const auto is_odd = times_sign_of(same_bits<V>(quarters << 63), V(1)) < V(0.0);
    return times_sign_of(same_bits<V>(quarters << 62), xsimd::select(is_odd, cosine, sine));
  });
  return or_by_lanes<T>(xsimd::abs(x) < Vec<T>(T{1e6}), result, x, x,
                        [](T a, T /*same*/) { return static_cast<T>(Quarters == 0 ? ::sin(a) : ::cos(a)); });
}

template <class T>
[[gnu::always_inline]] inline Vec<T> atan2(Vec<T> y, Vec<T> x) {
  constexpr T kPi = std::numbers::pi_v<T>;
  const auto is_steep = xsimd::abs(y) > xsimd::abs(x);
  const Vec<T> large = xsimd::abs(xsimd::select(is_steep, y, x));
  const Vec<T> lesser = xsimd::abs(xsimd::select(is_steep, x, y));
  const auto is_diagonal = lesser > large * (std::numbers::sqrt2_v<T> - 1);
  const Vec<T> slope =
      divided(xsimd::select(is_diagonal, lesser - large, lesser), xsimd::select(is_diagonal, lesser + large, large));
  const Vec<T> square = slope * slope;
  Vec<T> angle = fused_multiply_add(polynomial(kArctangentSeries<T>, square), square * slope, slope);
  angle = xsimd::select(is_diagonal, angle + kPi / 4, angle);
  angle = xsimd::select(is_steep, kPi / 2 - angle, angle);
  angle = xsimd::select(x < Vec<T>(T{0}), kPi - angle, angle);
  const auto is_usual =
      (large > Vec<T>(std::numeric_limits<T>::min() * T{0x1p60})) & (large + lesser < Vec<T>(kInfinity<T>));
  return or_by_lanes<T>(is_usual, times_sign_of(y, angle), y, x,
                        [](T a, T b) { return static_cast<T>(::atan2(a, b)); });
}

}  // namespace skipgrad::detail::SKIPGRAD_SET::math
