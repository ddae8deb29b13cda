#pragma once

// Sums over live entries, along axes and over the steps of loops.

#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// [rows, length, width] to [rows, width].
struct SumAxis {
  static constexpr const char* kName = "sum";
  static constexpr Traits kTraits{.entrywise = true};

  static void gradient(Backward& back) { back.gradients[0] = expand(back.cotangent, back.input(0).shape()); }
};

/// A sum along masked axes. Its input stores the live rows alone, or has zeros in the others.
struct SumStoredRows : SumAxis {
  static constexpr const char* kName = "sum_stored_rows";
};

/// A sum along axes that come before a masked one, as over one member of a pair. It looks up the rows that are stored.
struct SumAcrossRows {
  static constexpr const char* kName = "sum_across_rows";
  static constexpr Traits kTraits = SumAxis::kTraits;
  int end;  // of the summed axes
  SKIPGRAD_ATTRIBUTES(end)

  static void gradient(Backward& back) { SumAxis::gradient(back); }
};

/// Adds each live row, at every step, to the row `row % kept` of a [kept, width] result.
struct SumRows {
  static constexpr const char* kName = "sum_rows";
  static constexpr Traits kTraits{.role = Role::fold, .entrywise = true};

  static void gradient(Backward& back) { back.gradients[0] = expand(back.cotangent, back.input(0).shape()); }
};

/// Sums the leading `summed` axes, and the steps of loops out to `frame`, without unpacking.
inline Value sum_leading(Value x, int summed, Id frame) {
  const Shape from = x.shape();
  const int axes = std::min(row_axes_of(from), std::max({1, summed, shape_of(x.live()).rank()}));
  const Shape shape = padded({}, summed) + from.from(summed);
  const Mask live = any_step(any_over(x.live(), from, shape), x.frame(), frame);
  return emit(SumRows{}, {shape, x.dtype()},
              {.operands = {fill_rows(x, axes)},
               .live = live,
               .row_axes = axes,
               .frame = frame,
               .exact_rows = live_rows(x, axes),
               .inner_frame = x.frame()});
}

/// Sums the axes from `axis` up to `end`, which it keeps with size 1. Where the mask varies along them or after them,
/// it reads just the rows that are stored.
inline Value sum_adjacent(Value x, int axis, int end) {
  const Shape from = x.shape();
  const Type type{padded(from.before(axis), end) + from.from(end), x.dtype()};
  const Mask live = any_over(x.live(), from, type.shape);
  const int masked = shape_of(x.live()).rank();
  const bool has_rows_to_skip = masked > axis && end < from.rank() && from.size() > 0;
  if (!has_rows_to_skip)
    return emit(SumAxis{}, type, {.operands = {zero_fill(x, live)}, .live = live, .row_axes = axis});

  const int row_axes = std::clamp(masked, end, from.rank() - 1);
  const Mask rows = masked > row_axes ? any_over(live, type.shape, type.shape.before(row_axes)) : live;
  const Operands stored{looked_up(zero_fill(by_rows(x, row_axes), rows))};
  const Value sums = row_axes == end
                         ? emit(SumStoredRows{}, type, {.operands = stored, .live = rows, .row_axes = axis})
                         : emit(SumAcrossRows{end}, type, {.operands = stored, .live = rows, .row_axes = row_axes});
  return with_mask(sums, live);
}

/// Undoes broadcasting to `x` from `shape`, and from outside the loops within `frame`. A sum over none is dead.
inline Value sum_to(Value x, const Shape& shape, Id frame = kNoId) {
  const Shape target = padded({}, x.rank() - shape.rank()) + shape;
  if (frame == kNoId || graph().encloses(x.frame(), frame)) frame = x.frame();
  int leading = 0;
  while (leading < row_axes_of(target) && target[leading] == 1) ++leading;
  const bool mixes_rows = x.shape().before(leading).size() != 1;
  if (mixes_rows) x = sum_leading(x, leading, frame);
  for (int end = x.rank(); end > 0; --end) {
    int axis = end;
    while (axis > 0 && x.shape()[axis - 1] != target[axis - 1]) --axis;
    if (axis == end) continue;
    // Axes along which the mask varies are summed apart from those within the live rows.
    const int masked = shape_of(x.live()).rank();
    if (masked > axis && masked < end && x.shape().before(end).from(masked).size() != 1) axis = masked;
    x = sum_adjacent(x, axis, end);
  }
  if (!graph().encloses(x.frame(), frame)) x = sum_leading(x, 0, frame);
  return reshape(x, shape);
}

}  // namespace skipgrad::detail
