#pragma once

#include <string_view>

#include "skipgrad/graph/tree.hpp"

namespace skipgrad {

namespace detail {

Value einsum(std::string_view equation, const List<Value>& operands);

}  // namespace detail

/// NumPy's einsum, with `...`, diagonals and an implicit result. It multiplies two operands at a time from the left, by
/// the mask rules of matmul; an axis that only one operand has is summed by those of sum.
template <detail::Real T, class... More>
Var<T> einsum(std::string_view equation, const Var<T>& first, const More&... more) {
  return Var<T>(detail::einsum(equation, {first, static_cast<const Var<T>&>(more)...}));
}

}  // namespace skipgrad
