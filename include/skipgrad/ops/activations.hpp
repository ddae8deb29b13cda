#pragma once

// Activations. Each keeps the shape and the mask, and dead rows cost nothing.

#include "skipgrad/ops/entrywise.hpp"

namespace skipgrad {

namespace detail {
Value relu(Value x);
Value sigmoid(Value x);
Value tanh(Value x);
Value leaky_relu(Value x, double negative_slope);
Value silu(Value x);
Value gelu(Value x);
Value softplus(Value x);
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

}  // namespace skipgrad
