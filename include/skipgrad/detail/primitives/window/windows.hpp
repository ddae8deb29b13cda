#pragma once

// The shape and mask rules that convolution and pooling share.

#include "skipgrad/detail/primitives/movement/view.hpp"
#include "skipgrad/detail/primitives/window/sizes.hpp"

namespace skipgrad::detail {

/// Inputs: an image's live positions, [height, width]; and flags with `windows.channels` for each position or window.
struct WindowMask {
  static constexpr const char* kName = "mask_windows";
  static constexpr Traits kTraits{.merges = true};

  enum class Picks : std::uint8_t {
    in_sequence,  // the windows that the live sequence has
    not_empty,    // those of them that see a flagged position
    reached,      // the positions that a flagged window sees; the whole sequence, if all its windows are flagged
    produced,     // given the live windows in place of the positions, the sequence that has them
  };
  Windows windows;
  Picks picks;
  SKIPGRAD_ATTRIBUTES(windows, picks)

  friend constexpr const char* names_of(Picks /*any*/) { return "in_sequence not_empty reached produced"; }
};

/// Windows over the one or two axes before a value's channels.
struct Sliding {
  Windows windows;
  int axes;      // that slide
  int row_axes;  // before them
  Shape input;
  Mask positions;  // that are live
  SKIPGRAD_ATTRIBUTES(windows, axes, row_axes, input, positions)

  Sliding() = default;

  /// With one sliding axis, the heights are ignored.
  Sliding(const char* op, Value x, int sliding_axes, const WindowSizes& sizes)
      : Sliding(op, x.shape(), sliding_axes, sizes) {
    positions = live_rows(x, x.rank() - 1);
  }

  /// For a transposed convolution: the positions of which `x` has the windows, with some `extra` ones after them.
  static Sliding producing(const char* op, Value x, int sliding_axes, const WindowSizes& sizes,
                           WindowSizes::Pair extra) {
    Shape shape = x.shape();
    if (sizes.causal) fail(op, {"it has no causal form."});
    for (int side = 2 - sliding_axes; side < 2 && shape.rank() > sliding_axes; ++side) {
      if (extra[side] < 0 || extra[side] >= std::max<Index>(1, sizes.stride[side]))
        fail(op, {"the output padding must be from 0 to less than the stride."});
      const Index size = (shape[side - 3] - 1) * sizes.stride[side] - 2 * sizes.padding[side] +
                         sizes.dilation[side] * (sizes.kernel[side] - 1) + extra[side] + 1;
      if (size < 1 || shape[side - 3] == 0)
        fail(op, {"the padding leaves nothing of ", x.shape(), ". Channels go last."});
      shape = shape.with(side - 3, size);
    }
    Sliding sliding(op, shape, sliding_axes, sizes);
    const Mask live = live_rows(x, x.rank() - 1);
    sliding.positions = sliding.is_ragged(live) ? sliding.derive(WindowMask::Picks::produced, live, 1) : live;
    return sliding;
  }

  Shape result_shape(Index channels) const {
    const Shape shape = input.with(-1, channels).with(-2, windows.across.outputs());
    return axes == 2 ? shape.with(-3, windows.down.outputs()) : shape;
  }

  bool is_ragged(Mask mask) const { return (variation_of(value_of(mask)) & sliding()) != 0; }

  /// Whether a sequence's start can move its windows.
  bool may_shift() const { return is_ragged(positions) && windows.down.stride * windows.across.stride > 1; }
  bool keeps_size() const { return windows.down.keeps_size() && windows.across.keeps_size(); }

  /// The windows that each sequence would have without its padding.
  Mask live_windows() const {
    if (!is_ragged(positions)) return positions;
    return keeps_size() ? sequences() : derive(WindowMask::Picks::in_sequence, positions, 1);
  }

  /// Those of them, by channel, that see a live entry.
  Mask filled_windows(Mask entries) const {
    return is_ragged(entries)
               ? derive(WindowMask::Picks::not_empty, entries, extent(shape_of(entries), input.rank() - 1))
               : entries;
  }

  /// The windows that see some of these positions.
  Mask windows_seeing(Mask rows) const {
    return is_ragged(rows) || is_ragged(positions) ? derive(WindowMask::Picks::not_empty, rows & positions, 1) : rows;
  }

  /// The positions from each sequence's first live one to its last.
  Mask sequences() const {
    const Value known = value_of(positions);
    if (!is_ragged(positions) || (known.is<WindowMask>() && known.node().logic.has_any &&
                                  known.node().row_axes == row_axes && known.input(0).rank() == input.rank() - 1))
      return positions;
    Sliding each = *this;
    each.windows = {{windows.down.size}, {windows.across.size}, 1};
    return each.derive(WindowMask::Picks::in_sequence, positions, 1);
  }

