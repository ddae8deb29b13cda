#pragma once

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/entrywise/checked.hpp"
#include "skipgrad/detail/primitives/window/taps.hpp"

namespace skipgrad::detail {

Value sum_taps(const Tapping& op, Value source, Value winners, Mask live);

/// Sums each row's taps. If input 0 is read, it names for each window and channel the one tap that counts.
struct SumTaps : Tapping {
  static constexpr const char* kName = "sum_pool";

  void gradient(Backward& back) const {
    const Value g = back.cotangent;
    const Value winners = back.result.node().read(kOwn) == Read::none ? Value{} : back.input(kOwn);
    back.give(kSource, [&] {
      return sum_taps({sliding, !reverse}, g, winners, seen_by(g.live(), g.shape()) & back.input(kSource).live());
    });
  }
};

inline Value sum_taps(const Tapping& op, Value source, Value winners, Mask live) {
  return emit(SumTaps{op}, {op.result_shape(source.shape()[-1]), source.dtype()},
              {.operands = op.operands(winners ? looked_up(winners) : unread(value_of(kAll)), source),
               .live = live,
               .row_axes = source.rank() - 1});
}

/// Results: the maxima, and the tap of each.
struct LargestTap : Tapping {
  static constexpr const char* kName = "max_pool";

  void gradient(Backward& back) const {
    const Value g = back.cotangent;
    if (g)
      back.gradients[kSource] = sum_taps({sliding, true}, g, stop_gradient(back.result.result(1)),
                                         seen_by(g.live(), g.shape()) & back.input(kSource).live());
  }
};

inline Value pool_windows(Value x, const Tapping& tapping, bool maximum) {
  const Sliding& sliding = tapping.sliding;
  const int last = x.rank() - 1;
  const Mask filled = sliding.filled_windows(x.live());
  const Mask rows = any_over(filled, sliding.result_shape(x.shape()[-1]), sliding.result_shape(1));
  if (maximum) {
    const Value lowest = scalar(x.dtype(), -std::numeric_limits<double>::infinity());
    const Value whole_rows =
        varies_along(x.live(), last) ? where(x.live(), x, lowest, x.shape(), sliding.positions) : x;
    const Value y =
        emit(LargestTap{tapping}, {sliding.result_shape(x.shape()[-1]), x.dtype()},
             {.operands = tapping.operands(unread(value_of(kAll)), whole_rows), .live = rows, .row_axes = last});
    emit_result(y, y.type());
    return with_mask(y, filled);
  }
  const Value sums = with_mask(sum_taps(tapping, x, {}, rows), filled);
  const auto taps = static_cast<double>(tapping.taps());
  if (!sliding.is_ragged(x.live())) return sums * (1 / taps);
  const Shape flags = x.shape().with(-1, extent(shape_of(x.live()), last));
  const Value holes = restrict(cast(spread(~x.live(), flags), x.dtype()), sliding.sequences());
  return sums / (taps - sum_taps(tapping, holes, {}, rows));
}

SKIPGRAD_API Value pool(const char* op, Value x, int axes, const WindowSizes& sizes, bool maximum) {
  const Tapping tapping{Sliding(op, x, axes, sizes), false};
  if (2 * sizes.padding[0] > sizes.kernel[0] || 2 * sizes.padding[1] > sizes.kernel[1])
    fail(op, {"the padding may be at most half of the window."});
  return checked_windows(op, pool_windows(x, tapping, maximum), x, tapping);
}

}  // namespace skipgrad::detail
