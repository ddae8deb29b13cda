#pragma once

// Moving and reducing the axes of masks.

#include "skipgrad/detail/ir/emit.hpp"
#include "skipgrad/detail/ir/mask_bounds.hpp"
#include "skipgrad/detail/ir/strided_copy.hpp"

namespace skipgrad::detail {

struct RearrangeMask : StridedCopy {
  static constexpr const char* kName = "mask_rearrange";
  static constexpr Traits kTraits{.rearranges = true, .merges = true};
  using StridedCopy::StridedCopy;
};

/// The same for entries that stay in order.
struct ReshapeMask : RearrangeMask {
  static constexpr const char* kName = "mask_reshape";
  using RearrangeMask::RearrangeMask;
};

SKIPGRAD_FUNC Mask derived_mask(const Op& op, const Shape& shape, Node node) {
  node.is_mask = true;
  return {graph().add(op, {shape}, node).id};
}

SKIPGRAD_FUNC Mask rearrange_atom(Value atom, const Strided& view) {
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
  return derived_mask(in_order ? Op(ReshapeMask(canonical, 0)) : Op(RearrangeMask(canonical, 0)), shape,
                      {.operands = {atom}});
}

/// Result axis i is axis `order[i]` of the mask, or a new one where that is -1. Axes left out must not vary.
SKIPGRAD_FUNC Mask permute_mask(Mask mask, const List<int>& order) {
  const auto undo = [=](Variation ways) {
    Variation before = ways & ~kAlongAxes;
    for (int i = 0; i < std::ssize(order); ++i)
      before |= order[i] >= 0 && ways & along_axis(i) ? along_axis(order[i]) : 0;
    return before;
  };
  const auto move = [=](Value atom) {
    const Shape own = padded(atom.shape(), Shape::kMaxRank);
    Strided view;
    for (const int axis : order) {
      view.shape.push_back(axis < 0 ? 1 : own[axis]);
      view.strides.push_back(axis < 0 ? 0 : strides_of(own)[axis]);
    }
    return rearrange_atom(atom, view);
  };
  return move_atoms(mask, move, undo);
}

/// The mask of a value that gained an axis at `axis`, or lost one along which the mask did not vary.
SKIPGRAD_FUNC Mask shift_axes(Mask mask, int axis, bool gained) {
  List<int> order;
  for (int i = 0; i < shape_of(mask).rank(); ++i) {
    if (i == axis && gained) order.push_back(-1);
    if (i != axis || gained) order.push_back(i);
  }
  return permute_mask(mask, order);
}

SKIPGRAD_FUNC bool varies_along(Mask mask, int axis) { return extent(shape_of(mask), axis) != 1; }

/// The first `count` entries of its last axis. The places of the parts of a whole are made of these, so it is known
/// that they neither overlap nor leave a gap.
struct FirstEntries {
  static constexpr const char* kName = "mask_first";
  static constexpr Traits kTraits{.merges = true};
  Index count;

  std::string describe() const { return join({count}); }

