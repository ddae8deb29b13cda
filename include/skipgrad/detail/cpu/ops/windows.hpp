#pragma once

// The kernels of pooling and of the masks of windows, and how any kernel finds a window's taps.

#include <span>

#include "skipgrad/detail/cpu/kernels/conv/windows.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/window/pool.hpp"

namespace skipgrad::detail {

struct WindowMaskKernel : WindowMask {
  Execution execution(Value /*result*/) const { return {.scratch = windows.taps() * Index{sizeof(Index)}}; }

  void run(const Call& call) const {
    zero_bytes(call.outputs[0], call.rows * call.out_row().size);
    for (Index image = 0; image < call.rows; ++image) {
      const bool* live = call.in<bool>(0) + image * call.in_row(0).size;
      bool* out = call.out<bool>() + image * call.out_row().size;
      if (picks == Picks::produced) {
        produce(live, out);
      } else {
        pick(live, call.in<bool>(1) + image * call.in_row(1).size, out, call.scratch<Index>());
      }
    }
  }

  static void fill(bool* out, Index width, Range lines, Range columns) {
    for (Index line = lines.begin; line < lines.end && columns.size() > 0; ++line)
      std::fill_n(out + line * width + columns.begin, columns.size(), true);
  }

  void produce(const bool* live, bool* out) const {
    const auto [lines, columns] = Windows{{windows.lines}, {windows.columns}, 1}.box_around(live);
    const auto grown = [](const WindowAxis& axis, Index count, Range own) {
      return own.size() == 0 ? own : Range{own.begin * axis.stride, axis.size - (count - own.end) * axis.stride};
    };
    fill(out, windows.across.size, grown(windows.down, windows.lines, lines),
         grown(windows.across, windows.columns, columns));
  }

  void pick(const bool* live, const bool* flags, bool* out, Index* taps) const {
    const Windows w = windows.of_image(live, 0);
    const auto [lines, columns] = w.box_around(live);
    const Range own_lines = w.down.windows_of(lines);
    const Range own_columns = w.across.windows_of(columns);
    if (picks == Picks::in_sequence) return fill(out, w.columns, own_lines, own_columns);
    bool whole = picks == Picks::reached && own_lines.size() * own_columns.size() > 0;
    for (Index line = own_lines.begin; line < own_lines.end && whole; ++line)
      whole = std::memchr(flags + line * w.columns + own_columns.begin, 0, own_columns.size()) == nullptr;
    if (whole) return fill(out, w.across.size, lines, columns);
    for (Index line = own_lines.begin; line < own_lines.end; ++line) {
      for (Index window = line * w.columns + own_columns.begin; window < line * w.columns + own_columns.end; ++window) {
        w.find_taps(window, false, taps);
        for (const Index at : std::span(taps, w.taps())) {
          for (Index c = 0, own = window * w.channels; c < w.channels && at >= 0; ++c) {
            if (picks == Picks::reached) {
              out[at * w.channels + c] |= flags[own + c];
            } else {
              out[own + c] |= flags[at * w.channels + c];
            }
          }
        }
      }
    }
  }
};
WindowMaskKernel kernel_for(const WindowMask&);

/// The rows that are done at a time.
inline Index block_rows(const Tapping& op) { return std::clamp<Index>(round_up(600 / op.taps(), 6), 24, 192); }

/// The scratch of a TapFinder.
inline Index finder_bytes(const Tapping& op) {
  const Index numbers = op.sources() + block_rows(op) * (2 * op.taps() + 2);
  return round_up(numbers * Index{sizeof(Index)} + op.sources() + op.sliding.windows.positions(), kAlignment);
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
        sources_(reinterpret_cast<Index*>(found_ + block_rows(op) * op.taps())),
        places_(reinterpret_cast<Place*>(sources_ + block_rows(op) * op.taps())),
        flags_(reinterpret_cast<bool*>(places_ + block_rows(op))),
        windows_(op.sliding.windows) {}

  /// Calls `f(the first of the call's rows in the block, taps)`.
  SKIPGRAD_NOINLINE void for_each_block(Callback<void(Index, Taps<T>)> f) {
    const Index channels = (*call_.in_row(Tapping::kSource).shape)[-1];
    const Index most = std::min(
        block_rows(op_), round_up(ceil_div(call_.rows, std::max<Index>(1, ceil_div(call_.rows, block_rows(op_)))), 6));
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
      if (++count < most && i + 1 < call_.rows) return;
      f(i + 1 - count, {found_, count, taps, {0, channels}});
      count = 0;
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
    step_ = step;
    image_ = image;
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
  Index* sources_;   // [block, taps]: their numbers in their images
  Place* places_;    // [block]
  bool* flags_;
  Windows windows_;
  Index step_ = -1;
  Index image_ = 0;
};

struct SumTapsKernel : SumTaps {
  Cost cost(Value result) const {
    return {.flops = taps() * row_size(result), .effort = 4 * taps() * row_size(result)};
  }
  Execution execution(Value /*result*/) const {
    return {.scratch = finder_bytes(*this) + block_rows(*this) * taps() * Index{sizeof(void*)}};
  }

  template <class T>
  void run(const Call& call) const {
    TapFinder<T> finder(*this, call);
    auto* winners = reinterpret_cast<const T**>(call.scratch<std::byte>() + finder_bytes(*this));
    finder.for_each_block([&](Index first, Taps<T> block) {
      T* out = call.out<T>() + first * call.out_row().size;
      if (call.in_row(kOwn).shape->rank() == 0) return kernel::weigh_taps<T>(block, nullptr, nullptr, out);
      for (Index row = 0, i = 0; row < block.rows; ++row) {
        for (Index tap = 0; tap < block.count; ++tap, ++i) {
          if (block.of_rows[i])
            winners[i] =
                reinterpret_cast<const T*>(reverse ? finder.seen_row(kOwn, row, tap) : finder.own_row(kOwn, row));
        }
      }
      kernel::sum_winning_taps<T>(block, winners, out);
    });
  }
};
SumTapsKernel kernel_for(const SumTaps&);

struct LargestTapKernel : LargestTap {
  static Cost cost(Value result) { return SumTapsKernel{{result.as<Tapping>()}}.cost(result); }
  Execution execution(Value /*result*/) const { return {.scratch = finder_bytes(*this)}; }

  template <class T>
  void run(const Call& call) const {
    TapFinder<T>(*this, call).for_each_block([&](Index first, Taps<T> block) {
      const Index at = first * call.out_row().size;
      kernel::largest_taps<T>(block, call.out<T>() + at, call.outputs[1] ? call.out<T>(1) + at : nullptr);
    });
  }
};
LargestTapKernel kernel_for(const LargestTap&);

}  // namespace skipgrad::detail
