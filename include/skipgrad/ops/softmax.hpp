#pragma once

// Softmax over the live entries of an axis.

#include "skipgrad/ops/where.hpp"

namespace skipgrad {

namespace detail {

Value scores_by_rows(Value x);

Value softmax(Value x, int axis, bool logarithm);

}  // namespace detail

/// The softmax of the live entries along an axis. Dead entries get no probability, and stay dead.
template <detail::Real T>
Var<T> softmax(const Var<T>& x, int axis = -1, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::softmax(x, axis, false));
}

/// The logarithm of `softmax`, without overflow. Dead entries are left out, and stay dead.
template <detail::Real T>
Var<T> log_softmax(const Var<T>& x, int axis = -1, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::softmax(x, axis, true));
}

}  // namespace skipgrad
