#pragma once

// Ops that change a value's shape and keep all its entries.

#include <numeric>

#include "skipgrad/ops/view.hpp"

namespace skipgrad {
namespace detail {

class Copy : public Op {
 public:
  Copy(Form form, const Shape& shape, DType dtype)
      : Op((form.overwrites = 0, form)), row_bytes_(shape.from(form.row_axes).size() * bytes_of(dtype)) {}
  void run(const Call& call) const override { copy_bytes(call.outputs[0], call.inputs[0], call.rows * row_bytes_); }

 private:
  Index row_bytes_;
};

/// Repeats the first `have` bytes at `data` until there are `want`.
[[gnu::noinline]] inline void repeat_bytes(std::byte* data, Index have, Index want) {
  constexpr Index kCachedBytes = 4096;
  for (Index piece = have; have < want; have += piece) {
    piece = std::min(have <= kCachedBytes ? have : piece, want - have);
    copy_bytes(data + have, data, piece);
  }
}

/// Fetches each row of a strided view from wherever the input stores it, so both stay packed as rows move.
class GatherRows : public Op {
 public:
  GatherRows(const char* name, const Strided& view, DType dtype)
      : Op({.name = name,
            .row_axes = view.shape.rank() - 1,
            .reads = "l",
            .settings = join({view.strides, view.offset})}),
        rows_(view.shape.without(-1), {view.strides.without(-1)}),
        offset_(view.offset),
        bytes_(bytes_of(dtype)),
        row_bytes_(view.shape[-1] * bytes_),
        read_bytes_(view.strides[-1] == 0 ? bytes_ : row_bytes_) {}

  void run(const Call& call) const override {
    const auto fetch = [&](Index i, Index step, Index row, Index copies) {
      std::byte* out = call.outputs[0] + i * row_bytes_;
      call.lookups[0].read(step, (offset_ + rows_.offsets_of(row)[0]) * bytes_, read_bytes_, out);
      if (read_bytes_ < copies * row_bytes_) repeat_bytes(out, read_bytes_, copies * row_bytes_);
    };
    const bool has_one_source = rows_.run_length() == rows_.size() && rows_.run_strides()[0] == 0;
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      const Index copies = has_one_source ? count : 1;
      for (Index j = 0; j < count; j += copies) fetch(i + j, step, row + j, copies);
    });
  }

 private:
  StridedWalk<1> rows_;
  Index offset_;
  Index bytes_;
  Index row_bytes_;
  Index read_bytes_;
};

class Fill : public Op {
 public:
  Fill(const Shape& shape, DType dtype)
      : Op({.name = "fill", .row_axes = row_axes_of(shape), .reads = "w", .aligned = true}),
        bytes_(bytes_of(dtype)),
        row_bytes_(shape.from(row_axes_of(shape)).size() * bytes_) {}

  void run(const Call& call) const override {
    copy_bytes(call.outputs[0], call.inputs[0], bytes_);
    repeat_bytes(call.outputs[0], bytes_, call.rows * row_bytes_);
  }

 private:
  Index bytes_;
  Index row_bytes_;
};

/// Emits a strided view of `x` that leaves its first `kept` axes alone.
[[gnu::cold]] inline Value emit_strided(const char* name, Value x, const Strided& view, int kept, Mask live,
                                        Rules rules) {
  rules.source_axis = [=, strides = strides_of(x.shape())](int axis) {
    const auto found = std::find(strides.begin(), strides.end(), std::abs(view.strides[axis]));
    return view.strides[axis] == 0 || found == strides.end() ? -1 : static_cast<int>(found - strides.begin());
  };
  const bool moves_rows = kept < view.shape.rank() - 1 && (view.strides[-1] == 0 || view.strides[-1] == 1);
  const OpPtr op =
      moves_rows ? make_ruled_op<GatherRows>(rules, name, view, x.dtype())
                 : make_ruled_op<Rearrange>(rules, Form{.name = name, .row_axes = kept}, x.shape(), view, x.dtype());
  return emit(op, {x}, view.shape, x.dtype(), live);
}

