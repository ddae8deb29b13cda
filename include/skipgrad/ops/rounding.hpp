#pragma once

// These have a gradient of zero, as in PyTorch.

#include "skipgrad/ops/entrywise.hpp"

namespace skipgrad {

namespace detail {

Value floor(Value x);
Value ceil(Value x);
Value round(Value x);
Value sign(Value x);
Value remainder(Value a, Value b);

}  // namespace detail

/// Each entry rounded down. Its gradient is 0.
template <detail::Real T>
Var<T> floor(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::floor(x));
}

/// Each entry rounded up. Its gradient is 0.
template <detail::Real T>
Var<T> ceil(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::ceil(x));
}

/// Rounds each entry to the nearest whole number. Halves go to the even neighbour.
template <detail::Real T>
Var<T> round(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::round(x));
}

/// -1, 0 or 1. NaN stays NaN.
template <detail::Real T>
Var<T> sign(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::sign(x));
}

/// The remainder with the divisor's sign, as in PyTorch and Python. It has a gradient. For ints a divisor of 0 is an
/// error.
template <detail::Number T>
Var<T> operator%(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<T, T>(detail::remainder, a, b);
}
/// With a number on the left.
template <detail::Number T>
Var<T> operator%(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<T, T>(detail::remainder, a, b);
}

}  // namespace skipgrad
