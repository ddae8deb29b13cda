#pragma once

// The shape and mask rules that convolution and pooling share.

#include "skipgrad/detail/kernels/window_sizes.hpp"
#include "skipgrad/detail/primitives/view.hpp"

namespace skipgrad::detail {

/// The sizes that the shapes leave open.
SKIPGRAD_FUNC std::string describe_windows(const Windows& windows) {
  std::string text = "kernel, stride, padding and dilation";
  for (const WindowAxis& w : {windows.down, windows.across})
    text += join({" ", Shape{w.kernel, w.stride, w.before, w.after, w.dilation}});
  return text;
}

/// Inputs: an image's live positions, [height, width]; and flags with `windows.channels` for each position or window.
struct WindowMask {
  static constexpr const char* kName = "mask_windows";
  static constexpr Traits kTraits{.merges = true};

  enum class Picks : std::uint8_t {
    in_sequence,  // the windows that the live sequence has
    not_empty,    // those of them that see a flagged position
    reached,      // the positions that a flagged window sees; the whole sequence, if all its windows are flagged
  };
  Windows windows;
  Picks picks;

  std::string describe() const { return join({describe_windows(windows), ", rule ", static_cast<int>(picks)}); }

  void run(const Call& call) const {
    const Index channels = windows.channels;
    const Index by_windows = windows.count() * channels;
    const Index in_size = picks == Picks::reached ? by_windows : windows.image_size();
    const Index out_size = picks == Picks::reached ? windows.image_size() : by_windows;
    zero_bytes(call.outputs[0], call.rows * out_size);
    for (Index image = 0; image < call.rows; ++image) {
      const Windows w = windows.of_image(call.in<bool>(0), image);
      const bool* flags = call.in<bool>(1) + image * in_size;
      bool* out = call.out<bool>() + image * out_size;
      const auto spread_flags = [&](Index first, Index count) {
        w.for_each_tap(first, count, [&](Index window, Index /*tap*/, Index at) {
          for (Index c = 0, own = (first + window) * channels; c < channels && at >= 0; ++c)
            picks == Picks::reached ? out[at + c] |= flags[own + c] : out[own + c] |= flags[at + c];
        });
      };
      const auto [lines, columns] = w.box_around(call.in<bool>(0) + image * w.positions());
      const Range own_lines = w.down.windows_of(lines);
      const Range own_columns = w.across.windows_of(columns);
      bool whole = own_lines.size() * own_columns.size() > 0;
      for (Index line = own_lines.begin; line < own_lines.end; ++line) {
        const Index first = line * w.across.outputs() + own_columns.begin;
        const Index count = own_columns.size();
        picks == Picks::in_sequence ? void(std::fill_n(out + first, count, true)) : spread_flags(first, count);
        if (picks == Picks::reached) whole = whole && std::count(flags + first, flags + first + count, true) == count;
      }
      for (Index line = lines.begin; line < lines.end && whole && picks == Picks::reached; ++line)
        std::fill_n(out + line * w.across.size + columns.begin, columns.size(), true);
    }
  }
};

/// Windows over the one or two axes before a value's channels.
struct Sliding {
  Windows windows;
  int axes;      // that slide
  int row_axes;  // before them
  Shape input;
  Mask positions;  // that are live

