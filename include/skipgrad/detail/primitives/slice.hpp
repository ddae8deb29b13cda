#pragma once

// Ops that take values apart and join them.

#include "skipgrad/detail/primitives/where.hpp"

namespace skipgrad::detail {

Value slice(Value x, int axis, Index start, Index count);

/// Joins the rows of its inputs end to end.
struct Concat {
  static constexpr const char* kName = "concat";
  int parts;

  std::string describe() const { return join({parts, " parts"}); }

  void run(const Call& call) const {
    std::byte* out = call.outputs[0];
    for (Index row = 0; row < call.rows; ++row) {
      for (int i = 0; i < parts; out += call.in_row(i++).bytes)
        copy_bytes(out, call.inputs[i] + row * call.in_row(i).bytes, call.in_row(i).bytes);
    }
  }

  /// Where an input lies along the axis.
  static Range place_of(Value result, int input) {
    Range place;
    for (int i = 0; i <= input; ++i) place = {place.end, place.end + result.input(i).shape()[result.node().row_axes]};
    return place;
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    for (int i = 0; i < parts; ++i) {
      const Range place = place_of(back.result, i);
      back.give(i, [&] { return slice(back.cotangent, back.result.node().row_axes, place.begin, place.size()); });
    }
  }

  static Mask needs(Value result, int input, Mask demand) {
    const Range place = place_of(result, input);
    return slice_mask(demand, result.node().row_axes, place.begin, place.size());
  }
};

/// Puts each row of its input between zeros.
struct Unslice {
  static constexpr const char* kName = "pad";
  Index start;   // along the first axis after the rows
  Index offset;  // in bytes

  std::string describe() const { return join({"at ", start}); }

  void run(const Call& call) const {
    const Index bytes = call.in_row(0).bytes;
    for (Index row = 0; row < call.rows; ++row) {
      std::byte* out = call.outputs[0] + row * call.out_row().bytes;
      zero_bytes(out, offset);
      copy_bytes(out + offset, call.inputs[0] + row * bytes, bytes);
      zero_bytes(out + offset + bytes, call.out_row().bytes - offset - bytes);
    }
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes;
    back.gradients[0] = slice(back.cotangent, axis, start, back.input(0).shape()[axis]);
  }

  Mask needs(Value result, int /*input*/, Mask demand) const {
    const int axis = result.node().row_axes;
    return slice_mask(demand, axis, start, result.input(0).shape()[axis]);
  }
};

struct Slice : StridedView {
  static constexpr const char* kName = "slice";
  int axis;
  Index start;

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const Type& from = back.input(0).type();
    const Unslice op{start, start * from.shape.from(axis + 1).size() * bytes_of(from.dtype)};
    back.gradients[0] =
        emit(op, from,
             {.operands = {back.cotangent}, .live = needs(back.result, 0, back.cotangent.live()), .row_axes = axis});
  }

  /// Features that are left out get a zero gradient rather than none, which keeps masks to whole rows.
  Mask needs(Value result, int /*input*/, Mask demand) const {
    const Shape& from = result.input(0).shape();
    const Index count = result.shape()[axis];
    const bool features = axis >= row_axes_of(from) && !varies_along(demand, axis) && count > 0;
    return features ? demand : pad_mask(demand, axis, start, count, from[axis]);
  }
};

SKIPGRAD_FUNC Value slice(Value x, int axis, Index start, Index count) {
  const Shape& from = x.shape();
  if (count == from[axis]) return x;
  const Strided view{from.with(axis, count), strides_of(from), start * strides_of(from)[axis]};
  return emit_view(Slice{{view, axis}, axis, start}, x, axis, slice_mask(x.live(), axis, start, count));
}

SKIPGRAD_FUNC Value select(Value x, int axis, Index index) {
  axis = x.shape().resolve(axis, "select");
  const Index size = x.shape()[axis];
  if (index < -size || index >= size)
    fail("select", {"index ", index, " is outside axis ", axis, " of ", x.shape(), "."});
  return reshape(slice(x, axis, index < 0 ? index + size : index, 1), x.shape().without(axis));
}

