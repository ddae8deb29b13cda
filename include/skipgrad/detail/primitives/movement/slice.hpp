#pragma once

// Ops that take values apart and join them.

#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

Value slice(Value x, int axis, Index start, Index count);

/// The base of the kinds that lay their inputs along an axis, with zeros around them. If the mask varies along that
/// axis or a later one, they fetch each row from wherever its input stores it.
struct Joining {
  static constexpr Traits kTraits{.fuses = true};
  int axis;
  int parts;
  Index start;  // of the first
  SKIPGRAD_ATTRIBUTES(axis, parts, start)

  /// Where an input lies along the axis.
  Range place_of(Value result, int input) const {
    Range place{start, start};
    for (int i = 0; i <= input; ++i) place = {place.end, place.end + result.input(i).shape()[axis]};
    return place;
  }

  void gradient(Backward& back) const {
    for (int i = 0; i < parts; ++i) {
      const Range place = place_of(back.result, i);
      back.give(i, [&] { return slice(back.cotangent, axis, place.begin, place.size()); });
    }
  }

  Mask needs(Value result, int input, Mask demand) const {
    const Range place = place_of(result, input);
    return slice_mask(demand, axis, place.begin, place.size());
  }

  static int source_axis(Value /*result*/, int /*input*/, int own) { return own; }
  bool mixes(Value /*result*/, int /*input*/, int own) const { return own == axis; }
};

struct Concat : Joining {
  static constexpr const char* kName = "concat";
};

struct Unslice : Joining {
  static constexpr const char* kName = "pad";
};

/// `op` is of a kind that is built on Joining.
inline Value emit_joining(const Op& op, const List<Value>& parts, const Type& type, Mask live) {
  const int axis = static_cast<const Joining*>(op.attributes)->axis;
  const int masked = std::min(shape_of(live).rank(), type.shape.rank() - 1);
  Node node{.live = live, .row_axes = std::max(axis, masked)};
  for (const Value part : parts) node.operands.push_back(masked > axis ? looked_up(part) : part);
  return emit(op, type, node);
}

struct Slice : StridedView {
  static constexpr const char* kName = "slice";
  int axis;
  Index start;
  SKIPGRAD_ATTRIBUTES(axis, start)

  Strided view(const Shape& from, const Shape& to) const {
    return {to, strides_of(from), start * strides_of(from)[axis]};
  }

  void gradient(Backward& back) const {
    back.gradients[0] = emit_joining(Unslice{{axis, 1, start}}, {back.cotangent}, back.input(0).type(),
                                     needs(back.result, 0, back.cotangent.live()));
  }

  bool mixes(Value /*result*/, int /*input*/, int own) const { return own == axis; }
  /// Features that are left out get a zero gradient rather than none, which keeps masks to whole rows.
  Mask needs(Value result, int /*input*/, Mask demand) const {
    const Shape& from = result.input(0).shape();
    const Index count = result.shape()[axis];
    const bool features = axis >= row_axes_of(from) && !varies_along(demand, axis) && count > 0;
    return features ? demand : pad_mask(demand, axis, start, count, from[axis]);
  }
};

SKIPGRAD_API Value slice(Value x, int axis, Index start, Index count) {
  const Shape& from = x.shape();
  if (count == from[axis]) return x;
  const Slice op{{}, axis, start};
  return emit_view(op, op.view(from, from.with(axis, count)), x, axis, slice_mask(x.live(), axis, start, count));
}

SKIPGRAD_API Value select(Value x, int axis, Index index) {
  axis = x.shape().resolve(axis, "select");
  const Index size = x.shape()[axis];
  if (index < -size || index >= size)
    fail("select", {"index ", index, " is outside axis ", axis, " of ", x.shape(), "."});
  return squeeze(slice(x, axis, index < 0 ? index + size : index, 1), axis);
}

SKIPGRAD_API Value concat(const List<Value>& parts, int axis) {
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
  for (Index i = std::ssize(parts) - 1, end = total; !one_mask && i >= 0; end -= sizes[i--]) {
    if (sizes[i] == 0) continue;
    const Mask own = place_mask(parts[i].live(), axis, end - sizes[i], sizes[i], total);
    live = choose(first_entries(axis, end, total), own, live);
  }
  return emit_joining(Concat{{axis, static_cast<int>(parts.size()), 0}}, parts,
                      {first.shape().with(axis, total), first.dtype()}, live);
}

/// Cuts the features in one pass, so that the gradient is one concat and not a sum of padded pieces.
struct Split {
  static constexpr const char* kName = "split";
  static constexpr Traits kTraits{.fuses = true};
  int parts;
  SKIPGRAD_ATTRIBUTES(parts)

  void gradient(Backward& back) const {
    List<Value> pieces = aligned_cotangents(back, parts);
    for (int i = 0; i < parts; ++i) {
      const Value g = back.cotangents[i];
      if (g && varies_along(g.live(), back.result.node().row_axes)) pieces[i] = g;
    }
    back.gradients[0] = concat(pieces, -1);
  }
};

SKIPGRAD_API List<Value> split(Value x, const List<Index>& sizes, int axis) {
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
      contains(sizes, 0)) {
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
SKIPGRAD_API List<Value> split(Value x, Index size, int axis) {
  if (size <= 0) fail("split", {"a piece cannot have size ", size, "."});
  List<Index> sizes;
  for (Index left = x.shape()[x.shape().resolve(axis, "split")]; left > 0; left -= size)
    sizes.push_back(std::min(left, size));
  return split(x, sizes, axis);
}

}  // namespace skipgrad::detail
