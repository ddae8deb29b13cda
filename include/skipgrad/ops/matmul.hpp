#pragma once

#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {

namespace detail {

Value checked_matmul(Value a, Value b);

}  // namespace detail

/// NumPy's matmul. Dead entries on the contracted axis are left out of the sum.
template <detail::Real T>
Var<T> matmul(const Var<T>& a, const Var<T>& b, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_matmul(a, b));
}

}  // namespace skipgrad