SKIPGRAD_FUNC Value concat(const List<Value>& parts, int axis) {
  if (parts.empty()) fail("concat", {"there is nothing to join."});
  const Value first = parts.front();
  axis = first.shape().resolve(axis, "concat");
  List<Index> sizes;
  bool one_mask = !varies_along(first.live(), axis);
  for (const Value part : parts) {
    if (part.rank() != first.rank() || part.shape().without(axis) != first.shape().without(axis)) {
      fail("concat",
           {first.shape(), " and ", part.shape(), " differ outside axis ", axis, ". Use expand to broadcast."});
    }
    sizes.push_back(part.shape()[axis]);
    one_mask = one_mask && part.live() == first.live();
  }
  if (parts.size() == 1) return first;
  if (parts.size() > kMaxOperands) {
    const auto middle = parts.begin() + static_cast<Index>(parts.size() / 2);
    const Value front = concat({parts.begin(), middle}, axis);
    return concat({front, concat({middle, parts.end()}, axis)}, axis);
  }
  const Index total = std::accumulate(sizes.begin(), sizes.end(), Index{0});
  Mask live = one_mask ? first.live() : kNone;
  for (Index i = 0, start = 0; !one_mask && i < std::ssize(parts); start += sizes[i++]) {
    live = live | pad_mask(parts[i].live(), axis, start, sizes[i], total);
  }
  Node node{.live = live, .row_axes = axis};
  for (const Value part : parts) node.operands.push_back(part);
  return emit(Concat{node.operands.size()}, {first.shape().with(axis, total), first.dtype()}, node);
}

/// Cuts the features in one pass, so that the gradient is one concat and not a sum of padded pieces.
struct Split {
  static constexpr const char* kName = "split";
  int parts;

  std::string describe() const { return join({parts, " parts"}); }

  void run(const Call& call) const {
    const std::byte* in = call.inputs[0];
    for (Index row = 0; row < call.rows; ++row) {
      for (int i = 0; i < parts; in += call.out_row(i++).bytes) {
        if (call.outputs[i]) copy_bytes(call.outputs[i] + row * call.out_row(i).bytes, in, call.out_row(i).bytes);
      }
    }
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    List<Value> pieces = aligned_cotangents(back, parts);
    for (int i = 0; i < parts; ++i) {
      const Value g = back.cotangents[i];
      if (g && varies_along(g.live(), back.result.node().row_axes)) pieces[i] = g;
    }
    back.gradients[0] = concat(pieces, -1);
  }
};

SKIPGRAD_FUNC List<Value> split(Value x, const List<Index>& sizes, int axis) {
  axis = x.shape().resolve(axis, "split");
  List<Shape> shapes;
  Index total = 0;
  for (const Index size : sizes) {
    if (size < 0) fail("split", {"a piece cannot have size ", size, "."});
    shapes.push_back(x.shape().with(axis, size));
    total += size;
  }
  if (total != x.shape()[axis])
    fail("split", {"sizes that add up to ", total, " do not cover axis ", axis, " of ", x.shape(), "."});
  List<Value> parts;
  if (axis < row_axes_of(x.shape()) || varies_along(x.live(), axis) || sizes.size() > kMaxOperands ||
      std::count(sizes.begin(), sizes.end(), 0) > 0) {
    for (Index i = 0, start = 0; i < std::ssize(sizes); start += sizes[i++])
      parts.push_back(slice(x, axis, start, sizes[i]));
    return parts;
  }
  for (const Shape& shape : shapes) {
    parts.push_back(parts.empty() ? emit(Split{static_cast<int>(sizes.size())}, {shape, x.dtype()},
                                         {.operands = {x}, .live = x.live(), .row_axes = axis})
                                  : emit_result(parts[0], {shape, x.dtype()}));
  }
  return parts;
}

/// Pieces of `size`, and a last one of what remains.
SKIPGRAD_FUNC List<Value> split(Value x, Index size, int axis) {
  if (size <= 0) fail("split", {"a piece cannot have size ", size, "."});
  List<Index> sizes;
  for (Index left = x.shape()[x.shape().resolve(axis, "split")]; left > 0; left -= size)
    sizes.push_back(std::min(left, size));
  return split(x, sizes, axis);
}

SKIPGRAD_FUNC void warn_if_from_end(const char* op, Value x, int axis, Index position) {
  if (position >= 0 || !varies_along(x.live(), x.shape().resolve(axis, op))) return;
  warn(op, {"position ", position, " counts from the end of masked axis ", axis, " of ", x.shape(),
            ", so it depends on the padding. Use last_live, or causal padding in place of trimming."});
}

}  // namespace skipgrad::detail
