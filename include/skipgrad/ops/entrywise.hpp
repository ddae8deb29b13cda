#pragma once

// How the public entry-wise ops reach their formulas.

#include "skipgrad/graph/var.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/entrywise/entrywise.hpp"
#endif

namespace skipgrad::detail {

struct Formula;

template <class F, class T>
const Formula& formula_of();

Value emit_unary(const Formula& formula, Value x, double setting);

/// `F` is a struct in the namespace `formula`: see detail/cpu/kernels/formulas/formula.hpp.
template <class F, class T>
Var<T> apply_unary(const Var<T>& x, double setting = 0) {
  return Var<T>(emit_unary(formula_of<F, T>(), x, setting));
}

/// Either operand may be a plain number. The result has their type, unless `Result` is given.
template <class Result = void, class A, class B>
auto apply_binary(Value (*op)(Value, Value), const A& a, const B& b) {
  using T = CommonElement<A, B>;
  const Value left = operand<T>(a);
  return Var<std::conditional_t<std::is_void_v<Result>, T, Result>>(op(left, operand<T>(b)));
}

}  // namespace skipgrad::detail
