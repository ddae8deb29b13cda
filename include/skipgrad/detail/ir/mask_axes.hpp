#pragma once

// Moving the axes of masks. Each move is a kind that an Origin can name, and a function that applies it.

#include "skipgrad/detail/ir/emit.hpp"
#include "skipgrad/detail/ir/mask_bounds.hpp"

namespace skipgrad::detail {

/// A result whose entry at an index is the input's entry at `offset + index . strides`.
struct Strided {
  Shape shape;
  Shape strides;
  Index offset = 0;
  SKIPGRAD_ATTRIBUTES(shape, strides, offset)
};

struct RearrangeMask {
  static constexpr const char* kName = "mask_rearrange";
  static constexpr Traits kTraits{.rearranges = true, .merges = true};
  Strided view;
  SKIPGRAD_ATTRIBUTES(view)
};

/// A rearrangement whose entries stay in order.
struct ReshapeMask : RearrangeMask {
  static constexpr const char* kName = "mask_reshape";
};

inline Mask derived_mask(const Op& op, const Shape& shape, Node node) {
  node.is_mask = true;
  return {add_node(op, {shape}, node).id};
}

inline Mask rearrange_atom(Value atom, const Strided& view) {
  const Shape shape = trimmed(view.shape);
  const Shape strides = view.strides.before(shape.rank());
  bool in_order = view.offset == 0 && shape.size() == atom.shape().size();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    in_order = in_order && (shape[axis] == 1 || strides[axis] == strides_of(shape)[axis]);
  }
  // Undoing a reshape must give the first atom back, or equal masks would look different.
  if (in_order && atom.is<ReshapeMask>()) atom = atom.input(0);
  if (in_order && shape == trimmed(atom.shape())) return {atom.id};

  const Strided canonical{shape, in_order ? strides_of(shape) : strides, view.offset};
  return derived_mask(in_order ? Op(ReshapeMask{{canonical}}) : Op(RearrangeMask{canonical}), shape,
                      {.operands = {atom}});
}

struct PermuteAtoms {
  static constexpr const char* kName = "permute_atoms";
  List<int> order;
  SKIPGRAD_ATTRIBUTES(order)

  Mask derive(Mask mask) const { return move_atoms(mask, *this); }

  Mask move_atom(Value atom) const {
    const Shape own = padded(atom.shape(), Shape::kMaxRank);
    Strided view;
    for (const int axis : order) {
      view.shape.push_back(axis < 0 ? 1 : own[axis]);
      view.strides.push_back(axis < 0 ? 0 : strides_of(own)[axis]);
    }
    return rearrange_atom(atom, view);
  }

  Variation source_ways(Variation ways) const {
    Variation before = ways & ~kAlongAxes;
    for (int i = 0; i < std::ssize(order); ++i) {
      if (order[i] >= 0 && (ways & along_axis(i)) != 0) before |= along_axis(order[i]);
    }
    return before;
  }
};

/// Result axis i is axis `order[i]` of the mask, or a new one where that is -1. Axes left out must not vary.
inline Mask permute_mask(Mask mask, const List<int>& order) { return PermuteAtoms{order}.derive(mask); }

/// The mask of a value that gained an axis at `axis`, or lost one along which the mask did not vary.
inline Mask shift_axes(Mask mask, int axis, bool gained) {
  List<int> order;
  for (int i = 0; i < shape_of(mask).rank(); ++i) {
    if (i == axis && gained) order.push_back(-1);
    if (i != axis || gained) order.push_back(i);
  }
  return permute_mask(mask, order);
}

inline bool varies_along(Mask mask, int axis) { return extent(shape_of(mask), axis) != 1; }

/// The first `count` entries of its last axis. The places of the parts of a whole are made of these, so it is known
/// that they neither overlap nor leave a gap.
struct FirstEntries {
  static constexpr const char* kName = "mask_first";
  static constexpr Traits kTraits{.merges = true};
  Index count;
  SKIPGRAD_ATTRIBUTES(count)
};

inline Mask first_entries(int axis, Index count, Index size) {
  if (count <= 0 || count >= size) return count <= 0 ? kNone : kAll;
  return derived_mask(FirstEntries{count}, padded({}, axis) + Shape{size}, {});
}

struct SliceAtoms {
  static constexpr const char* kName = "slice_atoms";
  int axis;
  Index start;
  Index count;
  Index step;
  SKIPGRAD_ATTRIBUTES(axis, start, count, step)

  Mask derive(Mask mask) const { return move_atoms(mask, *this); }

  Mask move_atom(Value atom) const {
    if (extent(atom.shape(), axis) == 1) return {atom.id};
    if (atom.is<FirstEntries>() && step == 1 && count > 0)
      return first_entries(axis, atom.as<FirstEntries>().count - start, count);
    const Shape strides = strides_of(atom.shape());
    return rearrange_atom(
        atom, {atom.shape().with(axis, count), strides.with(axis, strides[axis] * step), start * strides[axis]});
  }
};

/// Takes `count` entries along an axis, `step` apart.
inline Mask slice_mask(Mask mask, int axis, Index start, Index count, Index step = 1) {
  return SliceAtoms{axis, start, count, step}.derive(mask);
}

/// The axes of a reshape fall into groups of equal size on both sides. Calls `f(axes before, axes after)` for each.
inline void for_each_group(const Shape& from, const Shape& to, Callback<void(Range, Range)> f) {
  for (int in = 0, out = 0; in < from.rank() && out < to.rank();) {
    if (from[in] == 1 || to[out] == 1) {
      const int in_end = in + (from[in] == 1 ? 1 : 0);
      const int out_end = out + (to[out] == 1 ? 1 : 0);
      f({std::exchange(in, in_end), in_end}, {std::exchange(out, out_end), out_end});
      continue;
    }
    int in_end = in + 1;
    int out_end = out + 1;
    while (from.before(in_end).size() != to.before(out_end).size()) {
      ++(from.before(in_end).size() < to.before(out_end).size() ? in_end : out_end);
    }
    f({std::exchange(in, in_end), in_end}, {std::exchange(out, out_end), out_end});
  }
}

