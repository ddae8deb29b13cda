#pragma once

// Vector maths that keeps NaN, saturates exactly, and gives a lane the same bits whatever its neighbours hold.

#include <cstdint>
#include <limits>
#include <numbers>

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail::SKIPGRAD_SET::math {

template <class T>
[[gnu::always_inline]] inline Vec<T> at_least(Vec<T> x, T low) {
  return max_keeping_nan(Vec<T>(low), x);
}
template <class T>
[[gnu::always_inline]] inline Vec<T> at_most(Vec<T> x, T high) {
  return min_keeping_nan(Vec<T>(high), x);
}

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

/// `magnitude`, negated where `x` has its sign bit.
template <class T>
[[gnu::always_inline]] inline Vec<T> times_sign_of(Vec<T> x, Vec<T> magnitude) {
  return magnitude ^ (x & Vec<T>(T{-0.0}));
}

/// `Terms` coefficients of a series, from `term(n)`.
template <class T, std::size_t Terms, class F>
constexpr std::array<T, Terms> series(const F& term) {
  std::array<T, Terms> terms{};
  for (std::size_t n = 0; n < Terms; ++n) terms[n] = static_cast<T>(term(static_cast<int>(n)));
  return terms;
}

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
constexpr double alternating(int n) { return n % 2 == 0 ? 1 : -1; }

/// (e^x - 1 - x) / x^2 on |x| <= ln(2) / 2, lowest power first: a minimax fit for float, Taylor's series for double.
template <class T>
inline constexpr auto kExpSeries = series<T, 12>([](int n) { return 1 / factorial(n + 2); });
template <>
inline constexpr std::array<float, 5> kExpSeries<float>{0.49999997F, 0.166665435F, 0.0416672006F, 0.00836658012F,
                                                        0.00138825108F};

/// (tanh(x) - x) / x^3 on |x| <= ln(2) / 4, in powers of x^2 from the lowest: a minimax fit for float, Taylor's series
/// for double, from tanh' = 1 - tanh^2.
template <class T>
inline constexpr auto kTanhSeries = [] {
  std::array<T, 8> terms{};
  const auto odd_term = [&](int n) { return n == 0 ? 1 : terms[n - 1]; };
  for (int n = 1; n <= 8; ++n) {
    for (int i = 0; i < n; ++i) terms[n - 1] -= odd_term(i) * odd_term(n - 1 - i);
    terms[n - 1] /= 2 * n + 1;
  }
  return terms;
}();
template <>
inline constexpr std::array<float, 2> kTanhSeries<float>{-0.333312689F, 0.131104535F};

template <class T, std::size_t Terms>
[[gnu::always_inline]] inline Vec<T> polynomial(const std::array<T, Terms>& terms, Vec<T> x) {
  Vec<T> sum(terms.back());
#pragma GCC unroll 16
  for (int n = static_cast<int>(Terms) - 2; n >= 0; --n) sum = fused_multiply_add(sum, x, Vec<T>(terms[n]));
  return sum;
}

/// Two to the power of the integer nearest to x * scale, if that is a normal number. Just beyond, it is 0 or infinite.
template <class T>
struct PowerOfTwo {
  static constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kRounder = static_cast<T>(Index{3} << (kMantissa - 1)) + kBias;  // adding it rounds to an integer

  Vec<T> biased;  // holds the exponent in its lowest bits

  [[gnu::always_inline]] PowerOfTwo(Vec<T> x, T scale)
      : biased(fused_multiply_add(x, Vec<T>(scale), Vec<T>(kRounder))) {}

  [[gnu::always_inline]] Vec<T> exponent() const { return biased - Vec<T>(kRounder); }
  [[gnu::always_inline]] Vec<T> power() const { return same_bits<Vec<T>>(same_bits<Words<T>>(biased) << kMantissa); }
};

// ln(2) is the first less the second. The first is short, so its product with an exponent is exact. The second is
// written out, as long double may be too short to compute it.
template <class T>
inline constexpr auto kLn2High = static_cast<T>(sizeof(T) == 4 ? 355.0 / 512 : 2977044472.0 / 4294967296.0);
template <class T>
inline constexpr auto kLn2Excess = static_cast<T>(sizeof(T) == 4 ? 2.1219444005469058e-4 : 4.2009150726810846e-11);

/// e^x = power * e^rest.
template <class T>
struct Exponential : PowerOfTwo<T> {
  static constexpr T kLowest = -PowerOfTwo<T>::kBias * std::numbers::ln2_v<T>;
  static constexpr T kHighest = 1 - kLowest;

  Vec<T> exp_rest;

  [[gnu::always_inline]] explicit Exponential(Vec<T> x) : PowerOfTwo<T>(x, std::numbers::log2e_v<T>) {
    set_rest(reduced(x));
  }

  /// Of x + tail, where the tail is what rounding dropped from x.
  [[gnu::always_inline]] Exponential(Vec<T> x, Vec<T> tail) : PowerOfTwo<T>(x, std::numbers::log2e_v<T>) {
    set_rest(reduced(x) + tail);
  }

 private:
  [[gnu::always_inline]] Vec<T> reduced(Vec<T> x) const {
    const Vec<T> twos = this->exponent();
    return fused_multiply_add(twos, Vec<T>(kLn2Excess<T>), fused_multiply_add(twos, Vec<T>(-kLn2High<T>), x));
  }

  [[gnu::always_inline]] void set_rest(Vec<T> rest) {
    const Vec<T> one(T{1});
    exp_rest = fused_multiply_add(fused_multiply_add(polynomial(kExpSeries<T>, rest), rest, one), rest, one);
  }
};

/// For x <= 0.
template <class T>
[[gnu::always_inline]] inline Vec<T> exp_of_negative(Vec<T> x) {
  const Exponential<T> e(at_least(x, Exponential<T>::kLowest));
  return e.power() * e.exp_rest;
}

template <class T>
[[gnu::always_inline]] inline Vec<T> exp(Vec<T> x) {
  // The largest results need a power of two just beyond the exponent's range, so positive x uses half of it.
  const auto positive = x > Vec<T>(T{0});
  Exponential<T> e(at_most(at_least(x, Exponential<T>::kLowest), Exponential<T>::kHighest));
  e.biased -= xsimd::select(positive, Vec<T>(T{1}), Vec<T>(T{0}));
  return e.power() * e.exp_rest * xsimd::select(positive, Vec<T>(T{2}), Vec<T>(T{1}));
}

/// A small recurrent cell waits for this at every step. So e^-x takes a shorter chain than `exp` does: it negates the
/// constants in place of x, and sums its series two terms at a time.
template <class T>
[[gnu::always_inline]] inline Vec<T> sigmoid(Vec<T> x) {
  const Vec<T> one(T{1});
  x = at_least(at_most(x, -Exponential<T>::kLowest), -Exponential<T>::kHighest);
  // e^-x = power * e^-rest
  const PowerOfTwo<T> two(x, -std::numbers::log2e_v<T>);
  const Vec<T> twos = two.exponent();
  const Vec<T> rest =
      fused_multiply_add(twos, Vec<T>(-kLn2Excess<T>), fused_multiply_add(twos, Vec<T>(kLn2High<T>), x));
  const Vec<T> square = rest * rest;
  constexpr int kTerms = static_cast<int>(kExpSeries<T>.size());
  const auto pair_at = [&](int n) {
    const Vec<T> even(kExpSeries<T>[n]);
    return n + 1 < kTerms ? fused_multiply_add(rest, Vec<T>(-kExpSeries<T>[n + 1]), even) : even;
  };
  constexpr int kLastPair = (kTerms - 1) / 2 * 2;
  Vec<T> sum = pair_at(kLastPair);
#pragma GCC unroll 8
  for (int n = kLastPair - 2; n >= 0; n -= 2) sum = fused_multiply_add(sum, square, pair_at(n));
  return divided(one, fused_multiply_add(two.power(), fused_multiply_add(sum, square, one - rest), one));
}

/// With x = n ln(2) / 2 + rest, the addition formula needs only tanh(rest), and (2^n - 1) / (2^n + 1) for the other.
template <class T>
[[gnu::always_inline]] inline Vec<T> tanh(Vec<T> x) {
  x = at_least(at_most(x, T{20}), T{-20});
  const PowerOfTwo<T> two(x, 2 * std::numbers::log2e_v<T>);
  const Vec<T> rest = fused_multiply_add(two.exponent(), Vec<T>(-std::numbers::ln2_v<T> / 2), x);
  const Vec<T> square = rest * rest;
  const Vec<T> slight = fused_multiply_add(polynomial(kTanhSeries<T>, square), square * rest, rest);
  const Vec<T> below = two.power() - Vec<T>(T{1});
  const Vec<T> above = two.power() + Vec<T>(T{1});
  return divided(fused_multiply_add(above, slight, below), fused_multiply_add(below, slight, above));
}

}  // namespace skipgrad::detail::SKIPGRAD_SET::math