  void run(const Call& call) const {
    zero_bytes(call.outputs[0], call.out_row().bytes);
    std::fill_n(call.out<bool>(), count, true);
  }
};

SKIPGRAD_FUNC Mask first_entries(int axis, Index count, Index size) {
  if (count <= 0 || count >= size) return count <= 0 ? kNone : kAll;
  return derived_mask(FirstEntries{count}, padded({}, axis) + Shape{size}, {});
}

/// Takes `count` entries along an axis, `step` apart.
SKIPGRAD_FUNC Mask slice_mask(Mask mask, int axis, Index start, Index count, Index step = 1) {
  return move_atoms(mask, [=](Value atom) {
    if (extent(atom.shape(), axis) == 1) return Mask{atom.id};
    if (atom.is<FirstEntries>() && step == 1 && count > 0)
      return first_entries(axis, atom.as<FirstEntries>().count - start, count);
    const Shape strides = strides_of(atom.shape());
    return rearrange_atom(
        atom, {atom.shape().with(axis, count), strides.with(axis, strides[axis] * step), start * strides[axis]});
  });
}

/// The axes of a reshape fall into groups of equal size on both sides. Calls `f(axes before, axes after)` for each.
SKIPGRAD_FUNC void for_each_group(const Shape& from, const Shape& to, Callback<void(Range, Range)> f) {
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

constexpr Variation along_axes(Range axes) { return (Variation{1} << axes.end) - (Variation{1} << axes.begin); }

Value spread(Mask mask, const Shape& shape);

/// An atom without the axes along which it only repeats itself. So a mask on rows is one again after they were merged
/// with the steps and split back.
SKIPGRAD_FUNC Mask without_repeats(Mask atom) {
  if (!value_of(atom).is<RearrangeMask>()) return atom;
  Strided view = value_of(atom).as<RearrangeMask>().view;
  const Shape whole = view.shape;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape = view.shape.with(axis, 1);
  }
  return view.shape == whole ? atom : rearrange_atom(value_of(atom).input(0), view);
}

SKIPGRAD_FUNC Mask reshape_mask(Mask mask, const Shape& from, const Shape& to) {
  if (from.size() == 0) {  // only the axes that stay in place have anything to say
    const auto kept = std::mismatch(from.begin(), from.end(), to.begin(), to.end()).first - from.begin();
    const Mask steady = steady_part(mask, along_axes({kept, Shape::kMaxRank}));
    const auto empty_axis = static_cast<int>(std::find(to.begin(), to.end(), 0) - to.begin());
    // An empty axis stays a masked one, which `pad` leaves dead.
    return steady == mask ? mask : steady & Mask{spread(kAll, padded({}, empty_axis) + Shape{0}).id};
  }
  const auto undo = [=](Variation ways) {
    Variation before = ways & ~kAlongAxes;
    for_each_group(from, to, [&](Range in, Range out) { before |= ways & along_axes(out) ? along_axes(in) : 0; });
    return before;
  };
  const auto move = [=](Value atom) {  // it is spread over each group in which it varies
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
  };
  return move_atoms(mask, move, undo);
}

/// A mask spelled out to a shape. `as_mask` sees through it.
struct SpreadMask : StridedCopy {
  static constexpr const char* kName = "mask_spread";
  static constexpr Traits kTraits{.entrywise = true, .rearranges = true, .merges = true};
  using StridedCopy::StridedCopy;

  /// If it is wide, it walks through its rows.
  void run(const Call& call) const {
    if (call.types->row_axes == 0) return StridedCopy::run(call);
    const Index width = call.out_row().size;
    const bool repeats = view.strides[-1] == 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      std::byte* out = call.outputs[0] + i * width;
      call.lookups[0].read(step, walk.offsets_of(row)[0], repeats ? 1 : width, out);
      if (repeats) std::memset(out, static_cast<int>(*out), static_cast<std::size_t>(width));
    });
  }
};

SKIPGRAD_FUNC Value spread(Mask mask, const Shape& shape) {
  if (value_of(mask).shape() == shape && value_of(mask).live() == kAll) return value_of(mask);
  const Shape strides = strides_of(padded(shape_of(mask), shape.rank()));
  if (!is_wide(shape))
    return value_of(derived_mask(SpreadMask({shape, strides}, 0), shape, {.operands = {value_of(mask)}}));
  SpreadMask op({shape, strides}, 0);
  op.walk = {shape.without(-1), {strides.without(-1)}};
  return value_of(derived_mask(op, shape, {.operands = {looked_up(value_of(mask))}, .row_axes = shape.rank() - 1}));
}

/// What a bool value holds, live or not.
SKIPGRAD_FUNC Mask raw_mask(Value flags) {
  flags = data_of(flags);
  return {flags.is<SpreadMask>() ? flags.input(0).id : flags.id};
}

