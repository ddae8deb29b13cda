#pragma once

#include "skipgrad/detail/primitives/cumsum.hpp"
#include "skipgrad/detail/primitives/slice.hpp"

namespace skipgrad::detail {

SKIPGRAD_FUNC Value pad(Value x, int axis, Index before, Index after, double value) {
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
  const auto flipped = [&](Mask mask) { return flip_mask(mask, axis, total); };
  const auto from_first = [&](Index at) {
    return flipped(up_to_last(flipped(pad_mask(live, axis, at, size, total)), axis));
  };
  const auto to_last = [&](Index at) { return up_to_last(pad_mask(live, axis, at, size, total), axis); };
  const Mask added = from_first(0) & to_last(before + after) & ~(from_first(before) & to_last(before));
  const Value moved = between(kNone);
  return where(added & steady_part(live, along_axis(axis)), scalar(x.dtype(), value), moved, moved.shape());
}

}  // namespace skipgrad::detail
