#pragma once

// Checks for the ops whose result depends on where a sequence lies on its padded axis.

#include "skipgrad/detail/primitives/padding/lines.hpp"

namespace skipgrad::detail {

/// Notes that `windows` were taken from `source` with a stride, if that may round the start of a sequence.
inline Value with_stride(Value windows, Value source, int axis, Index stride) {
  const Mask positions = live_rows(source, source.rank() - 1);
  if (stride == 1 || !varies_along(positions, axis)) return windows;
  tracer().has_strided = true;
  return alias(windows, {.says = Remark::strided, .first = source, .added = along_axis(axis), .stride = stride});
}

/// The lines whose first live step along an axis is at no multiple of `stride`.
inline Mask starts_between_strides(Value x, int axis, Index stride) {
  const Index size = x.shape()[axis];
  const Shape line = padded({}, axis) + Shape{size};
  const Mask begun = from_first(any_over(x.live(), x.shape(), x.shape().before(axis + 1)), axis, size);
  const Mask first = begun & ~pad_mask(slice_mask(begun, axis, 0, size - 1), axis, 1, size - 1, size);
  List<char> between(size, 1);
  for (Index at = 0; at < size; at += stride) between[at] = 0;
  return first & raw_mask(constant({line, DType::boolean}, between.begin()));
}

/// A strided window rounds a sequence's start down. So an op that spreads the windows out again, by `factor`, would not
/// line up with what they were made from. Strides further upstream than the factor undoes do no harm yet.
inline void require_start_on_stride(const char* op, Value x, int axis, Index factor) {
  if (!tracer().has_strided || factor < 2) return;
  List<Value> resampled;
  follow_upstream({{x, along_axis(axis)}}, [&](Value value, Variation ways) -> Variation {
    const Remark& remark = value.node().remark;
    const bool resamples = remark.says == Remark::strided || remark.says == Remark::spread_out;
    if ((ways & remark.added) == 0 || (!resamples && remark.says != Remark::live_first)) return ways;
    if (resamples) resampled.push_back(value);
    return 0;
  });
  for (const Value value : resampled) {
    const Remark remark = value.node().remark;
    const int own_axis = std::countr_zero(remark.added);
    if (remark.says == Remark::spread_out) {
      require_start_on_stride(op, remark.first, own_axis, factor * remark.stride);
      continue;
    }
    refuse_where(starts_between_strides(remark.first, own_axis, remark.stride), op,
                 {"the padding before the sequence is no multiple of an earlier stride of ", remark.stride,
                  ", so its result would be shifted against that layer's input. Move the sequences to the front with "
                  "live_first(x, axis), or pad on the right."});
    require_start_on_stride(op, remark.first, own_axis, factor / remark.stride);
  }
}

/// Checks and notes that `result` is `source` spread out along `axis`.
inline Value spread_out(const char* op, Value result, Value source, int axis, Index factor) {
  if (!tracer().has_strided || factor < 2) return result;
  require_start_on_stride(op, source, axis, factor);
  return alias(result, {.says = Remark::spread_out, .first = source, .added = along_axis(axis), .stride = factor});
}

/// Where a reshape has made steps a part of the features, a row without a live one is still padding. A product would
/// take the mask for one that only leaves out terms, so the rows get a mask of their own, which the logic does not
/// absorb.
inline Value checked_frames(Value result, Value x) {
  const int last = result.rank() - 1;
  if (last < 1 || x.rank() < 2 || result.shape()[last] <= x.shape()[-1] || !varies_along(result.live(), last))
    return result;
  if ((source_of(result, 0, last) & padded_axes(x) & ~along_axis(x.rank() - 1)) == 0) return result;
  const int steps = common_axes(x.shape(), result.shape());
  if (result.rank() == x.rank() && steps == last - 1 && varies_along(x.live(), steps) && result.shape()[steps] > 0) {
    const Index stacked = x.shape()[steps] / result.shape()[steps];
    require_no_enclosed_padding("reshape", x, along_axis(steps));
    refuse_where(starts_between_strides(x, steps, stacked), "reshape",
                 {"the padding before the sequence is no multiple of the ", stacked,
                  " steps that it stacks, so each frame would get other steps. Move the sequences to the front with "
                  "live_first(x, axis), or pad on the right."});
  }
  return restrict(result, diagram::decide(live_rows(result, last).id, kAll, kNone, 0));
}

/// A user's reshape, in which one size may be -1.
SKIPGRAD_API Value checked_reshape(Value x, const Shape& wanted) {
  const Shape shape = complete_shape(x.shape(), wanted);
  const int axis = common_axes(x.shape(), shape);
  const bool lengthens_steps = axis > 0 && axis < std::min(x.rank(), shape.rank()) - 1 && x.shape()[axis] > 0;
  const Value result = checked_frames(reshape(x, shape), x);
  return spread_out("reshape", result, x, axis, lengthens_steps ? shape[axis] / x.shape()[axis] : 1);
}

}  // namespace skipgrad::detail
