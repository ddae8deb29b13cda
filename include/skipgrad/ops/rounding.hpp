#pragma once

// These have a gradient of zero, as in PyTorch.

#include "skipgrad/ops/entrywise.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/entrywise/rounding.hpp"
#endif

namespace skipgrad {

namespace detail {

namespace formula {
struct Floor;
struct Ceil;
struct Round;
struct Sign;
}  // namespace formula

Value remainder(Value a, Value b);

}  // namespace detail

/// Each entry rounded down. Its gradient is 0.
template <detail::Real T>
Var<T> floor(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Floor>(x);
}

/// Each entry rounded up. Its gradient is 0.
template <detail::Real T>
Var<T> ceil(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Ceil>(x);
}

/// Halves go to the even neighbour.
template <detail::Real T>
Var<T> round(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Round>(x);
}

/// -1, 0 or 1. NaN stays NaN.
template <detail::Real T>
Var<T> sign(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Sign>(x);
}

/// The remainder with the divisor's sign, as in PyTorch and Python. It has a gradient. For ints a divisor of 0 is an
/// error.
template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator%(const A& a, const B& b) {
  return detail::apply_binary(detail::remainder, a, b);
}

}  // namespace skipgrad
