#pragma once

// How the kernels of convolution and pooling find each row's taps among the stored rows of their source.

#include "skipgrad/detail/cpu/kernels/conv/windows.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/window/taps.hpp"

namespace skipgrad::detail {

/// The rows that are done at a time. In reverse under a stride there are more, so that each phase has enough of them.
inline Index block_rows(const Tapping& op) {
  constexpr Index kTaps = 600;  // of a phase in a block
  constexpr Index kMostPhases = 16;
  const Windows& windows = op.sliding.windows;
  const Index phases = op.reverse ? std::min(kMostPhases, windows.down.stride * windows.across.stride) : 1;
  return std::clamp<Index>(round_up(kTaps * phases / op.taps(), 6), 24, 192);
}

/// The scratch of a TapFinder.
inline Index finder_bytes(const Tapping& op) {
  const Index numbers = op.sources() + block_rows(op) * (2 * op.taps() + 3);
  return round_up(numbers * Index{sizeof(Index)} + op.sources() + op.sliding.windows.positions(), kAlignment);
}

/// Lists the taps of a call's rows, a block at a time.
template <class T>
class TapFinder {
 public:
  /// `own_row` and `seen_row` work only if it `notes_places`.
  TapFinder(const Tapping& op, const Call& call, int seat, bool notes_places = false)
      : op_(op),
        call_(call),
        notes_places_(notes_places),
        stride_(std::min(block_rows(op), round_up(even_rows(call.rows, block_rows(op)), 6))),
        rows_(call.scratch<const T*>(seat)),
        found_(rows_ + op.sources()),
        sources_(reinterpret_cast<Index*>(found_ + block_rows(op) * op.taps())),
        places_(reinterpret_cast<Place*>(sources_ + block_rows(op) * op.taps())),
        flags_(reinterpret_cast<bool*>(places_ + block_rows(op))),
        windows_(op.sliding.windows) {}

  /// Calls `f(the first of the call's rows in the block, taps)`.
  SKIPGRAD_NOINLINE void for_each_block(Callback<void(Index, Taps<T>)> f) {
    const Index channels = (*call_.in_row(Tapping::kSource).shape)[-1];
    const Index targets = op_.targets();
    const Index line_length = op_.reverse ? windows_.across.size : windows_.columns;
    Index listed = 0;
    call_.for_each_run_shared([&](Index i, Index step, Index row, Index count) {
      for (const Index end = i + count; i < end;) {
        if (step != step_ || row < image_ * targets || row >= (image_ + 1) * targets) enter(step, row / targets);
        if (listed == 0) std::fill_n(found_, op_.taps() * stride_, nullptr);
        const Index line = (row - image_ * targets) / line_length;
        const Index column = row - image_ * targets - line * line_length;
        const Index run = std::min({end - i, line_length - column, stride_ - listed});
        list_places(listed, row, line, {column, column + run});
        list_taps(listed, line, {column, column + run});
        listed += run;
        i += run;
        row += run;
        if (listed < stride_ && i < call_.rows) continue;
        f(i - listed, {found_, stride_, listed, op_.taps(), {0, channels}});
        listed = 0;
      }
    });
  }

  /// For a row of the block, the same row of another operand; and the row that a live tap sees, of one like the source.
  const std::byte* own_row(int input, Index row) const { return find(input, places_[row].step, places_[row].row); }
  const std::byte* seen_row(int input, Index row, Index tap) const {
    return find(input, places_[row].step,
                places_[row].row / op_.targets() * op_.sources() + sources_[tap * stride_ + row]);
  }

  /// In reverse under a stride, a row of the block has only the taps of its own phase.
  Index phase_of_row(Index row) const { return places_[row].phase; }
  Index phase_of_tap(Index tap) const {
    const WindowAxis& across = windows_.across;
    return windows_.down.phase_of_tap(tap / across.kernel) * across.stride + across.phase_of_tap(tap % across.kernel);
  }

 private:
  struct Place {
    Index step;
    Index row;
    Index phase;
  };

  /// The size of the fewest equal blocks, of at most `most`, that cover `rows`.
  static Index even_rows(Index rows, Index most) { return rows <= most ? rows : ceil_div(rows, ceil_div(rows, most)); }

