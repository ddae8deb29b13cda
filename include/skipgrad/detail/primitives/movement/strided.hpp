#pragma once

// Ops that repeat or reorder entries: each result is a strided view of its input.

#include <cmath>
#include <numeric>

#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

/// The base of the kinds that copy a strided view of their input. Each has `view(input's shape, result's shape)`.
struct StridedView {
  static constexpr Traits kTraits{.rearranges = true};

  static int source_axis(Value /*result*/, int /*input*/, int axis) { return axis; }
};

/// The op leaves the first `same_axes` axes alone. If rows move but their features stay together, it fetches each row
/// from wherever the input stores it, so both store only their live rows.
inline Value emit_view(const Op& op, const Strided& view, Value x, int same_axes, Mask live) {
  const int last = view.shape.rank() - 1;
  const bool moves_rows = same_axes < last && (view.strides[last] == 0 || view.strides[last] == 1);
  return emit(op, {view.shape, x.dtype()},
              {.operands = {moves_rows ? looked_up(x) : x}, .live = live, .row_axes = moves_rows ? last : same_axes});
}

/// Repeats one number.
struct Fill {
  static constexpr const char* kName = "fill";
  static constexpr Traits kTraits{.entrywise = true};

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

struct Expand : StridedView {
  static constexpr const char* kName = "expand";
  static constexpr Traits kTraits{.rearranges = true, .repeats = true};

  static Strided view(const Shape& from, const Shape& to) { return {to, strides_of(from)}; }

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }

  static Mask needs(Value result, int /*input*/, Mask demand) {
    return any_over(demand, result.shape(), result.input(0).shape());
  }
};

SKIPGRAD_API Value expand(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x.rank() > shape.rank() || broadcast("expand", x.shape(), shape) != shape) {
    fail("expand", {x.shape(), " cannot grow to ", shape, ": only axes of size 1 can."});
  }
  if (x.shape().size() == 1)
    return emit(Fill{}, {shape, x.dtype()}, {.operands = {whole(x)}, .live = x.live(), .row_axes = row_axes_of(shape)});
  x = with_rank(x, shape.rank());
  return emit_view(Expand{}, Expand::view(x.shape(), shape), x, common_axes(x.shape(), shape), x.live());
}

SKIPGRAD_API Value full(DType dtype, const Shape& shape, double value) { return expand(scalar(dtype, value), shape); }

SKIPGRAD_API Value full_like(Value x, double value) {
  return alias(full(x.dtype(), x.shape(), value), {.says = Remark::like, .first = x});
}

/// A number that a user gives to fill entries with.
SKIPGRAD_API Value fill_value(const char* op, DType dtype, double value) {
  if (dtype == DType::i32) require_fits_int(op, value);
  if (dtype == DType::i32 && value != std::trunc(value))
    fail(op, {"the fill ", value, " is no int. Cast the value to float first, or round the fill."});
  return scalar(dtype, value);
}

/// The ints from 0 on.
inline Value numbered(Index count) {
  List<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant({{count}, DType::i32}, numbers.begin());
}

Value permute(Value x, List<int> order);

struct Permute : StridedView {
  static constexpr const char* kName = "permute";
  Shape inverse;  // for each axis of the input, where it went
  SKIPGRAD_ATTRIBUTES(inverse)

  Strided view(const Shape& from, const Shape& to) const {
    Shape strides = to;
    for (int axis = 0; axis < from.rank(); ++axis)
      strides = strides.with(static_cast<int>(inverse[axis]), strides_of(from)[axis]);
    return {to, strides};
  }

  void gradient(Backward& back) const { back.gradients[0] = permute(back.cotangent, {inverse.begin(), inverse.end()}); }
  Mask needs(Value /*result*/, int /*input*/, Mask demand) const {
    return permute_mask(demand, {inverse.begin(), inverse.end()});
  }
  int source_axis(Value /*result*/, int /*input*/, int axis) const { return position_of(inverse, axis); }
};

SKIPGRAD_API Value permute(Value x, List<int> order) {
  Shape inverse;
  while (inverse.rank() < x.rank()) inverse.push_back(-1);
  Shape shape;
  int same_axes = 0;
  if (static_cast<int>(order.size()) != x.rank())
    fail("permute", {x.shape(), " needs ", x.rank(), " axes, not ", order.size(), "."});
  for (int i = 0; i < x.rank(); ++i) {
    const int axis = order[i] = x.shape().resolve(order[i], "permute");
    if (inverse[axis] >= 0) fail("permute", {"axis ", axis, " of ", x.shape(), " is named twice."});
    inverse = inverse.with(axis, i);
    if (axis == i && same_axes == i) ++same_axes;
    shape.push_back(x.shape()[axis]);
  }
  if (same_axes == x.rank()) return x;
  const Permute op{{}, inverse};
  return emit_view(op, op.view(x.shape(), shape), x, same_axes, permute_mask(x.live(), order));
}

SKIPGRAD_API Value transpose(Value x, int a, int b) {
  List<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.shape().resolve(a, "transpose")], order[x.shape().resolve(b, "transpose")]);
  return permute(x, order);
}

Value flip(Value x, int axis);

inline Mask flip_mask(Mask mask, int axis, Index size) { return slice_mask(mask, axis, size - 1, size, -1); }

struct Flip : StridedView {
  static constexpr const char* kName = "flip";
  int axis;
  SKIPGRAD_ATTRIBUTES(axis)

  Strided view(const Shape& from, const Shape& /*to*/) const {
    const Shape strides = strides_of(from);
    return {from, strides.with(axis, -strides[axis]), (from[axis] - 1) * strides[axis]};
  }

  void gradient(Backward& back) const { back.gradients[0] = flip(back.cotangent, axis); }
  Mask needs(Value result, int /*input*/, Mask demand) const { return flip_mask(demand, axis, result.shape()[axis]); }
  bool mixes(Value /*result*/, int /*input*/, int own) const { return own == axis; }
};

SKIPGRAD_API Value flip(Value x, int axis) {
  axis = x.shape().resolve(axis, "flip");
  const Index size = x.shape()[axis];
  if (size < 2) return x;
  const Flip op{{}, axis};
  return emit_view(op, op.view(x.shape(), x.shape()), x, axis, flip_mask(x.live(), axis, size));
}

}  // namespace skipgrad::detail
