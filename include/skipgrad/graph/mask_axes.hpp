#pragma once

// Moving and reducing the axes of masks.

#include "skipgrad/graph/mask_bounds.hpp"

namespace skipgrad::detail {

/// A result whose entry at an index is the input's entry at `offset + index . strides`.
struct Strided {
  Shape shape;
  Shape strides;
  Index offset = 0;
};

/// Copies a strided view of each row.
class Rearrange : public Op {
 public:
  Rearrange(Form form, const Shape& from, const Strided& view, DType dtype)
      : Op((form.identity = join({from, view.strides, view.offset}), form)),
        walk_(view.shape.from(form.row_axes), {view.strides.from(form.row_axes)}),
        offset_(view.offset),
        row_size_(from.from(form.row_axes).size()),
        bytes_(bytes_of(dtype)) {}

  void run(const Call& call) const override {
    for (Index row = 0; row < call.rows; ++row) {
      walk_.for_each_run([&](Index flat, const auto& at) {
        copy_strided(call.outputs[0] + (row * walk_.size() + flat) * bytes_,
                     call.inputs[0] + (row * row_size_ + offset_ + at[0]) * bytes_, walk_.run_length(),
                     walk_.run_strides()[0], bytes_);
      });
    }
  }

 private:
  StridedWalk<1> walk_;
  Index offset_;
  Index row_size_;
  Index bytes_;
};

[[gnu::noinline]] inline Mask derived_mask(const OpPtr& op, const List<Value>& inputs, const Shape& shape,
                                           Id frame = kNoId) {
  return {graph().add({.op = op, .inputs = inputs, .shape = shape, .frame = frame, .is_mask = true}).id};
}

[[gnu::cold]] inline Mask rearrange_atom(Value atom, const Strided& view) {
  const Shape shape = trimmed(view.shape);
  const Shape strides = view.strides.before(shape.rank());
  bool in_order = view.offset == 0 && shape.size() == atom.shape().size();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    in_order = in_order && (shape[axis] == 1 || strides[axis] == strides_of(shape)[axis]);
  }
  // Undoing a reshape must give the first atom back, or equal masks would look different.
  if (in_order && atom.node().form().name == std::string_view("mask_reshape")) atom = atom.input(0);
  if (in_order && shape == trimmed(atom.shape())) return {atom.id};
  const Form form{.name = in_order ? "mask_reshape" : "mask_rearrange"};
  const Strided canonical{shape, in_order ? strides_of(shape) : strides, view.offset};
  return derived_mask(make_op<Rearrange>(form, atom.shape(), canonical, DType::boolean), {atom}, shape);
}

