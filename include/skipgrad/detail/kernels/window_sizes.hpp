#pragma once

// Sliding windows over one image of [height, width, channels]. A sequence is an image of height 1.

#include <array>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

/// What a user sets, each as {height, width}.
struct WindowSizes {
  using Pair = std::array<Index, 2>;
  Pair kernel;
  Pair stride;
  Pair padding;
  Pair dilation{1, 1};
  bool causal = false;
};

struct WindowAxis {
  Index size = 1;
  Index kernel = 1;
  Index stride = 1;
  Index before = 0;  // of padding
  Index after = 0;
  Index dilation = 1;
  Index shift = 0;  // of every window, so that one starts with the sequence

  Index span() const { return dilation * (kernel - 1) + 1; }
  Index outputs() const { return outputs_for(size); }
  Index outputs_for(Index length) const {
    return length == 0 || before + length + after < span() ? 0 : (before + length + after - span()) / stride + 1;
  }
  Index start_of(Index window) const { return window * stride - before + shift; }

  /// The windows of the sequence at these positions.
  Range windows_of(Range live) const { return {live.begin / stride, live.begin / stride + outputs_for(live.size())}; }
};

struct Windows {
  WindowAxis down;
  WindowAxis across;
  Index channels;

  Index positions() const { return down.size * across.size; }
  Index image_size() const { return positions() * channels; }
  Index count() const { return down.outputs() * across.outputs(); }
  Index taps() const { return down.kernel * across.kernel; }
  Index patch_size() const { return taps() * channels; }

  /// The lines and the columns from the first live position to the last. live: [height, width].
  SKIPGRAD_NOINLINE std::array<Range, 2> box_around(const bool* live) const {
    Range lines{down.size, 0};
    Range columns{across.size, 0};
    for (Index y = 0; y < down.size; ++y) {
      for (Index x = 0; x < across.size; ++x) {
        if (!*live++) continue;
        lines = {std::min(lines.begin, y), y + 1};
        columns = {std::min(columns.begin, x), std::max(columns.end, x + 1)};
      }
    }
    return lines.size() > 0 ? std::array{lines, columns} : std::array<Range, 2>{};
  }

  /// The windows of one of several images, started at its first live position. live: [images, height, width], or null.
  Windows of_image(const bool* live, Index image) const {
    Windows shifted = *this;
    if (!live) return shifted;
    const auto [lines, columns] = box_around(live + image * positions());
    shifted.down.shift = lines.begin % down.stride;
    shifted.across.shift = columns.begin % across.stride;
    return shifted;
  }

  /// Calls `f(window, tap, offset in the image)` for `windows` windows from `first` on, numbering them from 0.
  /// The offset is -1 in the padding.
  template <class F>
  [[gnu::flatten]] void for_each_tap(Index first, Index windows, const F& f) const {
    const Index per_line = across.outputs();
    for (Index window = 0, line = first / per_line, column = first % per_line; window < windows; ++window) {
      Index tap = 0;
      for (Index i = 0, y = down.start_of(line); i < down.kernel; ++i, y += down.dilation) {
        for (Index j = 0, x = across.start_of(column); j < across.kernel; ++j, x += across.dilation) {
          f(window, tap++,
            y >= 0 && y < down.size && x >= 0 && x < across.size ? (y * across.size + x) * channels : -1);
        }
      }
      if (++column == per_line) column = 0, ++line;
    }
  }
};

}  // namespace skipgrad::detail
