#pragma once

// Sliding windows over one image of [height, width, channels]. A sequence is an image of height 1.

#include <array>

#include "skipgrad/detail/ir/attributes.hpp"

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
  SKIPGRAD_ATTRIBUTES(size, kernel, stride, before, after, dilation, shift)

  Index span() const { return dilation * (kernel - 1) + 1; }
  Index outputs() const { return outputs_for(size); }
  Index outputs_for(Index length) const {
    return length == 0 || before + length + after < span() ? 0 : (before + length + after - span()) / stride + 1;
  }
  Index start_of(Index window) const { return window * stride - before + shift; }

  /// The position that a tap of a window sees; or in `reverse` the window, of `count`, whose tap sees a position; or
  /// -1.
  [[gnu::always_inline]] Index partner(Index own, Index tap, bool reverse, Index count) const {
    const Index at = reverse ? own + before - shift - tap * dilation : start_of(own) + tap * dilation;
    if (!reverse || stride == 1) return at >= 0 && at < (reverse ? count : size) ? at : -1;
    return at >= 0 && at % stride == 0 && at / stride < count ? at / stride : -1;
  }

  /// Those of some `windows` whose tap sees one of some `positions`.
  [[gnu::always_inline]] Range windows_seeing(Range positions, Index tap, Range windows) const {
    return {first_seeing(positions.begin, tap, windows), first_seeing(positions.end, tap, windows)};
  }

  /// The first of some `windows` whose tap sees a position or a later one, or else their end.
  [[gnu::always_inline]] Index first_seeing(Index position, Index tap, Range windows) const {
    const Index distance = std::max<Index>(0, position - start_of(0) - tap * dilation);
    return std::clamp(stride == 1 ? distance : ceil_div(distance, stride), windows.begin, windows.end);
  }

  /// Under a stride, a position is seen only by the taps that have its phase.
  Index phase_of_position(Index position) const { return (position + before + stride - shift) % stride; }
  Index phase_of_tap(Index tap) const { return tap * dilation % stride; }

  bool keeps_size() const { return stride == 1 && before + after == span() - 1; }

  /// The windows of the sequence at these positions.
  Range windows_of(Range live) const { return {live.begin / stride, live.begin / stride + outputs_for(live.size())}; }
};

struct Windows {
  WindowAxis down;
  WindowAxis across;
  Index channels;
  Index lines = down.outputs();  // of windows
  Index columns = across.outputs();
  SKIPGRAD_ATTRIBUTES(down, across, channels, lines, columns)

  Index positions() const { return down.size * across.size; }
  Index image_size() const { return positions() * channels; }
  Index count() const { return lines * columns; }
  Index taps() const { return down.kernel * across.kernel; }

  /// The lines and the columns from the first live position to the last. live: [height, width].
  std::array<Range, 2> box_around(const bool* live) const {
    std::array<Range, 2> box{{{down.size, 0}, {across.size, 0}}};
    for (Index y = 0; y < down.size; ++y, live += across.size) {
      Range own{std::find(live, live + across.size, true) - live, across.size};
      if (own.size() == 0) continue;
      while (!live[own.end - 1]) --own.end;
      box = {{{std::min(box[0].begin, y), y + 1}, {std::min(box[1].begin, own.begin), std::max(box[1].end, own.end)}}};
    }
    return box[0].size() > 0 ? box : std::array<Range, 2>{};
  }

  /// The windows of one of several images, started at its first live position. live: [images, height, width], or null.
  Windows of_image(const bool* live, Index image) const {
    Windows shifted = *this;
    if (!live) return shifted;
    const auto box = box_around(live + image * positions());
    shifted.down.shift = box[0].begin % down.stride;
    shifted.across.shift = box[1].begin % across.stride;
    return shifted;
  }

  /// For each tap, the position that a window sees, or -1.
  void find_taps(Index window, Index* found) const {
    const Index line = lines == 1 ? 0 : window / columns;
    for (Index i = 0; i < down.kernel; ++i) {
      const Index y = down.partner(line, i, false, lines);
      for (Index j = 0; j < across.kernel; ++j) {
        const Index x = across.partner(window - line * columns, j, false, columns);
        *found++ = x < 0 || y < 0 ? -1 : y * across.size + x;
      }
    }
  }
};

}  // namespace skipgrad::detail
