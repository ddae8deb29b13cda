#pragma once

// Reductions. They see live entries only. One over none is dead, unless it reduces to a scalar, which is then 0.

#include <vector>

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

/// Empty for all the axes.
using AxisList = std::vector<int>;

/// The shapes of a reduction.
struct Reduced {
  Shape kept;  // with 1 for each reduced axis
  Shape result;
  std::array<bool, Shape::kMaxRank> reduces{};
  bool to_scalar = true;
  Remark remark{.says = Remark::reduced};

  Reduced(const char* op, const Shape& from, const AxisList& axes, bool keepdim) {
    reduces.fill(axes.empty());
    for (const int axis : axes) {
      if (std::exchange(reduces[from.resolve(axis, op)], true))
        fail(op, {"axis ", axis, " of ", from, " is named twice."});
    }
    for (int axis = 0; axis < from.rank(); ++axis) {
      kept.push_back(reduces[axis] ? 1 : from[axis]);
      if (keepdim || !reduces[axis]) result.push_back(kept[axis]);
      to_scalar = to_scalar && reduces[axis];
      if (reduces[axis]) remark.dropped |= along_axis(axis);
    }
    remark.added = keepdim ? remark.dropped : 0;
    remark.op = op;
  }

  /// How many live entries of `x` go into each entry of `kept`.
  Value count(Value x, DType dtype) const;

  Value finish(Value reduced) const { return reshape(to_scalar ? zero_fill(reduced) : reduced, result, remark); }
};

/// How many live entries go into each entry of `kept`. It has 1 for the axes along which that cannot vary.
inline Value count_live(Value x, const Shape& kept, DType dtype) {
  const Shape own = padded(shape_of(x.live()), x.rank());
  Shape counted;
  Index repeats = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    counted.push_back(kept[axis] == 1 ? 1 : own[axis]);
    if (kept[axis] == 1 && own[axis] == 1) repeats *= x.shape()[axis];
  }
  if (x.live() == kAll && x.shape().size() > 0) return scalar(dtype, static_cast<double>(repeats));
  const Mask rows = is_wide(own) ? steady_part(x.live(), along_axis(own.rank() - 1)) : kAll;
  const Value flags = cast(restrict(spread(x.live(), own), rows), DType::f64);
  return cast(zero_fill(sum_to(flags, counted)), dtype, "live_count") * static_cast<double>(repeats);
}

inline Value Reduced::count(Value x, DType dtype) const {
  return alias(count_live(x, kept, dtype), {.says = Remark::counted, .first = x, .dropped = remark.dropped});
}

SKIPGRAD_API Value sum(Value x, const AxisList& axes = {}, bool keepdim = false) {
  const Reduced reduced("sum", x.shape(), axes, keepdim);
  if (x.dtype() == DType::i32) return reduced.finish(cast(sum_to(widened(x), reduced.kept), DType::i32, "sum"));
  return reduced.finish(sum_to(x, reduced.kept));
}

SKIPGRAD_API Value mean(Value x, const AxisList& axes = {}, bool keepdim = false) {
  const Reduced reduced("mean", x.shape(), axes, keepdim);
  const Value count = reduced.count(x, x.dtype());
  const Value result = reduced.finish(sum_to(x, reduced.kept) / count);
  if (reduced.to_scalar && result.frame() == kTopFrame) graph().node(result).mean_of = x;
  return result;
}

/// `x` less its mean. A large mean rounds by much of a small spread, so what is left of it is taken off too.
inline Value centred(Value x, const AxisList& axes) {
  const Value roughly = x - stop_gradient(mean(x, axes, true));
  return roughly - mean(roughly, axes, true);
}

SKIPGRAD_API Value last_live(Value x, int axis) {
  axis = x.shape().resolve(axis, "last_live");
  const Index size = x.shape()[axis];
  if (size > 0 && !varies_along(x.live(), axis)) return select(x, axis, -1);
  const Mask later =
      size < 2 ? kNone : pad_mask(slice_mask(up_to_last(x.live(), axis), axis, 1, size - 1), axis, 0, size - 1, size);
  const Value last = sum(restrict(x, ~later), {axis});  // which is live just where the line has a live entry
  return x.rank() == 1
             ? last
             : with_mask(last, shift_axes(any_over(x.live(), x.shape(), x.shape().with(axis, 1)), axis, false));
}

/// `wanted` where any live flag is that, and elsewhere its opposite.
SKIPGRAD_API Value any_is(bool wanted, Value flags, const AxisList& axes, bool keepdim) {
  const Reduced reduced(wanted ? "any" : "all", flags.shape(), axes, keepdim);
  const auto over_axes = [&](Mask mask) { return any_over(mask, flags.shape(), reduced.kept); };
  const Mask found = over_axes((wanted ? raw_mask(flags) : ~raw_mask(flags)) & flags.live());
  const Value result = spread(reshape_mask(wanted ? found : ~found, reduced.kept, reduced.result), reduced.result);
  return reduced.to_scalar ? result
                           : restrict(result, reshape_mask(over_axes(flags.live()), reduced.kept, reduced.result));
}

SKIPGRAD_API Value live_count(Value x, const AxisList& axes, bool keepdim, DType dtype) {
  const Reduced reduced("live_count", x.shape(), axes, keepdim);
  return reshape(expand(reduced.count(x, dtype), reduced.kept), reduced.result, reduced.remark);
}

}  // namespace skipgrad::detail