  /// The positions that some windows see.
  Mask reached_by(Mask rows) const {
    if (!is_ragged(rows)) return rows;
    return keeps_size() && implies(live_windows(), rows) ? any_over(rows, input, input.before(row_axes))
                                                         : derive(WindowMask::Picks::reached, rows, 1);
  }

 private:
  Sliding(const char* op, const Shape& shape, int sliding_axes, const WindowSizes& sizes)
      : windows{}, axes(sliding_axes), row_axes(shape.rank() - 1 - sliding_axes), input(shape) {
    if (row_axes < 0)
      fail(op, {"the input is ", input, ", but it needs [rows..., ", axes == 1 ? "steps" : "height, width",
                ", channels]."});
    if (sizes.causal && (axes == 2 || sizes.padding[1] != 0))
      fail(op, {"causal is for one axis of steps, and sets the padding itself."});
    const auto along = [&](Index size, int side) {
      WindowAxis axis{
          size, sizes.kernel[side], sizes.stride[side], sizes.padding[side], sizes.padding[side], sizes.dilation[side]};
      if (std::min({axis.kernel, axis.stride, axis.dilation}) < 1 || axis.after < 0)
        fail(op, {"the kernel size, stride and dilation must be at least 1, and the padding at least 0."});
      if (sizes.causal) axis.before = axis.span() - 1;
      if (axis.outputs() == 0) fail(op, {"a window of ", axis.span(), " does not fit ", input, ". Channels go last."});
      return axis;
    };
    windows = {axes == 2 ? along(input[-3], 0) : WindowAxis{}, along(input[-2], 1), input[-1]};
  }

  Variation sliding() const { return along_axes({row_axes, row_axes + axes}); }

  Mask derive(WindowMask::Picks picks, Mask flags, Index channels) const {
    const bool produces = picks == WindowMask::Picks::produced;
    const bool reaches = picks == WindowMask::Picks::reached;
    const Shape by_positions = input.with(-1, channels);
    const Shape by_windows = result_shape(channels);
    const Shape given = reaches || produces ? by_windows : by_positions;
    const Operands operands{produces ? spread(flags, given.without(-1)) : spread(positions, input.without(-1)),
                            spread(flags, given)};
    const Shape shape = reaches || produces ? by_positions : by_windows;
    // A sequence covers its live positions, which the logic then knows.
    const bool fills_holes = picks == WindowMask::Picks::in_sequence && windows.taps() == 1 && keeps_size();
    const Mask made = derived_mask(WindowMask{{windows.down, windows.across, channels}, picks}, shape,
                                   {.operands = operands, .row_axes = row_axes, .logic = {.has_any = fills_holes}});
    if (!reaches) diagram::with_origin(made, {flags, cover_of(picks, made)});
    return (is_ragged(positions) && reaches ? made : along_axes_of(flags, made)) & steady_part(flags, sliding());
  }

  Op cover_of(WindowMask::Picks picks, Mask made) const;

  /// Reduces a mask that `derive` has made to the axes along which `model` varies.
  static Mask along_axes_of(Mask model, Mask made) {
    const Shape& shape = value_of(made).shape();
    Shape reduced = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!varies_along(model, axis)) reduced = reduced.with(axis, 1);
    }
    return any_over(made, shape, reduced);
  }

  friend struct CoverWindows;
};

/// How the mask `made` was derived for some windows.
struct CoverWindows {
  static constexpr const char* kName = "cover_windows";
  static constexpr Traits kTraits{.only_covers = true};
  Sliding sliding;
  WindowMask::Picks picks;
  Mask made;
  SKIPGRAD_ATTRIBUTES(sliding, picks, made)

  /// A sequence's windows move with its start, so those of a longer one need not cover them.
  Mask derive(Mask steady) const {
    if (!sliding.is_ragged(steady)) return steady;
    const Shape& input = sliding.input;
    Sliding wider = sliding;
    if (picks != WindowMask::Picks::produced) wider.positions = any_over(steady, input, input.without(-1));
    const Mask own = wider.derive(picks, steady, extent(shape_of(steady), input.rank() - 1));
    return own | Sliding::along_axes_of(steady, made);
  }
};

inline Op Sliding::cover_of(WindowMask::Picks picks, Mask made) const { return CoverWindows{*this, picks, made}; }

}  // namespace skipgrad::detail
