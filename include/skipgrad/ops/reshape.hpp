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
