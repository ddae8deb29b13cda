#pragma once

// Vector maths that keeps NaN, saturates exactly, and gives a lane the same bits whatever its neighbours hold.

#include <cstdint>
#include <limits>
#include <numbers>

#include "skipgrad/kernels/simd.hpp"

namespace skipgrad::detail::math {

template <class T>
[[gnu::always_inline]] inline Vec<T> at_least(Vec<T> x, T low) {
  return max_keeping_nan(Vec<T>(low), x);
}
template <class T>
[[gnu::always_inline]] inline Vec<T> at_most(Vec<T> x, T high) {
  return min_keeping_nan(Vec<T>(high), x);
}

/// (e^x - 1 - x) / x^2 on |x| <= ln(2) / 2, lowest power first: a minimax fit for float, Taylor's series for double.
template <class T>
inline constexpr auto kExpSeries = [] {
  std::array<T, 12> terms{};
  T factorial = 1;
  for (int n = 0; n < 12; ++n) terms[n] = 1 / (factorial *= n + 2);
  return terms;
}();
template <>
inline constexpr std::array<float, 5> kExpSeries<float>{0.49999997F, 0.166665435F, 0.0416672006F, 0.00836658012F,
                                                        0.00138825108F};

/// e^x = power * e^rest, for x whose power of two is a normal number. Just beyond that range, power is 0 or infinite.
template <class T>
struct Exponential {
  static constexpr bool kSingle = std::same_as<T, float>;
  static constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kLowest = -kBias * std::numbers::ln2_v<T>;
  static constexpr T kHighest = 1 - kLowest;

  Vec<T> biased;  // holds the exponent of `power` in its lowest bits
  Vec<T> rest;
  Vec<T> series;

  [[gnu::always_inline]] explicit Exponential(Vec<T> x) {
    const Vec<T> rounder(static_cast<T>(Index{3} << (kMantissa - 1)) + kBias);  // adding it rounds to an integer
    biased = fused_multiply_add(x, Vec<T>(std::numbers::log2e_v<T>), rounder);
    const Vec<T> twos = biased - rounder;
    // ln(2) in two parts. The first is short, so its product with `twos` is exact.
    constexpr long double kHigh = kSingle ? 355.0L / 512 : 2977044472.0L / 4294967296.0L;
    rest = fused_multiply_add(twos, Vec<T>(static_cast<T>(-kHigh)), x);
    rest = fused_multiply_add(twos, Vec<T>(static_cast<T>(kHigh - std::numbers::ln2_v<long double>)), rest);
    constexpr int kTerms = kExpSeries<T>.size();
    series = Vec<T>(kExpSeries<T>.back());
#pragma GCC unroll 16
    for (int n = kTerms - 2; n >= 0; --n) series = fused_multiply_add(series, rest, Vec<T>(kExpSeries<T>[n]));
  }

  [[gnu::always_inline]] Vec<T> power() const {
    using Bits = xsimd::batch<std::conditional_t<kSingle, std::uint32_t, std::uint64_t>>;
    return same_bits<Vec<T>>(same_bits<Bits>(biased) << kMantissa);
  }
  [[gnu::always_inline]] Vec<T> exp_rest() const {
    return fused_multiply_add(fused_multiply_add(series, rest, Vec<T>(T{1})), rest, Vec<T>(T{1}));
  }
  [[gnu::always_inline]] Vec<T> expm1_rest() const { return fused_multiply_add(series, rest * rest, rest); }
};

/// For x <= 0.
template <class T>
[[gnu::always_inline]] inline Vec<T> exp_of_negative(Vec<T> x) {
  const Exponential<T> e(at_least(x, Exponential<T>::kLowest));
  return e.power() * e.exp_rest();
}

template <class T>
[[gnu::always_inline]] inline Vec<T> exp(Vec<T> x) {
  // The largest results need a power of two just beyond the exponent's range, so positive x uses half of it.
  const auto positive = x > Vec<T>(T{0});
  Exponential<T> e(at_most(at_least(x, Exponential<T>::kLowest), Exponential<T>::kHighest));
  e.biased -= xsimd::select(positive, Vec<T>(T{1}), Vec<T>(T{0}));
  return e.power() * e.exp_rest() * xsimd::select(positive, Vec<T>(T{2}), Vec<T>(T{1}));
}

template <class T>
[[gnu::always_inline]] inline Vec<T> sigmoid(Vec<T> x) {
  const Vec<T> one(T{1});
  const Exponential<T> e(at_most(at_least(-x, Exponential<T>::kLowest), Exponential<T>::kHighest));
  return one / fused_multiply_add(e.power(), e.exp_rest(), one);
}

template <class T>
[[gnu::always_inline]] inline Vec<T> tanh(Vec<T> x) {
  const Exponential<T> e(at_least(at_most(x + x, T{40}), T{-40}));
  const Vec<T> minus_one = fused_multiply_add(e.power(), e.expm1_rest(), e.power() - Vec<T>(T{1}));  // e^2x - 1
  return minus_one / (minus_one + Vec<T>(T{2}));
}

template <class T>
[[gnu::always_inline]] inline Vec<T> sqrt(Vec<T> x) {
  const Vec<T> infinity(std::numeric_limits<T>::infinity());
  return xsimd::select(x == infinity, infinity, xsimd::sqrt(x));  // xsimd 8 gives NaN on NEON
}

}  // namespace skipgrad::detail::math
