#pragma once

// Activations. Each keeps the shape and the mask, and dead rows cost nothing.

#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {

namespace detail {
Value relu(Value x);
Value sigmoid(Value x);
Value tanh(Value x);
Value leaky_relu(Value x, double negative_slope);
Value silu(Value x);
Value gelu(Value x);
Value softplus(Value x);

/// min(x, 0), with the whole gradient at 0.
template <class T>
Var<T> negative_part(const Var<T>& x) {
  return Var<T>(minimum(x, operand<T>(0), 1));
}
}  // namespace detail

/// max(x, 0), entry by entry.
template <detail::Real T>
Var<T> relu(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::relu(x));
}

/// 1 / (1 + exp(-x)), entry by entry.
template <detail::Real T>
Var<T> sigmoid(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::sigmoid(x));
}

/// The hyperbolic tangent of each entry.
template <detail::Real T>
Var<T> tanh(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::tanh(x));
}

/// x where it is positive, and x times the slope elsewhere.
template <detail::Real T>
Var<T> leaky_relu(const Var<T>& x, double negative_slope = 0.01, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::leaky_relu(x, negative_slope));
}

/// x times its sigmoid.
template <detail::Real T>
Var<T> silu(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::silu(x));
}

/// x times the normal distribution function of x: the exact form, not that with tanh.
template <detail::Real T>
Var<T> gelu(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::gelu(x));
}

/// log(1 + exp(x)), without overflow.
template <detail::Real T>
Var<T> softplus(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::softplus(x));
}

/// x where it is positive, and alpha * (exp(x) - 1) elsewhere.
template <detail::Real T>
Var<T> elu(const Var<T>& x, double alpha = 1, Place place = caller()) {
  const detail::At at(place);
  return relu(x) + alpha * expm1(detail::negative_part(x));
}

/// `leaky_relu` with slopes that can be learned: one, or one for each feature.
template <detail::Real T>
Var<T> prelu(const Var<T>& x, const Var<T>& slopes, Place place = caller()) {
  const detail::At at(place);
  return relu(x) + slopes * detail::negative_part(x);
}

/// The first half of an axis, times the sigmoid of the second.
template <detail::Real T>
Var<T> glu(const Var<T>& x, int axis = -1, Place place = caller()) {
  const detail::At at(place);
  const auto halves = chunk(x, 2, axis);
  return halves[0] * sigmoid(halves[1]);
}

}  // namespace skipgrad
