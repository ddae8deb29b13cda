#pragma once

// Ops that change a value's shape and keep all its entries.

#include <vector>

#include "skipgrad/ops/view.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/strided.hpp"
#endif

namespace skipgrad {

namespace detail {

Shape complete_shape(const Shape& from, const Shape& wanted);
Value reshape(Value x, const Shape& shape);
Value unsqueeze(Value x, int axis);
Value transpose(Value x, int a, int b);
Value permute(Value x, List<int> order);
Value expand(Value x, const Shape& shape);
Value full(DType dtype, const Shape& shape, double value);

}  // namespace detail

/// One size may be -1.
template <class T>
Var<T> reshape(const Var<T>& x, const Shape& shape) {
  return Var<T>(detail::reshape(x, detail::complete_shape(x.shape(), shape)));
}

/// Inserts an axis of size 1. The mask moves with the entries.
template <class T>
Var<T> unsqueeze(const Var<T>& x, int axis) {
  return Var<T>(detail::unsqueeze(x, axis));
}

/// Removes an axis of size 1. A longer one is an error, unlike in PyTorch.
template <class T>
Var<T> squeeze(const Var<T>& x, int axis) {
  if (x.shape()[x.shape().resolve(axis, "squeeze")] != 1) {
    detail::fail("squeeze", {"axis ", axis, " of ", x.shape(), " does not have size 1."});
  }
  return Var<T>(detail::reshape(x, x.shape().without(axis)));
}

/// Swaps two axes. The mask moves with the entries.
template <class T>
Var<T> transpose(const Var<T>& x, int a = -2, int b = -1) {
  return Var<T>(detail::transpose(x, a, b));
}

/// Axis i of the result is axis `order[i]` of `x`. The mask moves with the entries.
template <class T>
Var<T> permute(const Var<T>& x, const std::vector<int>& order) {
  return Var<T>(detail::permute(x, {order.begin(), order.end()}));
}

/// Joins the axes from `start` on with the channels first, as PyTorch's flatten finds them after a convolution. A
/// Linear that was trained there needs this order, and a plain `reshape` gives it another.
template <class T>
Var<T> flatten_channels_first(const Var<T>& x, int start = 1) {
  start = x.shape().resolve(start, "flatten_channels_first");
  std::vector<int> order(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    order[axis] = axis < start ? axis : axis == start ? x.rank() - 1 : axis - 1;
  return reshape(permute(x, order), x.shape().before(start) + Shape{x.shape().from(start).size()});
}

/// Broadcasts to a shape, in which -1 keeps an axis as it is.
template <class T>
Var<T> expand(const Var<T>& x, Shape shape) {
  for (int axis = -std::min(x.rank(), shape.rank()); axis < 0; ++axis) {
    if (shape[axis] == -1) shape = shape.with(axis, x.shape()[axis]);
  }
  return Var<T>(detail::expand(x, shape));
}

/// A constant with one value in every entry, all live.
template <class T>
Var<T> full(const Shape& shape, T value) {
  return Var<T>(detail::full(detail::dtype_of<T>, shape, value));
}

/// A constant of zeros, all live.
template <class T>
Var<T> zeros(const Shape& shape) {
  return full(shape, T{0});
}

/// Takes only the shape from `x`: the result is live everywhere.
template <class T>
Var<T> zeros_like(const Var<T>& x) {
  return zeros<T>(x.shape());
}

/// Ones, under the rules of `zeros_like`.
template <class T>
Var<T> ones_like(const Var<T>& x) {
  return full(x.shape(), T{1});
}

}  // namespace skipgrad
