#pragma once

// Convolution and pooling compute live and demanded rows alone, and find what each sees in the rows that are stored.

#include "skipgrad/detail/cpu/kernels/conv/windows.hpp"
#include "skipgrad/detail/primitives/padding/alignment.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"
#include "skipgrad/detail/primitives/window/windows.hpp"

namespace skipgrad::detail {

/// The base of their kinds. A row is a window, which sees positions; or in `reverse` a position, which sees windows.
struct Tapping {
  enum Input { kOwn, kSource, kSourceFlags, kStarts, kFirstOther };

  Sliding sliding;
  bool reverse;

  std::string describe() const { return describe_windows(sliding.windows) + (reverse ? ", transposed" : ""); }

  Index taps() const { return sliding.windows.taps(); }
  Index sources() const { return reverse ? sliding.windows.count() : sliding.windows.positions(); }
  Index targets() const { return reverse ? sliding.windows.positions() : sliding.windows.count(); }
  Shape result_shape(Index channels) const {
    return reverse ? sliding.input.with(-1, channels) : sliding.result_shape(channels);
  }

  /// The rows that are done at a time.
  Index block() const { return std::clamp<Index>(round_up(600 / taps(), 6), 24, 192); }

  /// The scratch of a TapFinder.
  Index finder_bytes() const {
    return round_up(
        (sources() + block() * (2 * taps() + 2)) * Index{sizeof(Index)} + sources() + sliding.windows.positions(),
        kAlignment);
  }

  /// The first operands.
  SKIPGRAD_COLD Operands operands(Operand own, Value source) const {
    const Value rows = by_positions(source);
    const auto flags = [](Mask live, const Shape& shape) { return looked_up(spread(live, shape.without(-1))); };
    return {own, looked_up(rows),
            sliding.is_ragged(rows.live()) ? flags(rows.live(), rows.shape()) : unread(value_of(kAll)),
            sliding.may_shift() ? flags(sliding.positions, sliding.input) : unread(value_of(kAll))};
  }

  /// The rows of the source that some of the result see.
  SKIPGRAD_COLD Mask seen_by(Mask entries, const Shape& shape) const {
    const Mask rows = any_over(entries, shape, shape.without(-1));
    return reverse ? sliding.windows_seeing(rows) : sliding.reached_by(rows);
  }

  SKIPGRAD_COLD std::optional<Mask> needs(Value result, int input, Mask demand) const {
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
SKIPGRAD_FUNC Value checked_windows(const char* op, Value result, Value source, const Tapping& tapping) {
  const Sliding& sliding = tapping.sliding;
  for (int axis = sliding.row_axes; axis < source.rank() - 1; ++axis) {
    const WindowAxis& along = axis == source.rank() - 2 ? sliding.windows.across : sliding.windows.down;
    require_no_enclosed_padding(op, source, along_axis(axis));
    result = tapping.reverse ? spread_out(op, result, source, axis, along.stride)
                             : with_stride(result, source, axis, along.stride);
  }
  return result;
}

/// Lists the taps of a call's rows, a block at a time.
template <class T>
class TapFinder {
 public:
  TapFinder(const Tapping& op, const Call& call, int worker = 0)
      : op_(op),
        call_(call),
        rows_(call.scratch<const T*>(worker)),
        found_(rows_ + op.sources()),
        sources_(reinterpret_cast<Index*>(found_ + op.block() * op.taps())),
        places_(reinterpret_cast<Place*>(sources_ + op.block() * op.taps())),
        flags_(reinterpret_cast<bool*>(places_ + op.block())),
        windows_(op.sliding.windows) {}

  /// Calls `f(the first of the call's rows in the block, taps)`.
  SKIPGRAD_NOINLINE void for_each_block(Callback<void(Index, Taps<T>)> f) {
    const Index channels = (*call_.in_row(Tapping::kSource).shape)[-1];
    const Index most =
        std::min(op_.block(), round_up(ceil_div(call_.rows, std::max<Index>(1, ceil_div(call_.rows, op_.block()))), 6));
    const Index targets = op_.targets();
    const Index taps = op_.taps();
    Index count = 0;
    call_.for_each_row([&](Index i, Index step, Index row) {
      if (step != step_ || row < image_ * targets || row >= (image_ + 1) * targets) enter(step, row / targets);
      places_[count] = {step, row};
      Index* sources = sources_ + count * taps;
      windows_.find_taps(row - image_ * targets, op_.reverse, sources);
      const T** found = found_ + count * taps;
      const T* const* const rows = rows_;
      for (Index tap = 0; tap < taps; ++tap) found[tap] = sources[tap] < 0 ? nullptr : rows[sources[tap]];
      if (++count == most || i + 1 == call_.rows) f(i + 1 - count, {found_, count, taps, {0, channels}}), count = 0;
    });
  }

  /// For a row of the block, the same row of another operand; and the row that a live tap sees, of one like the source.
  const std::byte* own_row(int input, Index row) const { return find(input, places_[row].step, places_[row].row); }
  const std::byte* seen_row(int input, Index row, Index tap) const {
    return find(input, places_[row].step,
                places_[row].row / op_.targets() * op_.sources() + sources_[row * op_.taps() + tap]);
  }

 private:
  struct Place {
    Index step;
    Index row;
  };

  const std::byte* find(int input, Index step, Index row) const {
    const RowType& type = call_.in_row(input);
    return call_.lookups[input].find(step, row * (*type.shape)[-1] * bytes_of(type.dtype));
  }

  /// Null if the operand is not read.
  const bool* read_flags(Tapping::Input input, Index count, bool* to) const {
    if (call_.in_row(input).shape->rank() == 0) return nullptr;
    call_.lookups[input].read(step_, image_ * count, count, reinterpret_cast<std::byte*>(to));
    return to;
  }

  SKIPGRAD_NOINLINE void enter(Index step, Index image) {
    step_ = step, image_ = image;
    const Index count = op_.sources();
    const bool* live = read_flags(Tapping::kSourceFlags, count, flags_);
    const Lookup& source = call_.lookups[Tapping::kSource];
    Packed::Cursor rows(*source.packed, source.own_step(step), image * count,
                        (*call_.in_row(Tapping::kSource).shape)[-1] * Index{sizeof(T)});
    for (Index i = 0; i < count; ++i) {
      const auto* row = reinterpret_cast<const T*>(rows.next());
      rows_[i] = !live || live[i] ? row : nullptr;
    }
    windows_ = op_.sliding.windows.of_image(read_flags(Tapping::kStarts, windows_.positions(), flags_ + count), 0);
  }

  const Tapping& op_;
  const Call& call_;
  const T** rows_;   // of the source, in the current image
  const T** found_;  // [block, taps]
  Index* sources_;   // the same by their numbers in their images
  Place* places_;    // [block]
  bool* flags_;
  Windows windows_;
  Index step_ = -1;
  Index image_ = 0;
};

}  // namespace skipgrad::detail