/// Where a bool value is both live and true.
SKIPGRAD_FUNC Mask as_mask(Value flags) { return raw_mask(flags) & flags.live(); }

/// Ors each entry of the input into the entry `offset + index . strides` of the result, which is otherwise false.
struct ScatterMask {
  static constexpr const char* kName = "mask_pad";
  static constexpr Traits kTraits{.merges = true};
  Strided view;
  StridedWalk<2> walk;

  ScatterMask(const Shape& own, const Strided& into)
      : view(into), walk(into.shape, {strides_of(padded(own, into.shape.rank())), into.strides}) {}

  std::string describe() const { return join({view.shape, " by strides ", view.strides, " from ", view.offset}); }

  void run(const Call& call) const { scatter(call, call.rows, call.out_row().size); }

  void scatter(const Call& call, Index results, Index out_step) const {
    zero_bytes(call.outputs[0], results * call.out_row().size);
    const Index in_stride = walk.run_strides()[0];
    const Index out_stride = walk.run_strides()[1];
    const Index length = walk.run_length();
    for (Index row = 0; row < call.rows; ++row) {
      walk.for_each_run([&](Index /*flat*/, const auto& at) {
        const auto* in = call.in<std::uint8_t>(0) + row * call.in_row(0).size + at[0];
        auto* out = call.out<std::uint8_t>() + row * out_step + view.offset + at[1];
        if (out_stride == 0 && in_stride == 1) {
          *out |= std::memchr(in, 1, static_cast<std::size_t>(length)) ? 1 : 0;
        } else {
          for (Index i = 0; i < length; ++i) out[i * out_stride] |= in[i * in_stride];
        }
      });
    }
  }
};

struct AnyOverAxes : ScatterMask {
  static constexpr const char* kName = "mask_any";
  static constexpr Traits kTraits{.entrywise = true, .merges = true};
  using ScatterMask::ScatterMask;
};

/// The same for a wide mask, of which it reads the rows that are stored.
struct AnyOverWide : AnyOverAxes {
  static constexpr const char* kName = "mask_any_of_rows";

  AnyOverWide(const Shape& own, const Shape& kept) : AnyOverAxes(own, {own, strides_of(kept)}) {
    walk = {own.without(-1), {strides_of(own).without(-1), view.strides.without(-1)}};
  }

  static Execution execution(Value result) { return {.scratch = result.input(0).shape()[-1], .counts_bytes = true}; }

  void run(const Call& call) const {
    using Flag = std::uint8_t;
    const Index width = view.shape[-1];
    const Lookup& flags = call.lookups[0];
    const bool in_pieces = flags.packed->row_bytes < width;
    Index read = call.rows * call.out_row().size;
    zero_bytes(call.outputs[0], read);
    call.for_each_row([&](Index i, Index step, Index /*row*/) {
      Packed::Cursor stored(*flags.packed, flags.own_step(step), 0, width);
      for (Index row = 0; row < walk.size(); ++row) {
        const std::byte* line = in_pieces ? call.scratch<std::byte>() : stored.next();
        if (!line) continue;
        if (in_pieces) flags.read(step, row * width, width, call.scratch<std::byte>());
        Flag* out = call.out<Flag>() + i * call.out_row().size + walk.offsets_of(row)[1];
        view.strides[-1] == 0 ? void(*out |= std::memchr(line, 1, static_cast<std::size_t>(width)) ? 1 : 0)
                              : map_spans(width, out, std::bit_or<Flag>(), Span<Flag>(out, 1), Span<Flag>(line, 1));
        read += width;
      }
    });
    *call.bytes += read;
  }
};

struct AnyOverSteps : ScatterMask {
  static constexpr const char* kName = "mask_any_step";
  static constexpr Traits kTraits{.role = Role::fold, .entrywise = true, .merges = true};
  using ScatterMask::ScatterMask;

  void run(const Call& call) const { scatter(call, 1, 0); }
};

