#pragma once

// Copies that change a value's shape or its rows, and keep its entries in order.

#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

struct Copy {
  static constexpr const char* kName = "copy";
  static constexpr Traits kTraits{.rearranges = true};
  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

/// A copy that belongs to a loop, although `x` is the same at every step.
inline Value in_frame(Value x, Id frame) {
  return emit(Copy{}, x.type(),
              {.operands = {x}, .live = x.live(), .row_axes = row_axes_of(x.shape()), .frame = frame});
}

inline int common_axes(const Shape& a, const Shape& b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

Value reshape(Value x, const Shape& shape);
Value reshape(Value x, const Shape& shape, const Remark& remark);

struct Reshape : Copy {
  static constexpr const char* kName = "reshape";

  static constexpr Traits kTraits{.rearranges = true, .reshapes = true};
  static void gradient(Backward& back) {
    const Remark& forward = back.result.node().remark;
    back.gradients[0] = reshape(back.cotangent, back.input(0).shape(),
                                {.says = Remark::reshaped, .dropped = forward.added, .added = forward.dropped});
  }

  static Mask needs(Value result, int /*input*/, Mask demand) {
    return reshape_mask(demand, result.shape(), result.input(0).shape());
  }

  static int source_axis(Value result, int /*input*/, int axis) {
    const Shape& from = result.input(0).shape();
    const Index before = result.shape().before(axis).size();
    int source = from.rank() - 1;
    while (source >= 0 && (from[source] == 1 || from.before(source).size() != before)) --source;
    return source;
  }
};

/// A reshape in which masked axes are joined or split. It fetches each live row from wherever that is stored.
struct ReshapeRows : Reshape {
  static constexpr const char* kName = "reshape_rows";
};

SKIPGRAD_API Value reshape(Value x, const Shape& shape) {
  const Shape& from = x.shape();
  if (from == shape) return x;
  const Mask live = reshape_mask(x.live(), from, shape);
  const int kept = common_axes(from, shape);
  if (const int masked = shape_of(live).rank(); masked > kept && masked < shape.rank())
    return emit(ReshapeRows{}, {shape, x.dtype()}, {.operands = {looked_up(x)}, .live = live, .row_axes = masked});
  return emit(Reshape{}, {shape, x.dtype()}, {.operands = {x}, .live = live, .row_axes = kept});
}

/// A reshape that says which axes of size 1 come and go.
SKIPGRAD_API Value reshape(Value x, const Shape& shape, const Remark& remark) {
  if (x.shape() == shape) return remark.says == Remark::reduced ? alias(x, remark) : x;
  const Value result = reshape(x, shape);
  graph().node(result).remark = remark;
  return result;
}

/// Fills in a size given as -1, and checks the rest.
inline Shape complete_shape(const Shape& from, const Shape& wanted) {
  Shape shape = wanted;
  const auto free = position_of(shape, -1);
  if (free < shape.rank()) shape = shape.with(free, from.size() / std::max<Index>(1, shape.without(free).size()));
  if (shape.size() != from.size())
    fail("reshape", {from, " has ", from.size(), " elements, which do not fill ", wanted, "."});
  return shape;
}

/// Adds leading axes, as broadcasting does.
inline Value with_rank(Value x, int rank) {
  const int added = std::max(0, rank - x.rank());
  return reshape(x, padded({}, added) + x.shape(), {.says = Remark::reshaped, .added = along_axes({0, added})});
}

SKIPGRAD_API Value unsqueeze(Value x, int axis) {
  axis = padded(x.shape(), x.rank() + 1).resolve(axis, "unsqueeze");
  return reshape(x, x.shape().inserted(axis, 1), {.says = Remark::reshaped, .added = along_axis(axis)});
}

SKIPGRAD_API Value squeeze(Value x, int axis) {
  const int own = x.shape().resolve(axis, "squeeze");
  if (x.shape()[own] != 1) fail("squeeze", {"axis ", axis, " of ", x.shape(), " does not have size 1."});
  return reshape(x, x.shape().without(own), {.says = Remark::reshaped, .dropped = along_axis(own)});
}

}  // namespace skipgrad::detail
