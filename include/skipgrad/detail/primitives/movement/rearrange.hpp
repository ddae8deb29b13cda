#pragma once

// Ops that move entries among the live ones of a line, or clear some by their place.

#include "skipgrad/detail/ir/axis_classes.hpp"
#include "skipgrad/detail/primitives/entrywise/rounding.hpp"
#include "skipgrad/detail/primitives/movement/pad.hpp"
#include "skipgrad/detail/primitives/padding/alignment.hpp"
#include "skipgrad/detail/primitives/product/dead_terms.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"
#include "skipgrad/detail/primitives/reduction/order.hpp"

namespace skipgrad::detail {

SKIPGRAD_API Value roll(Value x, Index shift, int axis) {
  axis = x.shape().resolve(axis, "roll");
  const Index size = x.shape()[axis];
  if (size < 2) return x;
  if (!varies_along(x.live(), axis)) {
    const Index moved = (shift % size + size) % size;
    return concat({slice(x, axis, size - moved, moved), slice(x, axis, 0, size - moved)}, axis);
  }
  const Value places = numbered_like(x, axis);
  const Value ordinals = widened(cumsum(places * 0 + 1, axis)) + static_cast<double>(-1 - shift);
  const Value sources =
      cast(remainder(ordinals, count_live(places, places.shape().with(axis, 1), DType::f64)), DType::i32);
  return with_mask(gather_along(x, axis, gather(argsort("roll", places, axis, {}, false), axis, sources)), x.live());
}

/// Pads with the line's own entries: those at its ends, or those that mirror the new places in them.
SKIPGRAD_API Value pad_with_own(Value x, int axis, Index before, Index after, bool reflects) {
  axis = x.shape().resolve(axis, "pad");
  const Index size = x.shape()[axis];
  const Mask live = pad(x, axis, before, after, 0).live();
  if (before + after == 0) return x;
  if (reflects) require_no_enclosed_padding("pad", x, along_axis(axis));
  if (size == 0 || (reflects && std::max(before, after) >= size))
    fail("pad", {"axis ", axis, " of ", x.shape(), " is too short to ", reflects ? "reflect " : "replicate ",
                 std::max(before, after), " entries."});
  const Value places = numbered_like(x, axis);
  const Reduced line("pad", places.shape(), {axis}, true);
  const Value first = extreme(places, line, false, false);
  const Value last = extreme(places, line, true, false);
  const Index total = before + size + after;
  const Value wanted = reshape(numbered(total), padded({}, x.rank()).with(axis, total)) + static_cast<double>(-before);
  const Value nearest = minimum(maximum(wanted, first, 1), last, 1);
  const Value sources = reflects ? nearest + (nearest - wanted) : nearest;
  // What a short sequence has no entry for is dead.
  const Mask is_inside = raw_mask(less_equal(first, sources)) & raw_mask(less_equal(sources, last));
  const Value padded_x =
      gather_along(x, axis, restrict(sources, varies_along(x.live(), axis) ? is_inside & live : kAll));
  return varies_along(x.live(), axis) ? padded_x : with_mask(padded_x, live);
}

/// Moves each line's live steps to its front. A step is live if any entry on the later axes is.
SKIPGRAD_API Value live_first(Value x, int axis) {
  axis = x.shape().resolve(axis, "live_first");
  const Mask steps = live_rows(x, axis + 1);
  if (!varies_along(steps, axis)) return x;
  const Shape lines = x.shape().before(axis + 1);
  const Value order = argsort("live_first", restrict(expand(numbered(lines[axis]), lines), steps), axis, {}, false);
  const Value index =
      reshape(order, padded(lines, x.rank()), {.says = Remark::reshaped, .added = along_axes({axis + 1, x.rank()})});
  return alias(gather_along(x, axis, index),
               {.says = Remark::live_first, .added = along_axis(axis), .op = "live_first"});
}

/// Zeros what is above, or below, a diagonal of the last two axes. It counts the rows and columns that have a live
/// entry.
SKIPGRAD_API Value triangle(const char* op, Value x, Index diagonal, bool lower) {
  if (x.rank() < 2) fail(op, {x.shape(), " is no matrix."});
  const int down = x.rank() - 2;
  const int across = x.rank() - 1;
  Mask rows = any_over(x.live(), x.shape(), x.shape().with(across, 1));
  Mask columns = any_over(x.live(), x.shape(), x.shape().with(down, 1));
  const bool is_ragged = varies_along(rows, down) || varies_along(columns, across);
  if (is_ragged && are_one_axis(x, down, x, across)) {  // a position counts on both axes if it does on either
    const List<int> swapped = leading_axes(down, false, {across, down});
    rows = rows | permute_mask(columns, swapped);
    columns = permute_mask(rows, swapped);
  }
  const auto numbers = [&](Mask lines, int axis) {
    const Shape shape = padded(shape_of(lines), x.rank()).with(axis, x.shape()[axis]);
    if (varies_along(lines, axis)) return cumsum(cast(spread(lines, shape), DType::f64), axis) + -1;
    return widened(reshape(numbered(shape[axis]), padded({}, x.rank()).with(axis, shape[axis])));
  };
  const Value edge =
      restrict(numbers(rows, down), varies_along(rows, down) ? rows : kAll) + static_cast<double>(diagonal);
  const Value column = numbers(columns, across);
  const Value kept = lower ? less_equal(column, edge) : less_equal(edge, column);
  return emit_where(raw_mask(kept), x, scalar(x.dtype(), 0), x.shape(), x.live());
}

}  // namespace skipgrad::detail
