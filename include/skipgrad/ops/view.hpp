#pragma once

// Ops that change what is live, or where gradients go, and leave the data alone. They cost nothing in a call.

#include "skipgrad/graph/var.hpp"

namespace skipgrad {

namespace detail {

Value restrict(Value x, Mask mask);
Mask mask_for(const char* op, Value flags, const Shape& shape);
Value masked(const char* op, Value x, Value flags);
Mask as_mask(Value flags);
Mask live_rows(Value x, int axes);
Value mask_of(Value x, int axes);
Value stop_gradient(Value x);
bool is_masked_along(Value x, int axis);

}  // namespace detail

/// Marks the entries of `x` as dead (padding) where `live` is false. The axes of `live` line up with the first axes of
/// `x`.
template <class T>
Var<T> masked(const Var<T>& x, const Var<bool>& live, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::masked("masked", x, live));
}

/// Which entries are live, in the shape of `x`.
template <class T>
Var<bool> mask_of(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<bool>(detail::mask_of(x, x.rank()));
}

/// A mask over the first `axes` axes of `x`: true where any entry along the other axes is live.
template <class T>
Var<bool> mask_of(const Var<T>& x, int axes, Place place = caller()) {
  const detail::At at(place);
  return Var<bool>(detail::mask_of(x, axes));
}

/// Returns the value and mask of `x`, but no gradient passes back, and the work for it is not done.
template <class T>
Var<T> stop_gradient(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::stop_gradient(x));
}

}  // namespace skipgrad
