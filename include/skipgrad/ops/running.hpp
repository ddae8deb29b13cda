#pragma once

// Along an axis, these leave dead entries out and keep the mask.

#include "skipgrad/ops/reduce.hpp"

namespace skipgrad {

namespace detail {

Value cumprod(Value x, int axis);
Value cummax(Value x, int axis);
Value logcumsumexp(Value x, int axis);
Value prod(Value x, const std::vector<int>& axes, bool keepdim);

}  // namespace detail

/// The running product of the live entries along an axis. Dead entries stay dead.
template <detail::Number T>
Var<T> cumprod(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cumprod(x, axis));
}

/// The running maximum of the live entries along an axis, without indices. In a tie, the last entry gets the gradient.
template <detail::Number T>
Var<T> cummax(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cummax(x, axis));
}

/// The logarithm of the running sum of exponentials, without overflow. Dead entries are left out, and stay dead.
template <detail::Real T>
Var<T> logcumsumexp(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::logcumsumexp(x, axis));
}

/// The product of the live entries along the axes. If there is none it is dead, except that a scalar result is 1.
template <detail::Number T>
Var<T> prod(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::prod(x, axes.list(), keepdim));
}

}  // namespace skipgrad
