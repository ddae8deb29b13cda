#pragma once

#include "skipgrad/ops/cumsum.hpp"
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
  const Index size = x.shape()[axis];
  const Mask live = x.live();
  const auto between = [&](Mask ends) {
    const auto end = [&](Index count) { return restrict(full(x.dtype(), x.shape().with(axis, count), value), ends); };
    const Value front = end(before);
    return concat({front, x, end(after)}, axis);
  };
  if (!varies_along(live, axis)) return between(live);
  if (size == 0 || before + after == 0) return between(kNone);
  const Index total = before + size + after;
  const auto flipped = [&](Mask mask) { return slice_mask(mask, axis, total - 1, total, -1); };
  const auto from_first = [&](Index at) {
    return flipped(up_to_last(flipped(pad_mask(live, axis, at, size, total)), axis));
  };
  const auto to_last = [&](Index at) { return up_to_last(pad_mask(live, axis, at, size, total), axis); };
  const Mask added = from_first(0) & to_last(before + after) & ~(from_first(before) & to_last(before));
  const Value moved = between(kNone);
  return where(added & steady_part(live, along_axis(axis)), scalar(x.dtype(), value), moved, moved.shape());
}

}  // namespace detail

/// Reverses a whole axis, dead entries and all.
template <class T>
Var<T> flip(const Var<T>& x, int axis) {
  return Var<T>(detail::flip(x, axis));
}

/// Lengthens an axis, with the new entries next to the first and last live ones of each line. Dead lines stay dead.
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
