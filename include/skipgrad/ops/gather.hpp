#pragma once

// Ops that address entries by index.

#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/lookup.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {
namespace detail {

/// Moves entries between a table [rows, length, width] and picks [rows, count, width], by an index of the picks' shape.
/// Inputs: the index; whether each entry of it is live; and the table to gather from, or the picks to scatter.
class MoveByIndex : public Op {
 public:
  MoveByIndex(const char* name, const Shape& table, int axis, Index count, DType dtype, bool scatters)
      : Op({.name = name, .row_axes = axis, .effort = 40 * count * table.from(axis + 1).size()}),
        length_(table[axis]),
        count_(count),
        width_(table.from(axis + 1).size()),
        dtype_(dtype),
        scatters_(scatters) {}

  void run(const Call& call) const override {
    with_element(dtype_, [&]<class T>(T) {
      std::fill_n(call.out<T>(), call.rows * (scatters_ ? length_ : count_) * width_, T{0});
      for (Index line = 0, pick = 0; line < call.rows * count_; ++line) {
        const Index first = line / count_ * length_;
        for (Index column = 0; column < width_; ++column, ++pick) {
          if (!call.in<bool>(1)[pick]) continue;
          check_id(form().name, call.in<int>(0)[pick], length_);
          const Index entry = (first + call.in<int>(0)[pick]) * width_ + column;
          T& out = call.out<T>()[scatters_ ? entry : pick];
          out = scatters_ ? static_cast<T>(out + call.in<T>(2)[pick]) : call.in<T>(2)[entry];
        }
      }
    });
  }

 private:
  Index length_;
  Index count_;
  Index width_;
  DType dtype_;
  bool scatters_;
};

inline Value gather(Value x, int axis, Value index);

/// Only the picks that are `live` move. The result is live on the rows that have one.
[[gnu::cold]] inline Value move_by_index(Value data, int axis, Value index, Mask live, const Shape& table,
                                         bool scatters) {
  const auto gradient = [=](Value g) {
    if (scatters) return gather(g, axis, restrict(index, live));
    // An entry that nothing picked has no gradient, which matters if what made it is NaN.
    const Value picked = move_by_index(full(DType::boolean, index.shape(), 1), axis, index, g.live(), table, true);
    return restrict(move_by_index(g, axis, index, g.live(), table, true), as_mask(picked));
  };
  const OpPtr op = make_ruled_op<MoveByIndex>(Rules{gradient}, scatters ? "scatter_add" : "gather", table, axis,
                                              index.shape()[axis], data.dtype(), scatters);
  return emit(op, {index, spread(live, index.shape()), data}, scatters ? table : index.shape(), data.dtype(),
              any_over(live, index.shape(), table.before(axis)));
}

[[gnu::cold]] inline int index_axis(const char* op, const Shape& table, int axis, const Shape& index) {
  axis = table.resolve(axis, op);
  if (index.rank() != table.rank() || index.without(axis) != table.without(axis)) {
    fail(op,
         {"an index of ", index, " must match ", table, " on every axis but ", axis, ". Use expand to broadcast it."});
  }
  return axis;
}

[[gnu::cold]] inline Value gather(Value x, int axis, Value index) {
  axis = index_axis("gather", x.shape(), axis, index.shape());
  Mask live = index.live() & any_over(x.live(), x.shape(), x.shape().with(axis, 1));
  if (varies_along(x.live(), axis))
    live = live & as_mask(move_by_index(spread(x.live(), x.shape()), axis, index, live, x.shape(), false));
  return restrict(move_by_index(x, axis, index, live, x.shape(), false), live);
}

[[gnu::cold]] inline Value scatter_add(Value x, int axis, Value index, Value source) {
  axis = index_axis("scatter_add", x.shape(), axis, index.shape());
  if (source.shape() != index.shape())
    fail("scatter_add", {"the source is ", source.shape(), ", but the index is ", index.shape(), "."});
  if (x.dtype() == DType::i32) return cast(scatter_add(widened(x), axis, index, widened(source)), DType::i32, "scatter_add");
  const Mask live = index.live() & source.live() & any_over(x.live(), x.shape(), x.shape().with(axis, 1));
  return x + zero_fill(move_by_index(source, axis, index, live, x.shape(), true));
}

}  // namespace detail

/// 0, 1, ..., count - 1.
inline Var<int> arange(Index count) {
  if (count > 0) detail::require_fits_int("arange", static_cast<double>(count - 1));
  auto numbers = Tensor<int>::empty({count});
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant(numbers);
}

/// The entries of `x` that `index` names along an axis. Each is live if its index and the entry are.
template <class T>
Var<T> gather(const Var<T>& x, int axis, const Var<int>& index) {
  return Var<T>(detail::gather(x, axis, index));
}

/// `x`, plus the live entries of `source` at the places that `index` names along an axis.
template <detail::Number T>
Var<T> scatter_add(const Var<T>& x, int axis, const Var<int>& index, const Var<T>& source) {
  return Var<T>(detail::scatter_add(x, axis, index, source));
}

/// Adds a last axis of `classes`.
template <detail::Real T>
Var<T> one_hot(const Var<int>& ids, Index classes) {
  const Var<int> index = unsqueeze(ids, -1);
  const Var<T> none = masked(zeros<T>(index.shape().with(-1, classes)), mask_of(ids));
  return scatter_add(none, -1, index, full(index.shape(), T{1}));
}

}  // namespace skipgrad
