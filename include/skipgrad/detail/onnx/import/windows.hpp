#pragma once

// The rules of ONNX's convolutions and pooling.

#include "skipgrad/detail/onnx/import/call.hpp"

namespace skipgrad::detail::onnx {

/// Along one axis of positions.
struct Window {
  Index kernel;
  Index stride;
  Index dilation;
  Index before;  // of padding
  Index after;

  Index span() const { return dilation * (kernel - 1) + 1; }

  /// The odd entry goes to the end, or with `is_lower` to the start.
  void share_padding(Index total, bool is_lower) {
    before = total <= 0 ? 0 : (total + (is_lower ? 1 : 0)) / 2;
    after = total - before;
  }
};
using WindowList = List<Window>;

/// As the attributes give them, without auto_pad.
inline WindowList stated_windows(const Call& call, const Shape& kernel) {
  constexpr Index kLargest = Index{1} << 20;
  const auto axes = static_cast<std::size_t>(kernel.rank());
  call.require_rank(0, std::max(3, kernel.rank() + 2), kernel.rank() + 2);
  const Indices strides = call.integers("strides", axes, 1);
  const Indices dilations = call.integers("dilations", axes, 1);
  const Indices pads = call.integers("pads", 2 * axes, 0);
  WindowList windows;
  for (std::size_t i = 0; i < axes; ++i) {
    const Window w =
        windows.push_back({kernel[static_cast<int>(i)], strides[i], dilations[i], pads[i], pads[axes + i]});
    const bool is_in_range = std::min({w.kernel, w.stride, w.dilation, w.before + 1, w.after + 1}) >= 1 &&
                             std::max({w.kernel, w.stride, w.dilation, w.before, w.after}) <= kLargest;
    if (!is_in_range)
      call.refuse({"its kernel, strides and dilations must be from 1, and its pads from 0, to ", kLargest, "."});
  }
  return windows;
}

inline bool pads_to_same_size(const Call& call) { return call.text("auto_pad", "NOTSET").starts_with("SAME"); }

inline WindowList sliding_windows(const Call& call, const Shape& kernel) {
  WindowList windows = stated_windows(call, kernel);
  for (Index i = 0; i < std::ssize(windows) && pads_to_same_size(call); ++i) {
    Window& w = windows[i];
    if (w.stride > 1) call.require_no_padding(call[0], i + 2, "auto_pad with a stride");
    const Index size = call[0].size(i + 2);
    const Index total = (ceil_div(size, w.stride) - 1) * w.stride + w.span() - size;
    w.share_padding(std::max<Index>(0, total), call.text("auto_pad", "") == "SAME_LOWER");
  }
  return windows;
}

/// For one or two axes, whose padding is the same on both sides.
inline WindowSizes sizes_of(const WindowList& windows) {
  const Window& down = windows.front();
  const Window& across = windows.back();
  return {{down.kernel, across.kernel},
          {down.stride, across.stride},
          {down.before, across.before},
          {down.dilation, across.dilation}};
}

/// Pads [rows, positions..., channels] until each window has just `kept(window)` of its padding left on both sides.
inline Value pad_beforehand(Value x, WindowList& windows, double fill, Index (*kept)(const Window&)) {
  for (int i = 0; i < std::ssize(windows); ++i) {
    Window& w = windows[i];
    const Index left = kept(w);
    if (w.before != left || w.after != left) x = pad(x, i + 1, w.before - left, w.after - left, fill);
    w.before = w.after = left;
  }
  return x;
}

/// Checks the weight, whose first axis is divided among the groups.
inline Shape kernel_of(const Call& call) {
  const Shape weight = call[1].shape();
  if (weight.rank() > 4) call.refuse({"more than two axes of positions are not supported."});
  const Index groups = call.integer("group", 1);
  if (weight.rank() < 3 || weight.size() == 0 || groups < 1 || weight[0] % groups != 0)
    call.refuse({"a weight of ", weight, " does not fit ", groups, " groups."});
  return weight.from(2);
}

inline Outputs import_conv(const Call& call) {
  WindowList windows = sliding_windows(call, kernel_of(call));
  call.require_shape(2, {call[1].size(0)});
  const Places places = channels_last(call[0].rank());
  const Value x = pad_beforehand(call[0].stored_as(places), windows, 0,
                                 [](const Window& w) { return std::min(w.before, w.after); });
  const Value bias = call.has(2) ? call[2].stored : Value{};
  return Array(convolve("Conv", x, call[1].plain(), bias, sizes_of(windows), call.integer("group", 1)), places);
}

/// Its padding is what is cut off the result. `after` is negative where that is lengthened instead.
inline WindowList spreading_windows(const Call& call) {
  WindowList windows = stated_windows(call, kernel_of(call));
  const Indices extra = call.integers("output_padding", windows.size(), 0);
  const bool has_shape = call.has_attribute("output_shape");
  const Indices shape = call.integers("output_shape", windows.size(), 0);
  for (Index i = 0; i < std::ssize(windows); ++i) {
    Window& w = windows[i];
    if (has_shape) call.require_no_padding(call[0], i + 2, "output_shape");
    const Index size = call[0].size(i + 2);
    const Index whole = (size - 1) * w.stride + w.span() + extra[i];
    if (has_shape || pads_to_same_size(call))
      w.share_padding(whole - (has_shape ? shape[i] : size * w.stride), call.text("auto_pad", "") != "SAME_UPPER");
    w.after -= extra[i];
  }
  return windows;
}

inline Outputs import_conv_transpose(const Call& call) {
  WindowList windows = spreading_windows(call);
  const Index groups = call.integer("group", 1);
  call.require_shape(2, {call[1].size(1) * groups});
  const Places places = channels_last(call[0].rank());
  const auto spread = [&](Value bias, WindowSizes::Pair extra) {
    return convolve_transposed("ConvTranspose", call[0].stored_as(places), call[1].plain(), bias, sizes_of(windows),
                               extra, groups);
  };
  const auto extra_of = [](const Window& w) { return w.before - w.after; };
  const auto suits_layer = [&](const Window& w) { return extra_of(w) >= 0 && extra_of(w) < w.stride; };
  const Value bias = call.has(2) ? call[2].stored : Value{};
  if (std::all_of(windows.begin(), windows.end(), suits_layer))
    return Array(spread(bias, {extra_of(windows.front()), extra_of(windows.back())}), places);

  const WindowList cuts = windows;
  for (Window& w : windows) w.before = 0;
  Value y = spread({}, {0, 0});
  for (int i = 0; i < std::ssize(cuts); ++i) {
    call.require_no_padding(call[0], i + 2, "uneven padding");
    if (cuts[i].after < 0) y = pad(y, i + 1, 0, -cuts[i].after, 0);
    y = checked_slice(y, i + 1, cuts[i].before, cuts[i].after > 0 ? -cuts[i].after : kToEnd);
  }
  return Array(bias ? y + bias : y, places);
}

/// The largest entry or the mean of each window, padding included. Further axes than two are pooled one by one.
inline Value pooled(Value x, WindowList windows, bool takes_largest) {
  x = pad_beforehand(x, windows, takes_largest ? -kInfinity : 0, [](const Window& w) {
    return std::min({w.before, w.after, w.kernel / 2});
  });
  const int axes = static_cast<int>(windows.size());
  if (axes <= 2) return pool("pool", x, axes, sizes_of(windows), takes_largest);
  for (int i = 0; i < axes; ++i)
    x = transpose(pool("pool", transpose(x, i + 1, axes), 1, sizes_of({windows[i]}), takes_largest), i + 1, axes);
  return x;
}

/// With ceil_mode, a last window may hang over the padding, if it starts before that. It gets more padding for that.
inline WindowList with_overhang(const Call& call, WindowList windows) {
  for (Window& w : windows) {
    if (call.flag("ceil_mode") && !pads_to_same_size(call))
      w.after = std::max(w.after, std::min(w.after + w.stride - 1, w.span() - 1));
  }
  return windows;
}

inline WindowList pooling_windows(const Call& call) {
  return sliding_windows(call, shape_from(call.integers("kernel_shape")));
}

inline Outputs import_max_pool(const Call& call) {
  const WindowList windows = with_overhang(call, pooling_windows(call));
  const Places places = channels_last(call[0].rank());
  return Array(pooled(call[0].stored_as(places), windows, true), places);
}

inline Outputs import_average_pool(const Call& call) {
  const WindowList stated = pooling_windows(call);
  WindowList windows = with_overhang(call, stated);
  const Places places = channels_last(call[0].rank());
  const Value x = call[0].stored_as(places);
  const Value means = pooled(x, windows, false);

  // The share of each window that counts.
  const bool is_masked = x.live() != kAll;
  const Shape shape = is_masked ? x.shape().with(-1, 1) : x.shape().with(-1, 1).with(0, 1);
  Value counted = restrict(full(x.dtype(), shape, 1), live_rows(x, x.rank() - 1));
  bool counts_all = true;
  for (int i = 0; i < std::ssize(windows); ++i) {
    Window& w = windows[i];
    if (call.flag("count_include_pad")) {
      counted = pad(counted, i + 1, w.before, stated[i].after, 1);
      w.before = 0;
      w.after -= stated[i].after;
    }
    counts_all = counts_all && w.before + w.after == 0;
  }
  return Array(counts_all ? means : means / pooled(counted, windows, false), places);
}

inline Outputs import_lp_pool(const Call& call) {
  const WindowList windows = with_overhang(call, pooling_windows(call));
  const Places places = channels_last(call[0].rank());
  const Value x = call[0].stored_as(places);
  const auto power = static_cast<double>(call.integer("p", 2));
  const auto taps = static_cast<double>(shape_from(call.integers("kernel_shape")).size());
  const Value sums = pooled(pow(abs(x), number_like(x, power)), windows, false) * taps;
  return Array(pow(sums, number_like(x, 1 / power)), places);
}

inline Outputs import_lrn(const Call& call) {
  call.require_rank(0, 2);
  const Index size = call.integer("size");
  const Places places = channels_last(call[0].rank());
  const Value x = call[0].stored_as(places);
  const Value squares = pad(unsqueeze(square(x), x.rank()), -2, (size - 1) / 2, size / 2, 0);
  const Value means = squeeze(pool("LRN", squares, 1, {{1, size}, {1, 1}, {0, 0}}, false), -1);
  const Value base = means * call.number("alpha", 1e-4) + call.number("bias", 1);
  return Array(x / pow(base, number_like(x, call.number("beta", 0.75))), places);
}

}  // namespace skipgrad::detail::onnx
