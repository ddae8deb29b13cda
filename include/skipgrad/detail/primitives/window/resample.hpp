#pragma once

// Windows that basic ops can express: interpolation, and a convolution that stops at resets.

#include "skipgrad/detail/primitives/movement/rearrange.hpp"
#include "skipgrad/detail/primitives/padding/lines.hpp"
#include "skipgrad/detail/primitives/window/convolve.hpp"

namespace skipgrad::detail {

/// Where each line's sequence starts on an axis, and how long it is with its holes. They are doubles that broadcast to
/// [rows..., 1].
struct SequenceExtent {
  Value first;
  Value length;
};

inline SequenceExtent extent_along(const char* op, Value x, int axis) {
  const Mask steps = live_rows(x, axis + 1);
  const Shape lines = x.shape().before(axis + 1);
  if (!varies_along(steps, axis)) return {scalar(DType::f64, 0), scalar(DType::f64, static_cast<double>(lines[axis]))};
  require_no_enclosed_padding(op, x, along_axis(axis));
  const Value places = restrict(expand(numbered(lines[axis]), lines), steps);
  const Reduced line(op, lines, {axis}, true);
  const Value first = widened(extreme(places, line, false, false));
  return {first, widened(extreme(places, line, true, false)) - first + 1};
}

/// To `size` steps, or if that is 0 by `scale`.
SKIPGRAD_API Value interpolate(Value x, int axis, Index size, double scale, bool is_linear, bool aligns_corners) {
  constexpr const char* kOp = "interpolate";
  axis = x.shape().resolve(axis, kOp);
  const bool has_size = size > 0;
  const auto [first, length] = extent_along(kOp, x, axis);
  const auto number = [](double value) { return scalar(DType::f64, value); };
  const Index total = has_size ? size : static_cast<Index>(static_cast<double>(x.shape()[axis]) * scale);
  if (x.shape()[axis] == 0 && total > 0) fail(kOp, {"axis ", axis, " of ", x.shape(), " has no step to repeat."});
  const Value count = has_size ? number(static_cast<double>(size)) : floor(length * scale);

  Value step = widened(with_rank(numbered(total), axis + 1));  // of the result's own sequence
  if (!has_size && first.rank() > 0) {
    step = step - floor(first * scale);
    step = restrict(step, raw_mask(less_equal(number(0), step)) & raw_mask(less(step, count)));
  }
  const auto in_source = [&](Value at) { return has_size ? at * length / count : at / number(scale); };
  const auto taken = [&, first = first, length = length](Value at) {
    const Value index = cast(minimum(at, length + -1, 1) + first, DType::i32, kOp);
    const Remark remark{.says = Remark::reshaped, .added = along_axes({axis + 1, x.rank()})};
    return gather_along(x, axis, reshape(index, padded(index.shape(), x.rank()), remark));
  };
  if (!is_linear) return taken(floor(in_source(step)));

  const Value place = aligns_corners ? step * (length + -1) / maximum(count + -1, number(1), 1)
                                     : maximum(in_source(step + 0.5) + -0.5, number(0), 1);
  const Value below = floor(place);
  const Value share = reshape(cast(place - below, x.dtype()), padded(place.shape(), x.rank()));
  return taken(below) * (1 - share) + taken(below + 1) * share;
}

/// A `convolve` over steps, in which a window sees only the steps between its own two resets. Each window becomes a
/// sequence of its taps.
SKIPGRAD_API Value convolve_between_resets(const char* op, Value x, Value reset, Value weight, Value bias,
                                           const WindowSizes& sizes, Index groups) {
  if (x.rank() < 2 || reset.shape() != x.shape().without(-1))
    fail(op, {"resets of ", reset.shape(), " do not fit an input of ", x.shape(), "."});
  const int axis = x.rank() - 2;
  const Index steps = x.shape()[axis];
  const Index reach = sizes.dilation[1] * (sizes.kernel[1] - 1);
  if (sizes.stride[1] != 1 || (!sizes.causal && 2 * sizes.padding[1] != reach))
    fail(op,
         {"resets need a result for each step: a stride of 1, and {.causal = true} or a padding of ", reach, " / 2."});
  require_no_enclosed_padding(op, x, along_axis(axis));
  const Mask live = live_rows(x, axis + 1);
  const Mask windows = first_to_last(live, axis, steps);
  const Value segment = cumsum(cast(spread(as_mask(reset) & live, reset.shape()), DType::f64), axis);

  List<Value> taps;
  for (Index tap = 0; tap < sizes.kernel[1]; ++tap) {
    const Index shift = std::clamp(tap * sizes.dilation[1] - (sizes.causal ? reach : reach / 2), -steps, steps);
    const auto shifted = [&](Value from) {
      const Value kept = slice(from, axis, std::max<Index>(0, shift), steps - std::abs(shift));
      return pad(kept, axis, std::max<Index>(0, -shift), std::max<Index>(0, shift), 0);
    };
    const Value seen = restrict(shifted(x), raw_mask(equal(shifted(segment), segment)));
    taps.push_back(unsqueeze(zero_fill(seen, windows), axis + 1));
  }
  const Value patches = with_mask(concat(taps, axis + 1), windows);
  return squeeze(convolve(op, patches, weight, bias, {sizes.kernel, {1, 1}, {0, 0}}, groups), axis + 1);
}

}  // namespace skipgrad::detail
