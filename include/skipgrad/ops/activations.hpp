#pragma once

// Activations. Each keeps the shape and the mask, and dead rows cost nothing.

#include "skipgrad/ops/entrywise.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#endif

namespace skipgrad {

namespace detail::formula {
struct Relu;
struct Sigmoid;
struct Tanh;
struct LeakyRelu;
struct Silu;
struct Gelu;
struct Softplus;
}  // namespace detail::formula

/// max(x, 0), entry by entry.
template <detail::Real T>
Var<T> relu(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Relu>(x);
}

/// 1 / (1 + exp(-x)), entry by entry.
template <detail::Real T>
Var<T> sigmoid(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Sigmoid>(x);
}

/// The hyperbolic tangent of each entry.
template <detail::Real T>
Var<T> tanh(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Tanh>(x);
}

/// x where it is positive, and x times the slope elsewhere.
template <detail::Real T>
Var<T> leaky_relu(const Var<T>& x, double negative_slope = 0.01) {
  return detail::apply_unary<detail::formula::LeakyRelu>(x, negative_slope);
}

/// x times its sigmoid.
template <detail::Real T>
Var<T> silu(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Silu>(x);
}

/// x times the normal distribution function of x: the exact form, not that with tanh.
template <detail::Real T>
Var<T> gelu(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Gelu>(x);
}

/// log(1 + exp(x)), without overflow.
template <detail::Real T>
Var<T> softplus(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Softplus>(x);
}

}  // namespace skipgrad
