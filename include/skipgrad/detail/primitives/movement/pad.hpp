#pragma once

#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/padding/lines.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"

namespace skipgrad::detail {

Mask padded_lines(Mask live, int axis, Index before, Index after);

/// How the mask `made` was derived by `padded_lines`.
struct PadLines {
  static constexpr const char* kName = "pad_lines";
  static constexpr Traits kTraits{.only_covers = true};
  int axis;
  Index before;
  Index after;
  Mask made;
  SKIPGRAD_ATTRIBUTES(axis, before, after, made)

  Mask derive(Mask steady) const {
    if (!varies_along(steady, axis)) return steady;
    const Shape lines = shape_of(steady).with(axis, before + shape_of(steady)[axis] + after);
    return padded_lines(steady, axis, before, after) | any_over(made, shape_of(made), lines);
  }
};

/// The mask of padded lines: `live` moved along by `before`, and new entries next to each line's first and last.
inline Mask padded_lines(Mask live, int axis, Index before, Index after) {
  if (!varies_along(live, axis)) return live;
  const Index size = shape_of(live)[axis];
  const Index total = before + size + after;
  const auto from_start = [&](Index at) { return from_first(pad_mask(live, axis, at, size, total), axis, total); };
  const auto to_last = [&](Index at) { return up_to_last(pad_mask(live, axis, at, size, total), axis); };
  const Mask added = from_start(0) & to_last(before + after) & ~(from_start(before) & to_last(before));
  // That logic hides which part of it is steady along another axis, so it becomes an atom that can tell.
  const Mask made = diagram::decide((added | pad_mask(live, axis, before, size, total)).id, kAll, kNone, 0);
  return diagram::with_origin(made, {live, PadLines{axis, before, after, made}}) & steady_part(live, along_axis(axis));
}

SKIPGRAD_API Value pad(Value x, int axis, Index before, Index after, double value) {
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
