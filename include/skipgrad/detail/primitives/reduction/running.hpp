#pragma once

// Running products and the like. Each is a loop, which gives it its mask rule and its gradients.

#include "skipgrad/detail/primitives/control/loop.hpp"
#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/entrywise/bounds.hpp"
#include "skipgrad/detail/primitives/reduction/recurrence.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// Returns the last total, and all of them. A dead entry leaves the total as it is.
inline std::pair<Value, Value> running(Value x, int axis, double initial, Value (*combine)(Value entry, Value total)) {
  if (axis == x.rank() - 1 && axis > 1) {  // so that the loop's values have rows to skip
    const auto [last, all] = running(unsqueeze(x, axis + 1), axis, initial, combine);
    return {reshape(last, x.shape().without(axis)), reshape(all, x.shape())};
  }
  const Value start = full(x.dtype(), x.shape().without(axis), initial);
  LoopOptions options{axis, false, {axis}, {axis}};
  Loop loop({start}, {x}, x.shape()[axis], options);
  const List<Value> next{combine(loop.inputs()[0], loop.carries()[0])};
  loop.settle_rows(next, next, options);
  const Value last = loop.close(next)[0];
  return {last, with_mask(loop.leave(next)[0], x.live())};
}

SKIPGRAD_API Value cumprod(Value x, int axis) {
  return running(x, x.shape().resolve(axis, "cumprod"), 1, operator*).second;
}

SKIPGRAD_API Value cummax(Value x, int axis) {
  const double lowest = is_real(x.dtype()) ? -HUGE_VAL : std::numeric_limits<int>::min();
  return running(x, x.shape().resolve(axis, "cummax"), lowest,
                 [](Value entry, Value total) { return maximum(entry, total, 1); })
      .second;
}

SKIPGRAD_API Value logcumsumexp(Value x, int axis) {
  axis = x.shape().resolve(axis, "logcumsumexp");
  const bool is_within_rows = axis == x.rank() - 1 && x.shape()[axis] > 1;
  return is_within_rows ? logcumsumexp_within_rows(x) : running(x, axis, -HUGE_VAL, logaddexp).second;
}

SKIPGRAD_API Value prod(Value x, const AxisList& axes, bool keepdim) {
  const Reduced reduced("prod", x.shape(), axes, keepdim);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (!reduced.reduces[axis]) continue;
    const Shape shape = x.shape().with(axis, 1);
    x = restrict(reshape(running(x, axis, 1, operator*).first, shape), any_over(x.live(), x.shape(), shape));
  }
  return reshape(reduced.to_scalar ? unmask(x, scalar(x.dtype(), 1)) : x, reduced.result, reduced.remark);
}

}  // namespace skipgrad::detail