/// Reduces the mask of a value of shape `from` with "any", along the axes that `to` lacks or has as 1.
SKIPGRAD_FUNC Mask any_over(Mask mask, const Shape& from, const Shape& to) {
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] == 0 && extent(to, axis) == 1) return kNone;
  }
  const auto reduce = [&](Value part) {
    const Shape own = trimmed(part.shape());
    Shape shape;
    for (int axis = 0; axis < own.rank(); ++axis) shape.push_back(extent(to, axis) == 1 ? 1 : own[axis]);
    const bool wide = is_wide(own) && own == part.shape();
    const Mask any =
        derived_mask(wide ? Op(AnyOverWide(own, shape)) : Op(AnyOverAxes(own, {own, strides_of(shape)})),
                     trimmed(shape), {.operands = {wide ? looked_up(part) : part}, .logic = {.has_any = true}});
    return diagram::with_origin(any, {{part.id}, [=](Mask steady) { return any_over(steady, from, to); }});
  };
  const auto varies = [&](Value atom) { return !fits_left(trimmed(atom.shape()), to); };
  // Flags for each entry are reduced together with the masks on their rows, so that dead rows are not read.
  if (const Shape own = shape_of(mask);
      is_wide(own) && diagram::weight(mask) > 0 && varies(value_of(mask)) && value_of(mask).input(0).shape() == own)
    return reduce(value_of(mask)) & any_over(steady_part(mask, along_axis(own.rank() - 1)), from, to);
  return reduce_atoms(mask, varies, reduce);
}

/// Reduces a mask with "any" over the steps of the loops from `inner` out to `outer`.
SKIPGRAD_FUNC Mask any_step(Mask mask, Id inner, Id outer) {
  const Graph& g = graph();
  if (g.encloses(inner, outer)) return mask;
  if (g.frames[inner].total_steps == 0) return kNone;
  const auto varies = [&](Value atom) { return !g.encloses(atom.frame(), outer); };
  return reduce_atoms(mask, varies, [&](Value part) {
    const Shape own = trimmed(part.shape());

    const Mask any =
        derived_mask(AnyOverSteps(own, {own, strides_of(own)}), own,
                     {.operands = {part}, .frame = outer, .inner_frame = part.frame(), .logic = {.has_any = true}});

    return diagram::with_origin(any, {{part.id}, [=](Mask steady) { return any_step(steady, inner, outer); }});
  });
}

/// Moves a mask's `count` entries along to `start` on an axis of `size`. It is unspecified at the others.
SKIPGRAD_FUNC Mask place_mask(Mask mask, int axis, Index start, Index count, Index size) {
  if (count == size) return mask;
  return move_atoms(mask, [=](Value atom) {
    if (extent(atom.shape(), axis) == 1) return Mask{atom.id};
    if (atom.is<FirstEntries>()) return first_entries(axis, start + atom.as<FirstEntries>().count, size);
    const Shape own = trimmed(atom.shape());
    const Shape shape = own.with(axis, size);
    return derived_mask(ScatterMask(own, {own, strides_of(shape), start * strides_of(shape)[axis]}), shape,
                        {.operands = {atom}});
  });
}

/// The inverse of `slice_mask`: places `count` entries on an axis of `size`, and leaves the others dead.
SKIPGRAD_FUNC Mask pad_mask(Mask mask, int axis, Index start, Index count, Index size) {
  if (count == size) return mask;
  if (count == 0) return kNone;
  const Mask inside = place_mask(mask, axis, start, count, size);
  const Mask not_before = ~first_entries(axis, start, size);
  return inside & not_before & first_entries(axis, start + count, size);
}

/// The rows, over the first `axes` axes, that hold a live entry.
SKIPGRAD_FUNC Mask live_rows(Value x, int axes) { return any_over(x.live(), x.shape(), x.shape().before(axes)); }

}  // namespace skipgrad::detail
