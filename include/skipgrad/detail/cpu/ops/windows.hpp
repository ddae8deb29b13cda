#pragma once

// The kernels of pooling and of the masks of windows.

#include <span>

#include "skipgrad/detail/cpu/ops/tap_finder.hpp"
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
        w.find_taps(window, taps);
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

struct SumTapsKernel : SumTaps {
  Cost cost(Value result) const {
    return {.flops = taps() * row_size(result), .effort = 4 * taps() * row_size(result)};
  }
  Execution execution(Value /*result*/) const {
    return {.scratch = finder_bytes(*this) + block_rows(*this) * taps() * Index{sizeof(void*)}};
  }

  template <class T>
  void run(const Call& call) const {
    const bool has_winners = call.in_row(kOwn).shape->rank() > 0;
    TapFinder<T> finder(*this, call, call.threads.seat, has_winners);
    auto* winners = reinterpret_cast<const T**>(call.scratch<std::byte>() + finder_bytes(*this));
    finder.for_each_block([&](Index first, Taps<T> block) {
      T* out = call.out<T>() + first * call.out_row().size;
      if (!has_winners) return kernel::weigh_taps<T>(block, nullptr, nullptr, out);
      for (Index row = 0; row < block.rows; ++row) {
        for (Index tap = 0; tap < block.count; ++tap) {
          if (block.at(row, tap))
            winners[block.index_of(row, tap)] =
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
    TapFinder<T>(*this, call, call.threads.seat).for_each_block([&](Index first, Taps<T> block) {
      const Index at = first * call.out_row().size;
      kernel::largest_taps<T>(block, call.out<T>() + at, call.outputs[1] ? call.out<T>(1) + at : nullptr);
    });
  }
};
LargestTapKernel kernel_for(const LargestTap&);

}  // namespace skipgrad::detail
