#pragma once

#include "skipgrad/ops/slice.hpp"

namespace skipgrad {
namespace detail {

[[gnu::cold]] inline Value flip(Value x, int axis) {
  axis = x.shape().resolve(axis, "flip");
  const Index size = x.shape()[axis];
  if (size < 2) return x;
  const Shape strides = strides_of(x.shape());
  const Rules rules{[=](Value g) { return flip(g, axis); },
                    [=](Mask m) { return slice_mask(m, axis, size - 1, size, -1); }};
  return emit_strided("flip", x, {x.shape(), strides.with(axis, -strides[axis]), (size - 1) * strides[axis]}, axis,
                      rules.needs(x.live()), rules);
}

[[gnu::cold]] inline Value pad(Value x, int axis, Index before, Index after, double value) {
  axis = x.shape().resolve(axis, "pad");
  if (before < 0 || after < 0) fail("pad", {"it cannot add ", std::min(before, after), " entries. Use slice to cut."});
  const Mask lines = x.shape()[axis] == 0 ? kAll : any_over(x.live(), x.shape(), x.shape().with(axis, 1));
  const auto filler = [&](Index size) { return restrict(full(x.dtype(), x.shape().with(axis, size), value), lines); };
  return concat({filler(before), x, filler(after)}, axis);
}

}  // namespace detail

/// Reverses a whole axis, dead entries and all.
template <class T>
Var<T> flip(const Var<T>& x, int axis) {
  return Var<T>(detail::flip(x, axis));
}

/// Adds entries at both ends of an axis. They are live where anything along the axis is, so dead rows stay dead.
template <class T>
Var<T> pad(const Var<T>& x, int axis, Index before, Index after, std::type_identity_t<T> value = 0) {
  return Var<T>(detail::pad(x, axis, before, after, value));
}

/// Joins along a new axis.
template <class T>
Var<T> stack(std::vector<Var<T>> parts, int axis = 0) {
  for (Var<T>& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

template <class T>
Var<T> stack(std::initializer_list<Var<T>> parts, int axis = 0) {
  return stack(std::vector(parts), axis);
}

}  // namespace skipgrad
