#pragma once

// Ops that address entries by index.

#include <numeric>

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {

namespace detail {

Value gather(Value x, int axis, Value index);
Value checked_scatter_add(Value x, int axis, Value index, Value source);
void require_fits_int(const char* op, double number);

}  // namespace detail

/// 0, 1, ..., count - 1.
inline Var<int> arange(Index count, Place place = caller()) {
  const detail::At at(place);
  if (count > 0) detail::require_fits_int("arange", static_cast<double>(count - 1));
  auto numbers = Tensor<int>::empty({count});
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant(numbers);
}

/// The entries of `x` that `index` names along an axis. Each is live if its index and the entry are.
template <class T>
Var<T> gather(const Var<T>& x, int axis, const Var<int>& index, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::gather(x, axis, index));
}

/// The slices of `x` that `index`, of [count], names along an axis. Each is live if its index and the slice are.
template <class T>
Var<T> index_select(const Var<T>& x, int axis, const Var<int>& index, Place place = caller()) {
  const detail::At at(place);
  axis = x.shape().resolve(axis, "index_select");
  if (index.rank() != 1) detail::fail("index_select", {"the index is ", index.shape(), ", not [count]. Use gather."});
  Var<int> lined_up = index;
  while (lined_up.rank() < x.rank() - axis) lined_up = unsqueeze(lined_up, -1);
  return gather(x, axis, expand(lined_up, x.shape().with(axis, index.shape()[0])));
}

/// `x`, plus the live entries of `source` at the places that `index` names along an axis.
template <detail::Number T>
Var<T> scatter_add(const Var<T>& x, int axis, const Var<int>& index, const Var<T>& source, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_scatter_add(x, axis, index, source));
}

/// One-hot encodes ids along a new last axis of size `classes`.
template <detail::Real T>
Var<T> one_hot(const Var<int>& ids, Index classes, Place place = caller()) {
  const detail::At at(place);
  const Var<int> index = unsqueeze(ids, -1);
  const Var<T> none = masked(zeros<T>(index.shape().with(-1, classes)), mask_of(ids));
  return scatter_add(none, -1, index, full(index.shape(), T{1}));
}

}  // namespace skipgrad
