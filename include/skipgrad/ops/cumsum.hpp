#pragma once

#include "skipgrad/ops/where.hpp"

namespace skipgrad {

namespace detail {

Value cumsum(Value x, int axis);

}  // namespace detail

/// Reads dead entries as 0, and keeps the mask.
template <detail::Number T>
Var<T> cumsum(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cumsum(x, axis));
}

}  // namespace skipgrad
