#pragma once

// Vector maths that keeps NaN, saturates exactly, and gives a lane the same bits whatever its neighbours hold.

#include <cstdint>
#include <limits>
#include <numbers>

#include "skipgrad/kernels/simd.hpp"

namespace skipgrad::detail::math {

// The hardware's min and max lose a NaN on one side; a comparison and a select keep it.
template <class T>
[[gnu::always_inline]] inline Vec<T> at_least(Vec<T> x, T low) {
  return xsimd::select(x < Vec<T>(low), Vec<T>(low), x);
}
template <class T>
[[gnu::always_inline]] inline Vec<T> at_most(Vec<T> x, T high) {
  return xsimd::select(x > Vec<T>(high), Vec<T>(high), x);
}

/// e^x = power * (1 + fraction), for x whose power of two is a normal number. Just below that range, power is 0.
template <class T>
struct Exponential {
  static constexpr bool kSingle = std::same_as<T, float>;
  static constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kLowest = -kBias * std::numbers::ln2_v<T>;
  static constexpr int kTerms = kSingle ? 7 : 13;  // of the Taylor series, on |x| <= ln(2) / 2
  static constexpr auto kInverseFactorials = [] {
    std::array<T, kTerms + 1> table{};
    double factorial = 1;
    for (int n = 1; n <= kTerms; ++n) table[n] = static_cast<T>(1 / (factorial *= n));
    return table;
  }();

  Vec<T> power;
  Vec<T> fraction;

  /// `shift` is added to the exponent of `power`.
  [[gnu::always_inline]] explicit Exponential(Vec<T> x, Vec<T> shift = Vec<T>(T{0})) {
    using Bits = xsimd::batch<std::conditional_t<kSingle, std::uint32_t, std::uint64_t>>;
    // Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    const Vec<T> rounder(static_cast<T>(Index{3} << (kMantissa - 1)) + kBias);
    const Vec<T> biased = fused_multiply_add(x, Vec<T>(std::numbers::log2e_v<T>), rounder);
    const Vec<T> twos = biased - rounder;
    // ln(2) in two parts. The first is short, so its product with `twos` is exact.
    constexpr long double kHigh = kSingle ? 355.0L / 512 : 2977044472.0L / 4294967296.0L;
    Vec<T> rest = fused_multiply_add(twos, Vec<T>(static_cast<T>(-kHigh)), x);
    rest = fused_multiply_add(twos, Vec<T>(static_cast<T>(kHigh - std::numbers::ln2_v<long double>)), rest);
    Vec<T> series(kInverseFactorials[kTerms]);
#pragma GCC unroll 16
    for (int n = kTerms - 1; n >= 2; --n) series = fused_multiply_add(series, rest, Vec<T>(kInverseFactorials[n]));
    fraction = fused_multiply_add(series, rest * rest, rest);
    power = same_bits<Vec<T>>(same_bits<Bits>(biased + shift) << kMantissa);
  }
};

/// For x <= 0.
template <class T>
[[gnu::always_inline]] inline Vec<T> exp_of_negative(Vec<T> x) {
  const Exponential<T> e(at_least(x, Exponential<T>::kLowest));
  return fused_multiply_add(e.power, e.fraction, e.power);
}

template <class T>
[[gnu::always_inline]] inline Vec<T> exp(Vec<T> x) {
  // The largest results need a power of two just beyond the exponent's range, so positive x uses half of it.
  const auto positive = x > Vec<T>(T{0});
  const Exponential<T> e(at_most(at_least(x, Exponential<T>::kLowest), 1 - Exponential<T>::kLowest),
                         xsimd::select(positive, Vec<T>(T{-1}), Vec<T>(T{0})));
  return fused_multiply_add(e.power, e.fraction, e.power) * xsimd::select(positive, Vec<T>(T{2}), Vec<T>(T{1}));
}

template <class T>
[[gnu::always_inline]] inline Vec<T> sigmoid(Vec<T> x) {
  const Vec<T> one(T{1});
  const Vec<T> small = exp_of_negative<T>(-xsimd::abs(x));
  return xsimd::select(x < Vec<T>(T{0}), small, one) / (one + small);
}

template <class T>
[[gnu::always_inline]] inline Vec<T> tanh(Vec<T> x) {
  const Exponential<T> e(at_least(at_most(x + x, T{40}), T{-40}));
  const Vec<T> minus_one = fused_multiply_add(e.power, e.fraction, e.power - Vec<T>(T{1}));  // e^2x - 1
  return minus_one / (minus_one + Vec<T>(T{2}));
}

template <class T>
[[gnu::always_inline]] inline Vec<T> sqrt(Vec<T> x) {
  const Vec<T> infinity(std::numeric_limits<T>::infinity());
  return xsimd::select(x == infinity, infinity, xsimd::sqrt(x));  // xsimd 8 gives NaN on NEON
}

}  // namespace skipgrad::detail::math