Value spread(Mask mask, const Shape& shape);

/// An atom without the axes along which it only repeats itself. So a mask on rows is one again after they were merged
/// with the steps and split back.
inline Mask without_repeats(Mask atom) {
  if (!value_of(atom).is<RearrangeMask>()) return atom;
  Strided view = value_of(atom).as<RearrangeMask>().view;
  const Shape whole = view.shape;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape = view.shape.with(axis, 1);
  }
  return view.shape == whole ? atom : rearrange_atom(value_of(atom).input(0), view);
}

struct ReshapeAtoms {
  static constexpr const char* kName = "reshape_atoms";
  Shape from;
  Shape to;
  SKIPGRAD_ATTRIBUTES(from, to)

  Mask derive(Mask mask) const { return move_atoms(mask, *this); }

  /// It is spread over each group of axes in which it varies.
  Mask move_atom(Value atom) const {
    Shape spread;
    Shape moved;
    for_each_group(from, to, [&](Range in, Range out) {
      const bool varies = (variation_of(atom) & along_axes(in)) != 0;
      while (spread.rank() < in.end) spread.push_back(varies ? from[spread.rank()] : 1);
      while (moved.rank() < out.end) moved.push_back(varies ? to[moved.rank()] : 1);
    });
    const Shape strides = strides_of(padded(trimmed(atom.shape()), from.rank()));
    const Mask spread_out = rearrange_atom(atom, {padded(spread, from.rank()), strides});
    return without_repeats(rearrange_atom(value_of(spread_out), {moved, strides_of(moved)}));
  }

  Variation source_ways(Variation ways) const {
    Variation before = ways & ~kAlongAxes;
    for_each_group(from, to, [&](Range in, Range out) {
      if ((ways & along_axes(out)) != 0) before |= along_axes(in);
    });
    return before;
  }
};

inline Mask reshape_mask(Mask mask, const Shape& from, const Shape& to) {
  if (from.size() == 0) {  // only the axes that stay in place have anything to say
    const auto kept = std::mismatch(from.begin(), from.end(), to.begin(), to.end()).first - from.begin();
    const Mask steady = steady_part(mask, along_axes({kept, Shape::kMaxRank}));
    const auto empty_axis = position_of(to, 0);
    // An empty axis stays a masked one, which `pad` leaves dead.
    return steady == mask ? mask : steady & Mask{spread(kAll, padded({}, empty_axis) + Shape{0}).id};
  }
  return ReshapeAtoms{from, to}.derive(mask);
}

/// A mask spelled out to a shape. `as_mask` sees through it.
struct SpreadMask {
  static constexpr const char* kName = "mask_spread";
  static constexpr Traits kTraits{.entrywise = true, .rearranges = true, .merges = true};
};

inline Value spread(Mask mask, const Shape& shape) {
  if (value_of(mask).shape() == shape && value_of(mask).live() == kAll) return value_of(mask);
  if (!is_wide(shape)) return value_of(derived_mask(SpreadMask{}, shape, {.operands = {value_of(mask)}}));
  return value_of(
      derived_mask(SpreadMask{}, shape, {.operands = {looked_up(value_of(mask))}, .row_axes = shape.rank() - 1}));
}

/// What a bool value holds, live or not.
inline Mask raw_mask(Value flags) {
  flags = data_of(flags);
  return {flags.is<SpreadMask>() ? flags.input(0).id : flags.id};
}

/// Where a bool value is both live and true.
SKIPGRAD_API Mask as_mask(Value flags) { return raw_mask(flags) & flags.live(); }

/// Puts its input at `start` on a longer axis, and is false elsewhere.
struct PadMask {
  static constexpr const char* kName = "mask_pad";
  static constexpr Traits kTraits{.merges = true};
  int axis;
  Index start;
  SKIPGRAD_ATTRIBUTES(axis, start)
};

struct PlaceAtoms {
  static constexpr const char* kName = "place_atoms";
  int axis;
  Index start;
  Index size;
  SKIPGRAD_ATTRIBUTES(axis, start, size)

  Mask derive(Mask mask) const { return move_atoms(mask, *this); }

  Mask move_atom(Value atom) const {
    if (extent(atom.shape(), axis) == 1) return {atom.id};
    if (atom.is<FirstEntries>()) return first_entries(axis, start + atom.as<FirstEntries>().count, size);
    return derived_mask(PadMask{axis, start}, trimmed(atom.shape()).with(axis, size), {.operands = {atom}});
  }
};

/// Moves a mask's `count` entries along to `start` on an axis of `size`. It is unspecified at the others.
inline Mask place_mask(Mask mask, int axis, Index start, Index count, Index size) {
  return count == size ? mask : PlaceAtoms{axis, start, size}.derive(mask);
}

/// The inverse of `slice_mask`: places `count` entries on an axis of `size`, and leaves the others dead.
inline Mask pad_mask(Mask mask, int axis, Index start, Index count, Index size) {
  if (count == size) return mask;
  if (count == 0) return kNone;
  const Mask inside = place_mask(mask, axis, start, count, size);
  const Mask not_before = ~first_entries(axis, start, size);
  return inside & not_before & first_entries(axis, start + count, size);
}

}  // namespace skipgrad::detail
