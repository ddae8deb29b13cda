#pragma once

// Where a line's sequence begins and ends on a padded axis, and the ops that count from there.

#include "skipgrad/detail/ir/provenance.hpp"
#include "skipgrad/detail/primitives/effects/refusal.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"

namespace skipgrad::detail {

/// Live from the first live entry along an axis on.
inline Mask from_first(Mask mask, int axis, Index size) {
  return flip_mask(up_to_last(flip_mask(mask, axis, size), axis), axis, size);
}

/// Live from the first live entry along an axis to the last, holes included.
inline Mask first_to_last(Mask mask, int axis, Index size) {
  return from_first(mask, axis, size) & up_to_last(mask, axis);
}

/// To windows and shifts a hole is a part of the sequence, so padding that a join has enclosed must not reach them. It
/// does no harm outside the positions that are `counted`.
inline void require_no_enclosed_padding(const char* op, Value x, Variation axes, Mask counted = kAll) {
  if (!tracer().has_appended || x.live() == kAll) return;
  List<Mask> enclosed;
  follow_upstream({{x, axes}}, [&](Value value, Variation ways) {
    const Remark& remark = value.node().remark;
    if (remark.says == Remark::appended && (ways & remark.added) != 0) {
      const bool lines_up = remark.added == axes && fits_left(shape_of(counted), value.shape());
      enclosed.push_back(Mask{remark.first.id} & (lines_up ? counted : kAll));
    }
    return remark.says == Remark::live_first ? ways & ~remark.added : ways;
  });
  for (const Mask padding : enclosed) {
    refuse_where(padding, op,
                 {"concat has put steps behind padding, which would count as a hole in the sequence of ", x.shape(),
                  ". Close it up with live_first(concat(...), axis)."});
  }
}

/// A position that counts from the end of a padded axis is right only for the lines that reach that end.
inline void require_no_padding_at_end(const char* op, Value x, int axis, Index position,
                                      const char* mend = "Use last_live for the last live entry") {
  const Index size = x.shape()[axis];
  if (size < 2 || !is_padded_along(x, axis)) return;
  const Mask steps = live_rows(x, axis + 1);
  refuse_where(live_rows(x, axis) & ~slice_mask(steps, axis, size - 1, 1), op,
               {"position ", position, " counts from the end of axis ", axis, " of ", x.shape(), ", which is padding. ",
                mend, ", or pad on the left. For a place on the padded axis, count from its start."});
}

SKIPGRAD_API Value checked_select(Value x, int axis, Index index) {
  const Value result = select(x, axis, index);
  if (index < 0) require_no_padding_at_end("select", x, x.shape().resolve(axis, "select"), index);
  return result;
}

/// Whether a convolution's padding has made an axis longer than it was.
inline bool is_overhang(Value x, int axis) {
  const Index size = x.shape()[axis];
  bool found = false;
  follow_upstream({{x, along_axis(axis)}}, [&](Value value, Variation ways) -> Variation {
    if (extent(value.shape(), axis) != size) return 0;
    if (!value.node().op.traits().multiplies) return ways;
    for (const AxisSource& source : axis_sources(value)) {
      const bool is_along = ways_in_source(value, source, ways & along_axis(axis)) == along_axis(axis);
      found = found || (is_along && source.value.shape()[axis] < size);
    }
    return ways;
  });
  return found;
}

/// With Python's bounds. A negative end cuts entries off each line's own sequence.
SKIPGRAD_API Value checked_slice(Value x, int axis, Index start, Index end) {
  axis = x.shape().resolve(axis, "slice");
  const Index size = x.shape()[axis];
  const auto bound = [&](Index at) { return std::clamp<Index>(at < 0 ? at + size : at, 0, size); };
  const Index count = std::max<Index>(0, bound(end) - bound(start));
  const Value result = slice(x, axis, bound(start), count);
  const bool shifts = start > 0 && bound(end) == size && count > 1;
  if (shifts || end < 0) require_no_enclosed_padding("slice", x, along_axis(axis));
  if (start < 0) require_no_padding_at_end("slice", x, axis, start);
  if (start < 0 || end >= 0 || count == 0 || !is_padded_along(x, axis)) return result;
  if (is_overhang(x, axis))
    require_no_padding_at_end("slice", x, axis, end,
                              "Give the convolution {.causal = true}, which leaves nothing to trim");
  return restrict(result, slice_mask(up_to_last(live_rows(x, axis + 1), axis), axis, bound(start) - end, count));
}

}  // namespace skipgrad::detail
