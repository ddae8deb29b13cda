#pragma once

// Ops that take values apart and join them.

#include "skipgrad/ops/where.hpp"

namespace skipgrad {
namespace detail {

/// Joins the rows of its inputs end to end, or cuts them apart. An input that is not read counts as zeros.
class Splice : public Op {
 public:
  Splice(const Form& form, List<Index> piece_bytes, bool joins)
      : Op(form),
        pieces_(std::move(piece_bytes)),
        total_(std::accumulate(pieces_.begin(), pieces_.end(), Index{0})),
        joins_(joins) {}

  void run(const Call& call) const override {
    for (Index row = 0; row < call.rows; ++row) {
      Index at = row * total_;
      for (int i = 0; i < static_cast<int>(pieces_.size()); at += pieces_[i++]) {
        if (joins_ && form().read(i) == Read::none) {
          zero_bytes(call.outputs[0] + at, pieces_[i]);
        } else if (joins_) {
          copy_bytes(call.outputs[0] + at, call.inputs[i] + row * pieces_[i], pieces_[i]);
        } else if (call.outputs[i]) {
          copy_bytes(call.outputs[i] + row * pieces_[i], call.inputs[0] + at, pieces_[i]);
        }
      }
    }
  }

 private:
  List<Index> pieces_;
  Index total_;
  bool joins_;
};

inline List<Index> piece_bytes(Value x, int axis, List<Index> sizes) {
  for (Index& size : sizes) size *= x.shape().from(axis + 1).size() * bytes_of(x.dtype());
  return sizes;
}

inline Value slice(Value x, int axis, Index start, Index count);

class Concat : public Splice {
 public:
  Concat(const Form& form, const List<Index>& bytes, const List<Index>& sizes) : Splice(form, bytes, true), starts_{0} {
    for (const Index size : sizes) starts_.push_back(starts_.back() + size);
  }

  void differentiate(Backward& back) const override {
    for (int i = 0; i + 1 < static_cast<int>(starts_.size()); ++i) {
      back.give(i, [&] { return slice(back.cotangent, form().row_axes, starts_[i], starts_[i + 1] - starts_[i]); });
    }
  }
  std::optional<Mask> needs(Value /*result*/, int input, Mask demand) const override {
    return slice_mask(demand, form().row_axes, starts_[input], starts_[input + 1] - starts_[input]);
  }

 private:
  List<Index> starts_;
};

/// Puts `x` at `start` on an axis of `size`, between zeros.
[[gnu::cold]] inline Value embed_in_zeros(Value x, int axis, Index start, Index size, Mask live) {
  const List<Index> sizes{start, x.shape()[axis], size - start - x.shape()[axis]};
  const Form form{.name = "pad", .row_axes = axis, .reads = "nrn"};
  const Value zero = scalar(x.dtype(), 0);
  return emit(make_op<Concat>(form, piece_bytes(x, axis, sizes), sizes), {zero, x, zero}, x.shape().with(axis, size),
              x.dtype(), live);
}

[[gnu::cold]] inline Value slice(Value x, int axis, Index start, Index count) {
  const Shape from = x.shape();
  if (count == from[axis]) return x;
  // Features that are left out get a zero gradient rather than none, which keeps masks to whole rows.
  const auto unslice = [=](Mask m) {
    const bool features = axis >= row_axes_of(from) && !varies_along(m, axis) && count > 0;
    return features ? m : pad_mask(m, axis, start, count, from[axis]);
  };
  const Rules rules{[=](Value g) { return embed_in_zeros(g, axis, start, from[axis], unslice(g.live())); }, unslice};
  const Strided view{from.with(axis, count), strides_of(from), start * strides_of(from)[axis]};
  return emit_strided("slice", x, view, axis, slice_mask(x.live(), axis, start, count), rules);
}

[[gnu::cold]] inline Value select(Value x, int axis, Index index) {
  axis = x.shape().resolve(axis, "select");
  const Index size = x.shape()[axis];
  if (index < -size || index >= size)
    fail("select", {"index ", index, " is outside axis ", axis, " of ", x.shape(), "."});
  return reshape(slice(x, axis, index < 0 ? index + size : index, 1), x.shape().without(axis));
}

[[gnu::cold]] inline Value concat(const List<Value>& parts, int axis) {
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
  const OpPtr op = make_op<Concat>(Form{.name = "concat", .row_axes = axis}, piece_bytes(first, axis, sizes), sizes);
  return emit(op, parts, first.shape().with(axis, total), first.dtype(), live);
}

/// Cuts the features in one pass, so that the gradient is one concat and not a sum of padded pieces.
class Split : public Splice {
 public:
  Split(int axis, const List<Index>& bytes, List<Shape> shapes)
      : Splice({.name = "split", .row_axes = axis}, bytes, false), shapes_(std::move(shapes)) {}

