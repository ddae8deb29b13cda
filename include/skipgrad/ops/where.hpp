#pragma once

#include "skipgrad/ops/reshape.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/where.hpp"
#endif

namespace skipgrad {

namespace detail {

Value checked_where(Value condition, Value yes, Value no);
Value zero_fill(Value x, Mask onto);
Value unmask(Value x, Value fill);

}  // namespace detail

/// Picks from `yes` or `no`, either of which may be a number. No gradient, not even NaN, goes to the other side.
template <class A, class B>
  requires detail::Pairable<A, B>
auto where(const Var<bool>& condition, const A& yes, const B& no) {
  using T = detail::CommonElement<A, B>;
  return Var<T>(detail::checked_where(condition, detail::operand<T>(yes), detail::operand<T>(no)));
}

/// Makes every entry live, with `fill` in those that were dead.
template <class T>
Var<T> unmask(const Var<T>& x, std::type_identity_t<T> fill = 0) {
  return Var<T>(fill == 0 ? detail::zero_fill(x, detail::kAll) : detail::unmask(x, detail::operand<T>(fill)));
}

}  // namespace skipgrad
