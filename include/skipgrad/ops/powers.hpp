#pragma once

// Powers, roots and magnitudes.

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {
namespace detail {

struct Square {
  static constexpr const char* kName = "square";
  static constexpr const char* kSlopeName = "square_gradient";
  static auto value(auto x) { return x * x; }
  static auto slope(auto g, auto x) { return g * (x + x); }
};

struct Sqrt {
  static constexpr const char* kName = "sqrt";
  static constexpr const char* kSlopeName = "sqrt_gradient";
  static constexpr bool kFromResult = true;
  static auto value(auto x) { return math::sqrt(x); }
  static auto slope(auto g, auto y) { return g / (y + y); }
};

struct Abs {
  static constexpr const char* kName = "abs";
  static constexpr const char* kSlopeName = "abs_gradient";
  static auto value(auto x) { return xsimd::abs(x); }
  template <class T>
  static Vec<T> slope(Vec<T> g, Vec<T> x) {
    const Vec<T> zero(T{0});
    return xsimd::select(x > zero, g, xsimd::select(x < zero, -g, x));  // x itself is 0 or NaN
  }
};

}  // namespace detail

template <detail::Real T>
Var<T> square(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Square>(x));
}

template <detail::Real T>
Var<T> sqrt(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Sqrt>(x));
}

template <detail::Real T>
Var<T> abs(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Abs>(x));
}

}  // namespace skipgrad
