#pragma once

// Sliding windows over one image of [height, width, channels]. A sequence is an image of height 1.

#include "skipgrad/kernels/sums.hpp"

namespace skipgrad::detail {

struct WindowAxis {
  Index size = 1;
  Index kernel = 1;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;

  Index span() const { return dilation * (kernel - 1) + 1; }
  Index outputs() const { return (size + 2 * padding - span()) / stride + 1; }
};

struct Windows {
  WindowAxis down;
  WindowAxis across;
  Index channels;

  Index image_size() const { return down.size * across.size * channels; }
  Index count() const { return down.outputs() * across.outputs(); }
  Index taps() const { return down.kernel * across.kernel; }
  Index patch_size() const { return taps() * channels; }

  /// Calls `f(window, tap, offset in the image)` for `windows` windows from `first` on, numbering them from 0.
  /// The offset is -1 in the padding.
  template <class F>
  [[gnu::flatten]] void for_each_tap(Index first, Index windows, const F& f) const {
    const Index per_line = across.outputs();
    for (Index window = 0, line = first / per_line, column = first % per_line; window < windows; ++window) {
      Index tap = 0;
      for (Index i = 0, y = line * down.stride - down.padding; i < down.kernel; ++i, y += down.dilation) {
        for (Index j = 0, x = column * across.stride - across.padding; j < across.kernel; ++j, x += across.dilation) {
          f(window, tap++,
            y >= 0 && y < down.size && x >= 0 && x < across.size ? (y * across.size + x) * channels : -1);
        }
      }
      if (++column == per_line) column = 0, ++line;
    }
  }
};

/// patches: [windows, taps, channels].
template <class T>
[[gnu::noinline]] void unfold(const Windows w, const T* image, Index first, Index windows, T* patches) {
  w.for_each_tap(first, windows, [&](Index, Index, Index at) {
    for_lanes<T>(w.channels,
                 [&](Lanes<T> lanes) { lanes.store(patches, at < 0 ? Vec<T>(T{0}) : lanes.load(image + at)); });
    patches += w.channels;
  });
}

/// Adds patches back to where `unfold` took them from.
template <class T>
[[gnu::noinline]] void fold(const Windows w, const T* patches, Index first, Index windows, T* image) {
  w.for_each_tap(first, windows, [&](Index, Index, Index at) {
    if (at >= 0) add_to(image + at, patches, w.channels);
    patches += w.channels;
  });
}

}  // namespace skipgrad::detail
