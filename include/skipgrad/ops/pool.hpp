#pragma once

#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/row_kernel.hpp"
#include "skipgrad/ops/windows.hpp"

namespace skipgrad {

struct PoolOptions {
  std::optional<Size2d> stride{};  // by default the window's size
  Size2d padding = 0;
  bool causal = false;  // in one dimension: pad before the sequence alone, so that a window ends at its own step
};

namespace detail {

/// Calls `f(offset in the result, tap, offset in the input)` for each tap of a call's images that is not padding.
template <class F>
void for_each_pooled(const Windows& w, Index images, const bool* starts, const F& f) {
  for (Index image = 0; image < images; ++image) {
    w.of_image(starts, image)
        .for_each_tap(0, w.count(), [&, first = image * w.count()](Index window, Index tap, Index at) {
          if (at >= 0) f((first + window) * w.channels, tap, image * w.image_size() + at);
        });
  }
}

/// The maximum, with a second result that holds the tap of each; or the sum. `x` is live on whole images.
[[gnu::cold]] inline Value pool_images(Value x, const Sliding& sliding, bool maximum) {
  const Windows w = sliding.windows;
  const Form form{.name = maximum ? "max_pool" : "sum_pool",
                  .row_axes = sliding.row_axes,
                  .reads = {'r', sliding.starts_read()},
                  .flops = w.count() * w.patch_size(),
                  .effort = 8 * w.count() * w.patch_size(),
                  .settings = sliding.settings()};
  const auto kernel = [=]<class T>(T, const Call& call) {
    T* taps = maximum ? call.out<T>(1) : nullptr;
    std::fill_n(call.out<T>(), call.rows * w.count() * w.channels, maximum ? -std::numeric_limits<T>::infinity() : 0);
    if (taps) std::fill_n(taps, call.rows * w.count() * w.channels, T{-1});
    for_each_pooled(w, call.rows, call.in<bool>(1), [&](Index to, Index tap, Index from) {
      if (!maximum) return add_to(call.out<T>() + to, call.in<T>(0) + from, w.channels);
      for_lanes<T>(w.channels, [&](Lanes<T> lanes) {
        const Vec<T> value = lanes.load(call.in<T>(0) + from);
        const Vec<T> best = lanes.load(call.out<T>() + to);
        const auto wins = (value > best) | ~(value == value);  // NOLINT(misc-redundant-expression): NaN wins
        lanes.store(call.out<T>() + to, xsimd::select(wins, value, best));
        if (taps) lanes.store(taps + to, xsimd::select(wins, Vec<T>(static_cast<T>(tap)), lanes.load(taps + to)));
      });
    });
  };
  const auto backward_kernel = [=]<class T>(T, const Call& call) {
    zero_bytes(call.outputs[0], call.rows * w.image_size() * Index{sizeof(T)});
    for_each_pooled(w, call.rows, call.in<bool>(1), [&](Index from, Index tap, Index to) {
      for_lanes<T>(w.channels, [&](Lanes<T> lanes) {
        Vec<T> g = lanes.load(call.in<T>(0) + from);
        if (maximum)
          g = xsimd::select(lanes.load(call.in<T>(2) + from) == Vec<T>(static_cast<T>(tap)), g, Vec<T>(T{0}));
        lanes.store(call.out<T>() + to, lanes.load(call.out<T>() + to) + g);
      });
    });
  };
  const auto gradient = [=](Backward& back) {
    const Value g = fill_rows(back.cotangent, form.row_axes);
    const Value images =
        emit(real_op(form, g.dtype(), backward_kernel), {g, back.input(1), maximum ? sibling(back.result, 1) : g},
             back.input(0).shape(), g.dtype(), g.live());
    back.gradients[0] = restrict(images, sliding.reached_by(back.cotangent));
  };
  const Value y = emit(real_op(form, x.dtype(), kernel, gradient), {x, sliding.starts()},
                       sliding.result_shape(w.channels), x.dtype(), x.live());
  if (maximum) emit_sibling(y, y.shape(), y.dtype());
  return y;
}

[[gnu::cold]] inline Value pool(const char* op, Value x, int axes, Size2d size, const PoolOptions& options,
                                bool maximum) {
  const Sliding sliding(op, x, axes, {size, options.stride.value_or(size), options.padding, 1, options.causal});
  if (2 * options.padding.width > size.width || 2 * options.padding.height > size.height)
    fail(op, {"the padding may be at most half of the window."});
  const Mask images = live_rows(x, sliding.row_axes);
  const auto taps = static_cast<double>(sliding.windows.taps());
  if (images == x.live()) return maximum ? pool_images(x, sliding, true) : pool_images(x, sliding, false) * (1 / taps);
  const Value filler = scalar(x.dtype(), maximum ? -std::numeric_limits<double>::infinity() : 0);
  Value y = pool_images(where(x.live(), x, filler, x.shape(), images), sliding, maximum);
  if (!maximum) {
    const Value holes = cast(spread(sliding.sequences() & ~x.live(), x.shape()), x.dtype());
    y = y / (taps - pool_images(restrict(holes, images), sliding, false));
  }
  return narrow(y, sliding.filled_windows(x.live()));
}

}  // namespace detail

// x: [rows..., steps, channels] or [rows..., height, width, channels]. A window sees its live entries only.

template <detail::Real T>
Var<T> max_pool1d(const Var<T>& x, Index size, const PoolOptions& options = {}) {
  return Var<T>(detail::pool("max_pool1d", x, 1, size, options, true));
}

template <detail::Real T>
Var<T> avg_pool1d(const Var<T>& x, Index size, const PoolOptions& options = {}) {
  return Var<T>(detail::pool("avg_pool1d", x, 1, size, options, false));
}

template <detail::Real T>
Var<T> max_pool2d(const Var<T>& x, Size2d size, const PoolOptions& options = {}) {
  return Var<T>(detail::pool("max_pool2d", x, 2, size, options, true));
}

template <detail::Real T>
Var<T> avg_pool2d(const Var<T>& x, Size2d size, const PoolOptions& options = {}) {
  return Var<T>(detail::pool("avg_pool2d", x, 2, size, options, false));
}

}  // namespace skipgrad
