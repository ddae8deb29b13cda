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

/// Windows over the one or two axes before a value's channels.
struct Sliding {
  Windows windows;
  int axes;      // that slide
  int row_axes;  // before them

  /// With one sliding axis, the heights are ignored.
  [[gnu::cold]] Sliding(const char* op, const Shape& shape, int sliding_axes, Size2d kernel, Size2d stride,
                        Size2d padding, Size2d dilation)
      : windows{}, axes(sliding_axes), row_axes(shape.rank() - 1 - sliding_axes) {
    if (row_axes < 0)
      fail(op, {"the input is ", shape, ", but it needs [rows..., ", axes == 1 ? "steps" : "height, width",
                ", channels]."});
    windows.channels = shape[-1];
    windows.across = {shape[-2], kernel.width, stride.width, padding.width, dilation.width};
    if (axes == 2) windows.down = {shape[-3], kernel.height, stride.height, padding.height, dilation.height};
    for (const WindowAxis& axis : {windows.down, windows.across}) {
      if (std::min({axis.kernel, axis.stride, axis.dilation}) < 1 || axis.padding < 0) {
        fail(op, {"the kernel size, stride and dilation must be at least 1, and the padding at least 0."});
      }
      if (axis.size < 1 || axis.span() > axis.size + 2 * axis.padding)
        fail(op, {"a window of ", axis.span(), " does not fit ", shape, ". Channels go last."});
    }
  }

  Shape result_shape(const Shape& input, Index channels) const {
    const Shape shape = input.with(-1, channels).with(-2, windows.across.outputs());
    return axes == 2 ? shape.with(-3, windows.down.outputs()) : shape;
  }

  /// A window is live if the input, cut after its last live position, would still have that window. With "same"
  /// padding that is the liveness of its centre; with none, of its last position.
  [[gnu::cold]] Mask result_mask(Mask live) const {
    for (int i = 0; i < axes; ++i) {
      const int axis = row_axes + i;
      const WindowAxis& w = i + 1 == axes ? windows.across : windows.down;
      if (!varies_along(live, axis)) continue;
      const Index offset = w.span() - 1 - 2 * w.padding;
      const Index count = w.outputs();
      const Index early = std::min(count, ceil_div(std::max<Index>(0, -offset), w.stride));
      const Mask later = slice_mask(live, axis, offset + early * w.stride, count - early, w.stride);
      live = pad_mask(slice_mask(live, axis, 0, 1), axis, 0, early, count) |
             pad_mask(later, axis, early, count - early, count);
    }
    return live;
  }
};

}  // namespace detail
}  // namespace skipgrad