  void differentiate(Backward& back) const override {
    List<Value> parts = aligned_cotangents(back, shapes_);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Value g = back.cotangents[i];
      if (g && varies_along(g.live(), form().row_axes)) parts[i] = g;
    }
    back.gradients[0] = concat(parts, -1);
  }

 private:
  List<Shape> shapes_;
};

[[gnu::cold]] inline List<Value> split(Value x, const List<Index>& sizes, int axis) {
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
    parts.push_back(
        parts.empty() ? emit(make_op<Split>(axis, piece_bytes(x, axis, sizes), shapes), {x}, shape, x.dtype(), x.live())
                      : emit_sibling(parts[0], shape, x.dtype()));
  }
  return parts;
}

/// Pieces of `size`, and a last one of what remains.
[[gnu::cold]] inline List<Value> split(Value x, Index size, int axis) {
  if (size <= 0) fail("split", {"a piece cannot have size ", size, "."});
  List<Index> sizes;
  for (Index left = x.shape()[x.shape().resolve(axis, "split")]; left > 0; left -= size)
    sizes.push_back(std::min(left, size));
  return split(x, sizes, axis);
}

[[gnu::cold]] inline void warn_if_from_end(const char* op, Value x, int axis, Index position) {
  if (position >= 0 || !varies_along(x.live(), x.shape().resolve(axis, op))) return;
  warn(op, {"position ", position, " counts from the end of masked axis ", axis, " of ", x.shape(),
            ", so it depends on the padding. Use last_live, or causal padding in place of trimming."});
}

template <class T>
std::vector<Var<T>> as_vars(const List<Value>& values) {
  return {values.begin(), values.end()};
}

}  // namespace detail

/// The entries from `start` up to `end` on an axis. As in Python, negative bounds count from the end and all are
/// clamped.
template <class T>
Var<T> slice(const Var<T>& x, int axis, Index start, Index end = std::numeric_limits<Index>::max()) {
  axis = x.shape().resolve(axis, "slice");
  detail::warn_if_from_end("slice", x, axis, std::min(start, end));
  const auto bound = [size = x.shape()[axis]](Index at) { return std::clamp<Index>(at < 0 ? at + size : at, 0, size); };
  return Var<T>(detail::slice(x, axis, bound(start), std::max<Index>(0, bound(end) - bound(start))));
}

/// One index of an axis, which is dropped.
template <class T>
Var<T> select(const Var<T>& x, int axis, Index index) {
  detail::warn_if_from_end("select", x, axis, index);
  return Var<T>(detail::select(x, axis, index));
}

/// Pieces of `size` entries each, the last perhaps smaller.
template <class T>
std::vector<Var<T>> split(const Var<T>& x, Index size, int axis = 0) {
  return detail::as_vars<T>(detail::split(x, size, axis));
}

template <class T>
std::vector<Var<T>> split(const Var<T>& x, const std::vector<Index>& sizes, int axis = 0) {
  return detail::as_vars<T>(detail::split(x, {sizes.begin(), sizes.end()}, axis));
}

/// `count` equal pieces.
template <class T>
std::vector<Var<T>> chunk(const Var<T>& x, Index count, int axis = 0) {
  const Index size = x.shape()[x.shape().resolve(axis, "chunk")];
  if (count <= 0 || size % count != 0)
    detail::fail("chunk", {"axis ", axis, " of ", x.shape(), " does not divide by ", count, "."});
  return split(x, std::vector<Index>(static_cast<std::size_t>(count), size / count), axis);
}

template <class T>
Var<T> concat(const std::vector<Var<T>>& parts, int axis = 0) {
  return Var<T>(detail::concat({parts.begin(), parts.end()}, axis));
}

template <class T>
Var<T> concat(std::initializer_list<Var<T>> parts, int axis = 0) {
  return Var<T>(detail::concat({parts.begin(), parts.end()}, axis));
}

}  // namespace skipgrad
