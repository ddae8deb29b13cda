#pragma once

// Convolution and pooling compute live and demanded rows alone, and find what each sees in the rows that are stored.

#include "skipgrad/detail/primitives/movement/where.hpp"
#include "skipgrad/detail/primitives/padding/alignment.hpp"
#include "skipgrad/detail/primitives/window/windows.hpp"

namespace skipgrad::detail {

/// The base of their kinds. A row is a window, which sees positions; or in `reverse` a position, which sees windows.
struct Tapping {
  enum Input { kOwn, kSource, kSourceFlags, kStarts, kFirstOther };

  Sliding sliding;
  bool reverse;
  SKIPGRAD_ATTRIBUTES(sliding, reverse)

  Index taps() const { return sliding.windows.taps(); }
  Index sources() const { return reverse ? sliding.windows.count() : sliding.windows.positions(); }
  Index targets() const { return reverse ? sliding.windows.positions() : sliding.windows.count(); }
  Shape result_shape(Index channels) const {
    return reverse ? sliding.input.with(-1, channels) : sliding.result_shape(channels);
  }

  /// The first operands.
  Operands operands(Operand own, Value source) const {
    const Value rows = by_positions(source);
    const auto flags = [](Mask live, const Shape& shape) { return looked_up(spread(live, shape.without(-1))); };
    return {own, looked_up(rows),
            sliding.is_ragged(rows.live()) ? flags(rows.live(), rows.shape()) : unread(value_of(kAll)),
            sliding.may_shift() ? flags(sliding.positions, sliding.input) : unread(value_of(kAll))};
  }

  /// The rows of the source that some of the result see.
  Mask seen_by(Mask entries, const Shape& shape) const {
    const Mask rows = any_over(entries, shape, shape.without(-1));
    return reverse ? sliding.windows_seeing(rows) : sliding.reached_by(rows);
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const {
    const Node& node = result.node();
    if (node.read(input) != Read::lookup || (node.is_fold() && input != kSource)) return std::nullopt;
    if (node.is_fold()) return any_over(demand, result.shape(), {}) & seen_by(node.exact_rows, result.input(0).shape());
    return input == kSource ? seen_by(demand, result.shape())
                            : any_over(demand, result.shape(), result.shape().before(sliding.row_axes));
  }

  int source_axis(Value result, int input, int axis) const {
    return input == kSource && !result.node().is_fold() && axis < result.rank() - 1 ? axis : -1;
  }
  bool mixes(Value /*result*/, int /*input*/, int axis) const {
    return axis >= sliding.row_axes && (taps() > 1 || !sliding.keeps_size());
  }
};

/// Checks what padding may do to the windows that `result` was made of, and notes their strides.
inline Value checked_windows(const char* op, Value result, Value source, const Tapping& tapping) {
  const Sliding& sliding = tapping.sliding;
  for (int axis = sliding.row_axes; axis < source.rank() - 1; ++axis) {
    const WindowAxis& along = axis == source.rank() - 2 ? sliding.windows.across : sliding.windows.down;
    require_no_enclosed_padding(op, source, along_axis(axis));
    result = tapping.reverse ? spread_out(op, result, source, axis, along.stride)
                             : with_stride(result, source, axis, along.stride);
  }
  return result;
}

}  // namespace skipgrad::detail
