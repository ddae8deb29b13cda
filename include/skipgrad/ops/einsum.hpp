#pragma once

#include <string_view>

#include "skipgrad/graph/tree.hpp"

namespace skipgrad {

namespace detail {

Value einsum(std::string_view equation, const List<Value>& operands);

/// No default argument can follow the operands, so the conversion to this notes the line.
struct Equation {
  template <std::convertible_to<std::string_view> Text>
  Equation(const Text& given, Place at = caller()) : text(given), place(at) {}

  std::string_view text;
  Place place;
};

}  // namespace detail

/// NumPy's einsum, with `...`, diagonals and an implicit result. It multiplies two operands at a time from the left, by
/// the mask rules of matmul; an axis that only one operand has is summed by those of sum.
template <detail::Real T, class... More>
Var<T> einsum(detail::Equation equation, const Var<T>& first, const More&... more) {
  const detail::At at(equation.place);
  return Var<T>(detail::einsum(equation.text, {first, static_cast<const Var<T>&>(more)...}));
}

}  // namespace skipgrad
