#pragma once

#include "skipgrad/detail/kernels/windows.hpp"
#include "skipgrad/detail/primitives/arithmetic.hpp"
#include "skipgrad/detail/primitives/windows.hpp"

namespace skipgrad::detail {

/// Inputs: whole images, and Sliding::starts.
struct Pooling {
  Sliding sliding;
  bool maximum;

  std::string describe() const { return describe_windows(sliding.windows); }

  Cost cost(Value /*result*/) const {
    const Index terms = sliding.windows.count() * sliding.windows.patch_size();
    return {.flops = terms, .effort = 8 * terms};
  }
};

/// One more input, for a maximum: the taps.
struct PoolGradient : Pooling {
  static constexpr const char* kName = "pool_gradient";

  template <class T>
  void run(const Call& call) const {
    for (Index image = 0, size = call.in_row(0).size; image < call.rows; ++image) {
      kernel::unpool_image<T>(sliding.windows.of_image(call.in<bool>(1), image), call.in<T>(0) + image * size,
                              maximum ? call.in<T>(2) + image * size : nullptr,
                              call.out<T>() + image * call.out_row().size);
    }
  }
};

/// The maximum, with a second result that holds the tap of each; or the sum.
struct Pool : Pooling {
  static constexpr const char* kName = "pool";

  template <class T>
  void run(const Call& call) const {
    for (Index image = 0, size = call.out_row().size; image < call.rows; ++image) {
      kernel::pool_image<T>(sliding.windows.of_image(call.in<bool>(1), image), maximum,
                            call.in<T>(0) + image * call.in_row(0).size, call.out<T>() + image * size,
                            maximum && call.outputs[1] ? call.out<T>(1) + image * size : nullptr);
    }
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const Value g = fill_rows(back.cotangent, sliding.row_axes);
    Node node{.operands = {g, back.result.node().operands[1]}, .live = g.live(), .row_axes = sliding.row_axes};
    if (maximum) node.operands.push_back(back.result.result(1));
    back.gradients[0] =
        restrict(emit(PoolGradient{*this}, back.input(0).type(), node), sliding.reached_by(back.cotangent));
  }
};

/// `x` is live on whole images.
SKIPGRAD_FUNC Value pool_images(Value x, const Sliding& sliding, bool maximum) {
  const Value y = emit(Op(Pool{{sliding, maximum}}, maximum ? "max_pool" : "sum_pool"),
                       {sliding.result_shape(sliding.windows.channels), x.dtype()},
                       {.operands = {x, sliding.starts()}, .live = x.live(), .row_axes = sliding.row_axes});
  if (maximum) emit_result(y, y.type());
  return y;
}

SKIPGRAD_FUNC Value pool(const char* op, Value x, int axes, const WindowSizes& sizes, bool maximum) {
  const Sliding sliding(op, x, axes, sizes);
  if (2 * sizes.padding[0] > sizes.kernel[0] || 2 * sizes.padding[1] > sizes.kernel[1])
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

}  // namespace skipgrad::detail
