#pragma once

// Ops that change a value's shape and keep all its entries.

#include <vector>

#include "skipgrad/ops/view.hpp"

namespace skipgrad {

namespace detail {

Value reshape(Value x, const Shape& shape);
Value unsqueeze(Value x, int axis);
Value squeeze(Value x, int axis);
Value checked_reshape(Value x, const Shape& wanted);
Value transpose(Value x, int a, int b);
Value permute(Value x, List<int> order);
Value expand(Value x, const Shape& shape);
Value full(DType dtype, const Shape& shape, double value);
Value full_like(Value x, double value);
Value fill_value(const char* op, DType dtype, double value);

}  // namespace detail

/// Gives the same entries a new shape. One size may be -1, and is then inferred.
template <class T>
Var<T> reshape(const Var<T>& x, const Shape& shape, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_reshape(x, shape));
}

/// Inserts an axis of size 1. The mask moves with the entries.
template <class T>
Var<T> unsqueeze(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::unsqueeze(x, axis));
}

/// Removes an axis of size 1. A longer one is an error, unlike in PyTorch.
template <class T>
Var<T> squeeze(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::squeeze(x, axis));
}

/// Swaps two axes. The mask moves with the entries.
template <class T>
Var<T> transpose(const Var<T>& x, int a = -2, int b = -1, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::transpose(x, a, b));
}

/// Axis i of the result is axis `order[i]` of `x`. The mask moves with the entries.
template <class T>
Var<T> permute(const Var<T>& x, const std::vector<int>& order, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::permute(x, {order.begin(), order.end()}));
}

/// Joins the axes from `start` on with the channels first, as PyTorch's flatten finds them after a convolution. A
/// Linear that was trained there needs this order, and a plain `reshape` gives it another.
template <class T>
Var<T> flatten_channels_first(const Var<T>& x, int start = 1, Place place = caller()) {
  const detail::At at(place);
  start = x.shape().resolve(start, "flatten_channels_first");
  std::vector<int> order(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < start) {
      order[axis] = axis;
    } else if (axis == start) {
      order[axis] = x.rank() - 1;
    } else {
      order[axis] = axis - 1;
    }
  }
  return reshape(permute(x, order), x.shape().before(start) + Shape{x.shape().from(start).size()});
}

/// Broadcasts to a shape, in which -1 keeps an axis as it is.
template <class T>
Var<T> expand(const Var<T>& x, Shape shape, Place place = caller()) {
  const detail::At at(place);
  for (int axis = -std::min(x.rank(), shape.rank()); axis < 0; ++axis) {
    if (shape[axis] == -1) shape = shape.with(axis, x.shape()[axis]);
  }
  return Var<T>(detail::expand(x, shape));
}

/// A constant with one value in every entry, all live. Its type is the value's, unless `T` is given.
template <class T = void, class Number = T>
auto full(const Shape& shape, Number value, Place place = caller()) {
  const detail::At at(place);
  using Entry = std::conditional_t<std::is_void_v<T>, Number, T>;
  return Var<Entry>(
      detail::expand(detail::fill_value("full", detail::dtype_of<Entry>, static_cast<double>(value)), shape));
}

/// A constant of zeros, all live.
template <class T>
Var<T> zeros(const Shape& shape, Place place = caller()) {
  const detail::At at(place);
  return full(shape, T{0});
}

/// Zeros in the shape of `x`. They do not take its mask: they are live everywhere, as a constant is.
template <class T>
Var<T> zeros_like(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::full_like(x, 0));
}

/// Ones, under the rules of `zeros_like`.
template <class T>
Var<T> ones_like(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::full_like(x, 1));
}

}  // namespace skipgrad