/// Result axis i is axis `order[i]` of the mask, or a new one where that is -1. Axes left out must not vary.
[[gnu::cold]] inline Mask permute_mask(Mask mask, const List<int>& order) {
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
[[gnu::cold]] inline Mask shift_axes(Mask mask, int axis, bool gained) {
  List<int> order;
  for (int i = 0; i < shape_of(mask).rank(); ++i) {
    if (i == axis && gained) order.push_back(-1);
    if (i != axis || gained) order.push_back(i);
  }
  return permute_mask(mask, order);
}

inline bool varies_along(Mask mask, int axis) { return extent(shape_of(mask), axis) != 1; }

/// Takes `count` entries along an axis, `step` apart.
[[gnu::cold]] inline Mask slice_mask(Mask mask, int axis, Index start, Index count, Index step = 1) {
  return move_atoms(mask, [=](Value atom) {
    if (extent(atom.shape(), axis) == 1) return Mask{atom.id};
    const Shape strides = strides_of(atom.shape());
    return rearrange_atom(
        atom, {atom.shape().with(axis, count), strides.with(axis, strides[axis] * step), start * strides[axis]});
  });
}

/// The axes of a reshape fall into groups of equal size on both sides. Calls `f(axes before, axes after)` for each.
[[gnu::cold]] inline void for_each_group(const Shape& from, const Shape& to, Callback<void(Range, Range)> f) {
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

[[gnu::cold]] inline Mask reshape_mask(Mask mask, const Shape& from, const Shape& to) {
  if (from.size() == 0) {  // only the axes that stay in place have anything to say
    const auto kept = std::mismatch(from.begin(), from.end(), to.begin(), to.end()).first - from.begin();
    return steady_part(mask, along_axes({kept, Shape::kMaxRank}));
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
    return rearrange_atom(node_of(rearrange_atom(atom, {padded(spread, from.rank()), strides})),
                          {moved, strides_of(moved)});
  };
  return move_atoms(mask, move, undo);
}

/// A mask spelled out to a shape. `as_mask` sees through it.
class SpreadMask : public Rearrange {
 public:
  SpreadMask(const Shape& own, const Shape& shape)
      : Rearrange({.name = "mask_spread", .aligned = true}, own, {shape, strides_of(padded(own, shape.rank()))},
                  DType::boolean) {}
};

[[gnu::cold]] inline Value spread(Mask mask, const Shape& shape) {
  if (node_of(mask).shape() == shape && node_of(mask).live() == kAll) return node_of(mask);
  return node_of(derived_mask(make_op<SpreadMask>(shape_of(mask), shape), {node_of(mask)}, shape));
}

/// What a bool value holds, live or not.
inline Mask raw_mask(Value flags) {
  flags = data_of(flags);
  return {op_as<SpreadMask>(flags) ? flags.input(0).id : flags.id};
}

/// Where a bool value is both live and true.
inline Mask as_mask(Value flags) { return raw_mask(flags) & flags.live(); }

/// Ors each entry of the input into the entry `offset + index . strides` of the result, which is otherwise false.
class ScatterMask : public Op {
 public:
  ScatterMask(Form form, const Shape& own, const Strided& view, Index result_size)
      : Op((form.identity = join({view.shape, view.strides, view.offset}), form)),
        walk_(view.shape, {strides_of(padded(own, view.shape.rank())), view.strides}),
        offset_(view.offset),
        in_size_(own.size()),
        out_size_(result_size) {}

  void run(const Call& call) const override {
    const bool one_result = form().role == Role::fold;
    zero_bytes(call.outputs[0], (one_result ? 1 : call.rows) * out_size_);
    const Index in_stride = walk_.run_strides()[0];
    const Index out_stride = walk_.run_strides()[1];
    const Index length = walk_.run_length();
    for (Index row = 0; row < call.rows; ++row) {
      walk_.for_each_run([&](Index /*flat*/, const auto& at) {
        const auto* in = call.in<std::uint8_t>(0) + row * in_size_ + at[0];
        auto* out = call.out<std::uint8_t>() + (one_result ? 0 : row * out_size_) + offset_ + at[1];
        if (out_stride == 0 && in_stride == 1) {
          *out |= std::memchr(in, 1, static_cast<std::size_t>(length)) ? 1 : 0;
        } else {
          for (Index i = 0; i < length; ++i) out[i * out_stride] |= in[i * in_stride];
        }
      });
    }
  }

 private:
  StridedWalk<2> walk_;
  Index offset_;
  Index in_size_;
  Index out_size_;
};

/// Reduces the mask of a value of shape `from` with "any", along the axes that `to` lacks or has as 1.
[[gnu::cold]] inline Mask any_over(Mask mask, const Shape& from, const Shape& to) {
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] == 0 && extent(to, axis) == 1) return kNone;
  }
  const auto varies = [&](Value atom) { return !fits_left(trimmed(atom.shape()), to); };
  return reduce_atoms(mask, varies, [&](Value part) {
    const Shape own = trimmed(part.shape());
    Shape shape;
    for (int axis = 0; axis < own.rank(); ++axis) shape.push_back(extent(to, axis) == 1 ? 1 : own[axis]);
    const Form form{.name = "mask_any", .aligned = true};
    const Mask any = derived_mask(make_op<ScatterMask>(form, own, Strided{own, strides_of(shape)}, shape.size()),
                                  {part}, trimmed(shape));
    graph().nodes[any.id].has_any = true;
    return diagram::with_origin(any, {{part.id}, [=](Mask steady) { return any_over(steady, from, to); }});
  });
}

/// Reduces a mask with "any" over the steps of the loops from `inner` out to `outer`.
[[gnu::cold]] inline Mask any_step(Mask mask, Id inner, Id outer) {
  const Graph& g = graph();
  if (g.encloses(inner, outer)) return mask;
  if (g.frames[inner].total_steps == 0) return kNone;
  const auto varies = [&](Value atom) { return !g.encloses(atom.frame(), outer); };
  return reduce_atoms(mask, varies, [&](Value part) {
    const Shape own = trimmed(part.shape());
    const Form form{.name = "mask_any_step", .role = Role::fold, .aligned = true, .inner_frame = part.frame()};
    const Mask any =
        derived_mask(make_op<ScatterMask>(form, own, Strided{own, strides_of(own)}, own.size()), {part}, own, outer);
    graph().nodes[any.id].has_any = true;
    return diagram::with_origin(any, {{part.id}, [=](Mask steady) { return any_step(steady, inner, outer); }});
  });
}

/// The inverse of `slice_mask`: places `count` entries on an axis of `size`, and leaves the others dead.
[[gnu::cold]] inline Mask pad_mask(Mask mask, int axis, Index start, Index count, Index size) {
  if (count == size) return mask;
  if (count == 0) return kNone;
  const auto pad = [=](Value part) {
    const Shape own = padded(trimmed(part.shape()), axis + 1);
    const Shape shape = own.with(axis, size);
    const Strided view{own.with(axis, count), strides_of(shape), start * strides_of(shape)[axis]};
    return derived_mask(make_op<ScatterMask>(Form{.name = "mask_pad"}, own, view, shape.size()), {part}, shape);
  };
  const Mask inside =
      move_atoms(mask, [=](Value atom) { return extent(atom.shape(), axis) == 1 ? Mask{atom.id} : pad(atom); });
  return inside & pad(node_of(kAll));
}

}  // namespace skipgrad::detail