inline int common_axes(const Shape& a, const Shape& b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

[[gnu::cold]] inline Value reshape(Value x, const Shape& shape) {
  const Shape from = x.shape();
  if (from == shape) return x;
  const auto source_axis = [=](int axis) {
    int source = from.rank() - 1;
    while (source >= 0 && (from[source] == 1 || from.before(source).size() != shape.before(axis).size())) --source;
    return source;
  };
  const Rules rules{[=](Value g) { return reshape(g, from); }, [=](Mask m) { return reshape_mask(m, shape, from); },
                    source_axis};
  const OpPtr op =
      make_ruled_op<Copy>(rules, Form{.name = "reshape", .row_axes = common_axes(from, shape)}, shape, x.dtype());
  return emit(op, {x}, shape, x.dtype(), reshape_mask(x.live(), from, shape));
}

/// A copy that belongs to a loop, although `x` is the same at every step.
[[gnu::cold]] inline Value in_frame(Value x, Id frame) {
  const Form form{.name = "copy", .row_axes = row_axes_of(x.shape())};
  return emit(make_op<Copy>(form, x.shape(), x.dtype()), {x}, x.shape(), x.dtype(), x.live(), frame);
}

/// Fills in a size given as -1, and checks the rest.
[[gnu::cold]] inline Shape complete_shape(const Shape& from, const Shape& wanted) {
  Shape shape = wanted;
  const auto free = static_cast<int>(std::find(shape.begin(), shape.end(), -1) - shape.begin());
  if (free < shape.rank()) shape = shape.with(free, from.size() / std::max<Index>(1, shape.without(free).size()));
  if (shape.size() != from.size())
    fail("reshape", {from, " has ", from.size(), " elements, which do not fill ", wanted, "."});
  return shape;
}

/// Adds leading axes, as broadcasting does.
inline Value with_rank(Value x, int rank) { return reshape(x, padded({}, rank - x.rank()) + x.shape()); }

[[gnu::cold]] inline Value expand(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x.rank() > shape.rank() || broadcast("expand", x.shape(), shape) != shape) {
    fail("expand", {x.shape(), " cannot grow to ", shape, ": only axes of size 1 can."});
  }
  Rules rules{[](Value g) { return g; }};  // the gradient walk sums over broadcast axes
  if (x.shape().size() == 1) return emit(make_ruled_op<Fill>(rules, shape, x.dtype()), {x}, shape, x.dtype(), x.live());
  x = with_rank(x, shape.rank());
  rules.needs = [=, from = x.shape()](Mask m) { return any_over(m, shape, from); };
  return emit_strided("expand", x, {shape, strides_of(x.shape())}, common_axes(x.shape(), shape), x.live(), rules);
}

inline Value full(DType dtype, const Shape& shape, double value) { return expand(scalar(dtype, value), shape); }

[[gnu::cold]] inline Value permute(Value x, List<int> order) {
  List<int> inverse(order.size(), -1);
  Strided view;
  int kept = 0;
  if (static_cast<int>(order.size()) != x.rank())
    fail("permute", {x.shape(), " needs ", x.rank(), " axes, not ", order.size(), "."});
  for (int i = 0; i < x.rank(); ++i) {
    const int axis = order[i] = x.shape().resolve(order[i], "permute");
    if (inverse[axis] >= 0) fail("permute", {"axis ", axis, " of ", x.shape(), " is named twice."});
    inverse[axis] = i;
    kept += axis == i && kept == i ? 1 : 0;
    view.shape.push_back(x.shape()[axis]);
    view.strides.push_back(strides_of(x.shape())[axis]);
  }
  if (kept == x.rank()) return x;
  const Rules rules{[=](Value g) { return permute(g, inverse); }, [=](Mask m) { return permute_mask(m, inverse); }};
  return emit_strided("permute", x, view, kept, permute_mask(x.live(), order), rules);
}

[[gnu::cold]] inline Value transpose(Value x, int a, int b) {
  List<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.shape().resolve(a, "transpose")], order[x.shape().resolve(b, "transpose")]);
  return permute(x, order);
}

inline Value unsqueeze(Value x, int axis) {
  return reshape(x, x.shape().inserted(padded(x.shape(), x.rank() + 1).resolve(axis, "unsqueeze"), 1));
}

}  // namespace detail

/// One size may be -1.
template <class T>
Var<T> reshape(const Var<T>& x, const Shape& shape) {
  return Var<T>(detail::reshape(x, detail::complete_shape(x.shape(), shape)));
}

template <class T>
Var<T> unsqueeze(const Var<T>& x, int axis) {
  return Var<T>(detail::unsqueeze(x, axis));
}

template <class T>
Var<T> squeeze(const Var<T>& x, int axis) {
  if (x.shape()[x.shape().resolve(axis, "squeeze")] != 1) {
    detail::fail("squeeze", {"axis ", axis, " of ", x.shape(), " does not have size 1."});
  }
  return Var<T>(detail::reshape(x, x.shape().without(axis)));
}

template <class T>
Var<T> transpose(const Var<T>& x, int a = -2, int b = -1) {
  return Var<T>(detail::transpose(x, a, b));
}

template <class T>
Var<T> permute(const Var<T>& x, const std::vector<int>& order) {
  return Var<T>(detail::permute(x, {order.begin(), order.end()}));
}

/// Broadcasts to a shape, in which -1 keeps an axis as it is.
template <class T>
Var<T> expand(const Var<T>& x, Shape shape) {
  for (int axis = -std::min(x.rank(), shape.rank()); axis < 0; ++axis) {
    if (shape[axis] == -1) shape = shape.with(axis, x.shape()[axis]);
  }
  return Var<T>(detail::expand(x, shape));
}

template <class T>
Var<T> full(const Shape& shape, T value) {
  return Var<T>(detail::full(detail::dtype_of<T>, shape, value));
}

template <class T>
Var<T> zeros(const Shape& shape) {
  return full(shape, T{0});
}

/// Takes only the shape from `x`: the result is live everywhere.
template <class T>
Var<T> zeros_like(const Var<T>& x) {
  return zeros<T>(x.shape());
}

template <class T>
Var<T> ones_like(const Var<T>& x) {
  return full(x.shape(), T{1});
}

}  // namespace skipgrad
