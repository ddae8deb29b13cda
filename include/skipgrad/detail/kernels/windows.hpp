#pragma once

#include "skipgrad/detail/kernels/sums.hpp"
#include "skipgrad/detail/kernels/window_sizes.hpp"

namespace skipgrad::detail {

namespace SKIPGRAD_SET {

/// patches: [windows, taps, channels].
template <class T>
void unfold(const Windows w, const T* image, Index first, Index windows, T* patches) {
  w.for_each_tap(first, windows, [&](Index, Index, Index at) {
    for_lanes<T>(w.channels,
                 [&](Lanes<T> lanes) { lanes.store(patches, at < 0 ? Vec<T>(T{0}) : lanes.load(image + at)); });
    patches += w.channels;
  });
}

/// Adds patches back to where `unfold` took them from.
template <class T>
void fold(const Windows w, const T* patches, Index first, Index windows, T* image) {
  w.for_each_tap(first, windows, [&](Index, Index, Index at) {
    if (at >= 0) add_to(image + at, patches, w.channels);
    patches += w.channels;
  });
}

/// Pools one image. For a maximum, `taps` gets the tap of each, unless it is null.
template <class T>
void pool_image(const Windows w, bool maximum, const T* image, T* out, T* taps) {
  for (Index i = 0; i < w.count() * w.channels; ++i) {
    out[i] = maximum ? -std::numeric_limits<T>::infinity() : 0;
    if (taps) taps[i] = -1;
  }
  w.for_each_tap(0, w.count(), [&](Index window, Index tap, Index from) {
    const Index to = window * w.channels;
    if (from < 0) return;
    if (!maximum) return add_to(out + to, image + from, w.channels);
    for_lanes<T>(w.channels, [&](Lanes<T> lanes) {
      const Vec<T> value = lanes.load(image + from);
      const Vec<T> best = lanes.load(out + to);
      const auto wins = (value > best) | ~(value == value);  // NOLINT(misc-redundant-expression): NaN wins
      lanes.store(out + to, xsimd::select(wins, value, best));
      if (taps) lanes.store(taps + to, xsimd::select(wins, Vec<T>(static_cast<T>(tap)), lanes.load(taps + to)));
    });
  });
}

/// `taps` is null for a sum.
template <class T>
void unpool_image(const Windows w, const T* cotangent, const T* taps, T* image) {
  zero_bytes(image, w.image_size() * Index{sizeof(T)});
  w.for_each_tap(0, w.count(), [&](Index window, Index tap, Index to) {
    const Index from = window * w.channels;
    if (to < 0) return;
    for_lanes<T>(w.channels, [&](Lanes<T> lanes) {
      Vec<T> g = lanes.load(cotangent + from);
      if (taps) g = xsimd::select(lanes.load(taps + from) == Vec<T>(static_cast<T>(tap)), g, Vec<T>(T{0}));
      lanes.store(image + to, lanes.load(image + to) + g);
    });
  });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(unfold);
SKIPGRAD_KERNEL(fold);
SKIPGRAD_KERNEL(pool_image);
SKIPGRAD_KERNEL(unpool_image);

}  // namespace skipgrad::detail