  /// Notes where some adjacent rows of one line are, as the block's rows from `first` on.
  void list_places(Index first, Index row, Index line, Range own) {
    for (Index i = 0; notes_places_ && i < own.size(); ++i) places_[first + i] = {step_, row + i, 0};
    const WindowAxis& across = windows_.across;
    if (!op_.reverse || windows_.down.stride * across.stride == 1) return;
    const Index of_line = windows_.down.phase_of_position(line) * across.stride;
    for (Index i = 0, phase = across.phase_of_position(own.begin); i < own.size(); ++i) {
      places_[first + i].phase = of_line + phase;
      if (++phase == across.stride) phase = 0;
    }
  }

  /// Lists the taps of the same rows. Along a line, each tap sees evenly spaced rows of the source.
  void list_taps(Index first, Index line, Range own) {
    if (own.size() == 1 && !op_.reverse) return list_taps_of_window(first, line, own.begin);
    const WindowAxis& across = windows_.across;
    const bool reverse = op_.reverse;
    const Index own_step = reverse ? across.stride : 1;
    const Index source_step = reverse ? 1 : across.stride;
    for (Index j = 0; j < across.kernel; ++j) {
      const Range windows = reverse ? across.windows_seeing(own, j, {0, windows_.columns})
                                    : across.windows_seeing({0, across.size}, j, own);
      const Index count = windows.size();
      const Index position = across.start_of(windows.begin) + j * across.dilation;
      for (Index i = 0; i < windows_.down.kernel && count > 0; ++i) {
        const Index seen_line = windows_.down.partner(line, i, reverse, windows_.lines);
        if (seen_line < 0) continue;
        const Index at = (i * across.kernel + j) * stride_ + first + (reverse ? position : windows.begin) - own.begin;
        const Index source =
            reverse ? seen_line * windows_.columns + windows.begin : seen_line * across.size + position;
        if (across.stride == 1) {
          copy_bytes(found_ + at, rows_ + source, count * Index{sizeof(T*)});
        } else {
          for (Index k = 0; k < count; ++k) found_[at + k * own_step] = rows_[source + k * source_step];
        }
        for (Index k = 0; notes_places_ && k < count; ++k) sources_[at + k * own_step] = source + k * source_step;
      }
    }
  }

  /// A stream has one window in each call, which would not repay the search for each tap's run.
  void list_taps_of_window(Index row, Index line, Index column) {
    const WindowAxis& across = windows_.across;
    for (Index i = 0; i < windows_.down.kernel; ++i) {
      const Index seen_line = windows_.down.partner(line, i, false, windows_.lines);
      for (Index j = 0; j < across.kernel && seen_line >= 0; ++j) {
        const Index position = across.partner(column, j, false, windows_.columns);
        if (position < 0) continue;
        const Index at = (i * across.kernel + j) * stride_ + row;
        sources_[at] = seen_line * across.size + position;
        found_[at] = rows_[sources_[at]];
      }
    }
  }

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
    step_ = step;
    image_ = image;
    const Index count = op_.sources();
    const bool* live = read_flags(Tapping::kSourceFlags, count, flags_);
    const Lookup& source = call_.lookups[Tapping::kSource];
    const Index channels = (*call_.in_row(Tapping::kSource).shape)[-1];
    const T** const rows = rows_;
    if (source.packed->layout) {
      Packed::Cursor stored(*source.packed, source.own_step(step), image * count, channels * Index{sizeof(T)});
      for (Index i = 0; i < count; ++i) rows[i] = reinterpret_cast<const T*>(stored.next());
    } else {
      const T* const first = reinterpret_cast<const T*>(source.find(step, 0)) + image * count * channels;
      for (Index i = 0; i < count; ++i) rows[i] = first + i * channels;
    }
    for (Index i = 0; live && i < count; ++i) rows[i] = live[i] ? rows[i] : nullptr;
    windows_ = op_.sliding.windows.of_image(read_flags(Tapping::kStarts, windows_.positions(), flags_ + count), 0);
  }

  const Tapping& op_;
  const Call& call_;
  bool notes_places_;
  Index stride_;     // the rows of a full block
  const T** rows_;   // of the source, in the current image
  const T** found_;  // [taps, block]
  Index* sources_;   // [taps, block]: their numbers in their images
  Place* places_;    // [block]
  bool* flags_;
  Windows windows_;
  Index step_ = -1;
  Index image_ = 0;
};

}  // namespace skipgrad::detail
