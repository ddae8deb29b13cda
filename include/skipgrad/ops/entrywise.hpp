#pragma once

// What the public ops of two operands share.

#include "skipgrad/graph/var.hpp"

namespace skipgrad::detail {

/// Either operand may be a plain number. The result has their type, unless `Result` is given.
template <class Result = void, class A, class B>
auto apply_binary(Value (*op)(Value, Value), const A& a, const B& b) {
  using T = CommonElement<A, B>;
  const Value left = operand<T>(a);
  return Var<std::conditional_t<std::is_void_v<Result>, T, Result>>(op(left, operand<T>(b)));
}

}  // namespace skipgrad::detail
