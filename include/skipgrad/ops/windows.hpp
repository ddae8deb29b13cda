#pragma once

// The shape and mask rules that convolution and pooling share.

#include "skipgrad/kernels/windows.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {

/// One number for both spatial axes, or {height, width}.
struct Size2d {
  Index height;
  Index width;

  Size2d(Index both) : height(both), width(both) {}
  Size2d(Index down, Index across) : height(down), width(across) {}
};

namespace detail {

struct WindowSizes {
  Size2d kernel;
  Size2d stride;
  Size2d padding;
  Size2d dilation = 1;
  bool causal = false;
};

/// Inputs: an image's live positions, [height, width]; and flags with `windows.channels` for each position or window.
class WindowMask : public Op {
 public:
  enum class Kind : std::uint8_t {
    in_sequence,  // the windows that the live sequence has
    not_empty,    // those of them that see a flagged position
    reached,      // the positions that a flagged window sees; the whole sequence, if all its windows are flagged
  };

  WindowMask(const Form& form, const Windows& windows, Kind kind) : Op(form), windows_(windows), kind_(kind) {}

  void run(const Call& call) const override {
    const Index channels = windows_.channels;
    const Index by_windows = windows_.count() * channels;
    const Index in_size = kind_ == Kind::reached ? by_windows : windows_.image_size();
    const Index out_size = kind_ == Kind::reached ? windows_.image_size() : by_windows;
    zero_bytes(call.outputs[0], call.rows * out_size);
    for (Index image = 0; image < call.rows; ++image) {
      const Windows w = windows_.of_image(call.in<bool>(0), image);
      const bool* flags = call.in<bool>(1) + image * in_size;
      bool* out = call.out<bool>() + image * out_size;
      const auto spread_flags = [&](Index first, Index count) {
        w.for_each_tap(first, count, [&](Index window, Index /*tap*/, Index at) {
          for (Index c = 0, own = (first + window) * channels; c < channels && at >= 0; ++c)
            kind_ == Kind::reached ? out[at + c] |= flags[own + c] : out[own + c] |= flags[at + c];
        });
      };
      const auto [lines, columns] = w.box_around(call.in<bool>(0) + image * w.positions());
      const Range own_lines = w.down.windows_of(lines);
      const Range own_columns = w.across.windows_of(columns);
      bool whole = own_lines.size() * own_columns.size() > 0;
      for (Index line = own_lines.begin; line < own_lines.end; ++line) {
        const Index first = line * w.across.outputs() + own_columns.begin;
        const Index count = own_columns.size();
        kind_ == Kind::in_sequence ? void(std::fill_n(out + first, count, true)) : spread_flags(first, count);
        if (kind_ == Kind::reached) whole = whole && std::count(flags + first, flags + first + count, true) == count;
      }
      for (Index line = lines.begin; line < lines.end && whole && kind_ == Kind::reached; ++line)
        std::fill_n(out + line * w.across.size + columns.begin, columns.size(), true);
    }
  }

 private:
  Windows windows_;
  Kind kind_;
};

/// Windows over the one or two axes before a value's channels.
struct Sliding {
  Windows windows;
  int axes;      // that slide
  int row_axes;  // before them
  Shape input;
  Mask positions;  // that are live

  /// With one sliding axis, the heights are ignored.
  [[gnu::cold]] Sliding(const char* op, Value x, int sliding_axes, const WindowSizes& sizes)
      : windows{}, axes(sliding_axes), row_axes(x.rank() - 1 - sliding_axes), input(x.shape()) {
    if (row_axes < 0)
      fail(op, {"the input is ", input, ", but it needs [rows..., ", axes == 1 ? "steps" : "height, width",
                ", channels]."});
    if (sizes.causal && (axes == 2 || sizes.padding.width != 0))
      fail(op, {"causal is for one axis of steps, and sets the padding itself."});
    const auto along = [&](Index size, Index Size2d::*side) {
      return WindowAxis{
          size, sizes.kernel.*side, sizes.stride.*side, sizes.padding.*side, sizes.padding.*side, sizes.dilation.*side};
    };
    windows.channels = input[-1];
    windows.across = along(input[-2], &Size2d::width);
    if (axes == 2) windows.down = along(input[-3], &Size2d::height);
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

  bool is_ragged(Mask mask) const { return (variation_of(node_of(mask)) & sliding()) != 0; }

  /// The input that a kernel gives to Windows::of_image, and how to read it: not at all, if no window can shift.
  bool shifts() const { return is_ragged(positions) && windows.down.stride * windows.across.stride > 1; }
  Value starts() const { return shifts() ? spread(positions, input.without(-1)) : node_of(kAll); }
  char starts_read() const { return shifts() ? 'r' : 'n'; }

  /// The sizes that the shapes leave open, for Form::settings.
  [[gnu::cold]] std::string settings() const {
    std::string text;
    for (const WindowAxis& w : {windows.down, windows.across})
      text += join({Shape{w.kernel, w.stride, w.before, w.after, w.dilation}});
    return text;
  }

  /// The windows that each sequence would have without its padding.
  [[gnu::cold]] Mask live_windows() const {
    return is_ragged(positions) ? derive(WindowMask::Kind::in_sequence, positions, 1) : positions;
  }

  /// Those of them, by channel, that see a live entry.
  [[gnu::cold]] Mask filled_windows(Mask entries) const {
    return is_ragged(entries)
               ? derive(WindowMask::Kind::not_empty, entries, extent(shape_of(entries), input.rank() - 1))
               : entries;
  }

  /// The positions from each sequence's first live one to its last.
  [[gnu::cold]] Mask sequences() const {
    Sliding each = *this;
    each.windows = {{windows.down.size}, {windows.across.size}, 1};
    return each.live_windows();
  }

  /// The positions that get a gradient from a cotangent.
  [[gnu::cold]] Mask reached_by(Value cotangent) const {
    const Mask live = live_rows(cotangent, cotangent.rank() - 1);
    return is_ragged(live) ? derive(WindowMask::Kind::reached, live, 1) : live;
  }

 private:
  Variation sliding() const { return along_axes({row_axes, row_axes + axes}); }

  [[gnu::cold]] Mask derive(WindowMask::Kind kind, Mask flags, Index channels) const {
    const bool to_positions = kind == WindowMask::Kind::reached;
    const Shape by_positions = input.with(-1, channels);
    const Shape by_windows = result_shape(channels);
    const Form form{
        .name = "mask_windows", .row_axes = row_axes, .identity = join({settings(), static_cast<int>(kind)})};
    const OpPtr op = make_op<WindowMask>(form, Windows{windows.down, windows.across, channels}, kind);
    const List<Value> inputs{spread(positions, input.without(-1)),
                             spread(flags, to_positions ? by_windows : by_positions)};
    const Shape shape = to_positions ? by_positions : by_windows;
    const Mask made = derived_mask(op, inputs, shape);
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
      return wider.derive(kind, steady, extent(shape_of(steady), input.rank() - 1)) | along_axes_of(steady);
    };
    if (!to_positions) diagram::with_origin(made, {flags, cover, nullptr, true});
    return (is_ragged(positions) && to_positions ? made : along_axes_of(flags)) & steady_part(flags, sliding());
  }
};

}  // namespace detail
}  // namespace skipgrad
