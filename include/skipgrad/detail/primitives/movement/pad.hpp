#pragma once

#include "skipgrad/detail/primitives/reduction/cumsum.hpp"
#include "skipgrad/detail/primitives/padding/lines.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

/// The mask of padded lines: `live` moved along by `before`, and new entries next to each line's first and last.
SKIPGRAD_FUNC Mask padded_lines(Mask live, int axis, Index before, Index after) {
  if (!varies_along(live, axis)) return live;
  const Index size = shape_of(live)[axis];
  const Index total = before + size + after;
  const auto from_start = [&](Index at) { return from_first(pad_mask(live, axis, at, size, total), axis, total); };
  const auto to_last = [&](Index at) { return up_to_last(pad_mask(live, axis, at, size, total), axis); };
  const Mask added = from_start(0) & to_last(before + after) & ~(from_start(before) & to_last(before));
  // That logic hides which part of it is steady along another axis, so it becomes an atom that can tell.
  const Mask made = diagram::decide((added | pad_mask(live, axis, before, size, total)).id, kAll, kNone, 0);
  const auto cover = [=](Mask steady) {
    if (!varies_along(steady, axis)) return steady;
    return padded_lines(steady, axis, before, after) |
           any_over(made, shape_of(made), shape_of(steady).with(axis, total));
  };
  return diagram::with_origin(made, {live, cover, nullptr, true}) & steady_part(live, along_axis(axis));
}

SKIPGRAD_FUNC Value pad(Value x, int axis, Index before, Index after, double value) {
  axis = x.shape().resolve(axis, "pad");
  if (before < 0 || after < 0) fail("pad", {"it cannot add ", std::min(before, after), " entries. Use slice to cut."});
  const Value fill = fill_value("pad", x.dtype(), value);
  const Index size = x.shape()[axis];
  const Mask live = x.live();
  const auto between = [&](Mask ends) {
    const auto end = [&](Index count) { return restrict(expand(fill, x.shape().with(axis, count)), ends); };
    const Value front = end(before);
    return concat({front, x, end(after)}, axis);
  };
  if (!varies_along(live, axis)) return between(live);
  if (size == 0 || before + after == 0) return between(kNone);
  const Value moved = between(kNone);
  return emit_where(moved.live(), moved, fill, moved.shape(), padded_lines(live, axis, before, after));
}

}  // namespace skipgrad::detail
