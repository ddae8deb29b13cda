#pragma once

#include "skipgrad/detail/cpu/kernels/formulas/arithmetic.hpp"

namespace skipgrad::detail {

namespace formula {

/// The base of the formulas that are constant between their jumps.
struct Stepped {
  template <class T>
  static Vec<T> derivative(Vec<T> /*g*/, Vec<T> /*y*/) {
    return Vec<T>(T{0});
  }
};

/// Halves go to the even neighbour.
struct Round : Stepped {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    const Vec<T> whole(1 / std::numeric_limits<T>::epsilon());  // from here on every number is
    return xsimd::select(xsimd::abs(x) < whole, math::times_sign_of(x, (xsimd::abs(x) + whole) - whole), x);
  }
};

struct Floor : Stepped {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    const Vec<T> nearest = Round::value(x);
    return xsimd::select(nearest > x, nearest - T{1}, nearest);
  }
};

struct Ceil : Stepped {
  static auto value(auto x) { return -Floor::value(-x); }
};

struct Sign : Stepped {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    return Abs::derivative(Vec<T>(T{1}), x);
  }
};

/// It has the divisor's sign, and is exact.
struct Remainder {
  template <class T>
  static Vec<T> value(Vec<T> a, Vec<T> b) {
    const Vec<T> rest = each_lane<T>(a, b, [](T x, T y) { return static_cast<T>(::fmod(x, y)); });
    const Vec<T> zero(T{0});
    return xsimd::select(((rest < zero) & (b > zero)) | ((rest > zero) & (b < zero)), rest + b, rest);
  }
};

}  // namespace formula

SKIPGRAD_FORMULA(Round);
SKIPGRAD_FORMULA(Floor);
SKIPGRAD_FORMULA(Ceil);
SKIPGRAD_FORMULA(Sign);
SKIPGRAD_FORMULA(Remainder);

}  // namespace skipgrad::detail
