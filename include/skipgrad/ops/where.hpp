#pragma once

#include "skipgrad/ops/reshape.hpp"

namespace skipgrad {

namespace detail {

Value checked_where(Value condition, Value yes, Value no);
Value checked_unmask(Value x, double fill);

}  // namespace detail

/// Picks from `yes` or `no`, either of which may be a number. No gradient, not even NaN, goes to the other side.
/// A side that is filler is dead where the other is, unless the condition was made from that mask or through `unmask`.
template <class A, class B>
  requires detail::Pairable<A, B>
auto where(const Var<bool>& condition, const A& yes, const B& no, Place place = caller()) {
  const detail::At at(place);
  using T = detail::CommonElement<A, B>;
  return Var<T>(detail::checked_where(condition, detail::operand<T>(yes), detail::operand<T>(no)));
}

/// Makes every entry live, with `fill` in those that were dead.
template <class T>
Var<T> unmask(const Var<T>& x, double fill = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_unmask(x, fill));
}

}  // namespace skipgrad
