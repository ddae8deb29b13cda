#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/recurrent.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

SKIPGRAD_API ScanOptions over_steps(Value x, const List<Value>& state, bool reverse, Index keep_every) {
  ScanOptions options{
      .axis = x.rank() - 2, .reverse = reverse, .output_row_axes = {x.rank() - 2}, .keep_every = keep_every};
  for (const Value leaf : state)
    options.carry_row_axes.push_back(common_axes(x.shape().before(options.axis), leaf.shape()));
  return options;
}

/// Notes that `result` is what a cell has `made`, beside its other results.
SKIPGRAD_API Value handed_out(Value result, Value made) {
  return alias(result, {.says = Remark::handed_out, .first = made});
}

SKIPGRAD_API List<Value> choose_rows(Mask flags, List<Value> yes, const List<Value>& no) {
  for (std::size_t i = 0; i < yes.size(); ++i) yes[i] = handed_out(where(flags, yes[i], no[i], no[i].shape()), yes[i]);
  return yes;
}

SKIPGRAD_API Value before_resets(Value resets, Value x) {
  const int axis = resets.rank() - 1;
  const Mask live = live_rows(x, axis + 1);
  const Value starts = cast(spread(as_mask(resets) & live, resets.shape()), DType::f64);
  // Rolling brings the first step's flag round to the last, so the first is cleared.
  const Value ordinals = cumsum(cast(spread(live, resets.shape()), DType::f64), axis);
  const Value next = roll(restrict(starts * (ordinals + -1), live), -1, axis);
  return spread(as_mask(less(scalar(DType::f64, 0), next)), resets.shape());
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
