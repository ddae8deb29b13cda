#pragma once

#include "skipgrad/ops/where.hpp"

namespace skipgrad {

namespace detail {

Value cumsum(Value x, int axis);

}  // namespace detail

/// The running sum of the live entries along an axis. Dead entries stay dead.
template <detail::Number T>
Var<T> cumsum(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cumsum(x, axis));
}

}  // namespace skipgrad