  /// With one sliding axis, the heights are ignored.
  SKIPGRAD_NOINLINE Sliding(const char* op, Value x, int sliding_axes, const WindowSizes& sizes)
      : windows{}, axes(sliding_axes), row_axes(x.rank() - 1 - sliding_axes), input(x.shape()) {
    if (row_axes < 0)
      fail(op, {"the input is ", input, ", but it needs [rows..., ", axes == 1 ? "steps" : "height, width",
                ", channels]."});
    if (sizes.causal && (axes == 2 || sizes.padding[1] != 0))
      fail(op, {"causal is for one axis of steps, and sets the padding itself."});
    const auto along = [&](Index size, int side) {
      return WindowAxis{
          size, sizes.kernel[side], sizes.stride[side], sizes.padding[side], sizes.padding[side], sizes.dilation[side]};
    };
    windows.channels = input[-1];
    windows.across = along(input[-2], 1);
    if (axes == 2) windows.down = along(input[-3], 0);
    if (sizes.causal) windows.across.before = windows.across.span() - 1;
    for (const WindowAxis& axis : {windows.down, windows.across}) {
      if (std::min({axis.kernel, axis.stride, axis.dilation}) < 1 || axis.after < 0) {
        fail(op, {"the kernel size, stride and dilation must be at least 1, and the padding at least 0."});
      }
      if (axis.outputs() == 0) fail(op, {"a window of ", axis.span(), " does not fit ", input, ". Channels go last."});
    }
    positions = live_rows(x, x.rank() - 1);
  }

  Shape result_shape(Index channels) const {
    const Shape shape = input.with(-1, channels).with(-2, windows.across.outputs());
    return axes == 2 ? shape.with(-3, windows.down.outputs()) : shape;
  }

  bool is_ragged(Mask mask) const { return (variation_of(value_of(mask)) & sliding()) != 0; }

  /// The input that a kernel gives to Windows::of_image. It is not read if no window can shift.
  Operand starts() const {
    const bool shifts = is_ragged(positions) && windows.down.stride * windows.across.stride > 1;
    return shifts ? spread(positions, input.without(-1)) : unread(value_of(kAll));
  }

  /// The windows that each sequence would have without its padding.
  Mask live_windows() const {
    return is_ragged(positions) ? derive(WindowMask::Picks::in_sequence, positions, 1) : positions;
  }

  /// Those of them, by channel, that see a live entry.
  Mask filled_windows(Mask entries) const {
    return is_ragged(entries)
               ? derive(WindowMask::Picks::not_empty, entries, extent(shape_of(entries), input.rank() - 1))
               : entries;
  }

  /// The positions from each sequence's first live one to its last.
  Mask sequences() const {
    Sliding each = *this;
    each.windows = {{windows.down.size}, {windows.across.size}, 1};
    return each.live_windows();
  }

  /// The positions that get a gradient from a cotangent.
  Mask reached_by(Value cotangent) const {
    const Mask live = live_rows(cotangent, cotangent.rank() - 1);
    return is_ragged(live) ? derive(WindowMask::Picks::reached, live, 1) : live;
  }

 private:
  Variation sliding() const { return along_axes({row_axes, row_axes + axes}); }

  Mask derive(WindowMask::Picks picks, Mask flags, Index channels) const {
    const bool to_positions = picks == WindowMask::Picks::reached;
    const Shape by_positions = input.with(-1, channels);
    const Shape by_windows = result_shape(channels);
    const Operands operands{spread(positions, input.without(-1)),
                            spread(flags, to_positions ? by_windows : by_positions)};
    const Shape shape = to_positions ? by_positions : by_windows;
    const Mask made = derived_mask(WindowMask{{windows.down, windows.across, channels}, picks}, shape,
                                   {.operands = operands, .row_axes = row_axes});
    const auto along_axes_of = [=](Mask model) {
      Shape kept = shape;
      for (int axis = 0; axis < shape.rank(); ++axis) kept = varies_along(model, axis) ? kept : kept.with(axis, 1);
      return any_over(made, shape, kept);
    };
    // A sequence's windows move with its start, so those of a longer one need not cover them.
    const auto cover = [=, *this](Mask steady) {
      if (!is_ragged(steady)) return steady;
      Sliding wider = *this;
      wider.positions = any_over(steady, input, input.without(-1));
      return wider.derive(picks, steady, extent(shape_of(steady), input.rank() - 1)) | along_axes_of(steady);
    };
    if (!to_positions) diagram::with_origin(made, {flags, cover, nullptr, true});
    return (is_ragged(positions) && to_positions ? made : along_axes_of(flags)) & steady_part(flags, sliding());
  }
};

}  // namespace skipgrad::detail
