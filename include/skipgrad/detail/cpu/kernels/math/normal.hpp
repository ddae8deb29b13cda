#pragma once

// The normal distribution, on the terms of math.hpp.

#include "skipgrad/detail/cpu/kernels/math/math.hpp"

namespace skipgrad::detail::SKIPGRAD_SET::math {

/// A fit of Phi(-a) (a + 3) / exp(-a^2 / 2) in powers of a / (a + 3) - 1/2, lowest first.
template <class T>
inline constexpr std::array<T, 24> kTailSeries{
    0.729083690133373,   -1.01866396383498,     0.9200708798984147,   -0.3781042011433738,   -0.16740587237295698,
    0.22312387964417948, 0.06576590457532104,   -0.1338660606771009,  -0.06568328793740598,  0.07904986230507861,
    0.08070414673306858, -0.027125640164199646, -0.08474211273550988, -0.028849046318213837, 0.05963220609152242,
    0.07424423213495551, 0.0005528994692831244, -0.07962243613324925, -0.071640181830957,    0.029803078155893975,
    0.09948083990588412, 0.03475050358431713,   -0.05509609801277936, -0.04015687128101771};
template <>
inline constexpr std::array<float, 11> kTailSeries<float>{0.729083691F,   -1.01866398F,  0.920070711F,  -0.378101962F,
                                                          -0.1673967F,    0.22303402F,   0.0655446855F, -0.132380424F,
                                                          -0.0626131626F, 0.0681604653F, 0.0566845095F};

/// The share of the standard normal distribution beyond |x|, as gauss * fit / (a + 3).
template <class T>
struct NormalTail {
  // Just short of where the exponential leaves the normal numbers. It is 0 there.
  static constexpr auto kFarthest = static_cast<T>(sizeof(T) == 4 ? 13.26 : 37.65);

  Vec<T> a;      // |x|
  Vec<T> ratio;  // a / (a + 3)
  Vec<T> gauss;  // exp(-a^2 / 2)
  Vec<T> fit;

  [[gnu::always_inline]] explicit NormalTail(Vec<T> x)
      : a(at_most(xsimd::abs(x), kFarthest)),
        ratio(divided(a, a + T{3})),
        fit(polynomial(kTailSeries<T>, ratio - T{0.5})) {
    const Vec<T> half = a * T{-0.5};
    const Vec<T> exponent = as_rounded(a * half);
    const Exponential<T> e(exponent, product_error(a, half, exponent));
    gauss = e.power() * e.exp_rest;
  }

  [[gnu::always_inline]] Vec<T> times_a() const { return gauss * (fit * ratio); }
  [[gnu::always_inline]] Vec<T> over_gauss() const {
    return fit * fused_multiply_add(ratio, Vec<T>(T{-1} / 3), Vec<T>(T{1} / 3));
  }
};

/// (erf(x) - x) / x in powers of x^2.
template <class T>
inline constexpr auto kErfSeries = series < T,
                      sizeof(T) == 4 ? 9 : 16 > ([](int n) {
                                             return n == 0 ? 0.12837916709551257
                                                           : 2 * std::numbers::inv_sqrtpi * alternating(n) /
                                                                 (factorial(n) * (2 * n + 1));
                                           });

template <class T>
[[gnu::always_inline]] inline Vec<T> erf(Vec<T> x) {
  const NormalTail<T> tail(x * std::numbers::sqrt2_v<T>);
  const Vec<T> outer = times_sign_of(x, T{1} - (tail.gauss + tail.gauss) * tail.over_gauss());
  return xsimd::select(xsimd::abs(x) < Vec<T>(T{0.75}), fused_multiply_add(polynomial(kErfSeries<T>, x * x), x, x),
                       outer);
}

}  // namespace skipgrad::detail::SKIPGRAD_SET::math
