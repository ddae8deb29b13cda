#pragma once

// Entry-wise minimum, maximum and clamp. They keep NaN.

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {

namespace detail {

// `tie` is the first operand's share of the gradient where the two are equal.
Value maximum(Value a, Value b, double tie);
Value minimum(Value a, Value b, double tie);

}  // namespace detail

/// The larger of each pair. Either side may be a number. Shapes broadcast, and an entry is live where both sides are.
template <class A, class B>
  requires detail::NumberOperands<A, B>
auto maximum(const A& a, const B& b, Place place = caller()) {
  const detail::At at(place);
  return detail::apply_binary([](detail::Value x, detail::Value y) { return detail::maximum(x, y, 0.5); }, a, b);
}

/// The smaller of each pair, under the rules of `maximum`.
template <class A, class B>
  requires detail::NumberOperands<A, B>
auto minimum(const A& a, const B& b, Place place = caller()) {
  const detail::At at(place);
  return detail::apply_binary([](detail::Value x, detail::Value y) { return detail::minimum(x, y, 0.5); }, a, b);
}

/// The bounds are numbers or Vars. At a bound itself the whole gradient goes to `x`.
template <detail::Number T, class Low, class High>
  requires detail::VarOrNumber<T, Low> && detail::VarOrNumber<T, High>
Var<T> clamp(const Var<T>& x, const Low& low, const High& high, Place place = caller()) {
  const detail::At at(place);
  const detail::Value raised = detail::maximum(x, detail::operand<T>(low), 1);
  return Var<T>(detail::minimum(raised, detail::operand<T>(high), 1));
}

}  // namespace skipgrad
