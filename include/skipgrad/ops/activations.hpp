#pragma once

#include "skipgrad/ops/entrywise.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/kernels/activations.hpp"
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

template <detail::Real T>
Var<T> relu(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Relu>(x);
}

template <detail::Real T>
Var<T> sigmoid(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Sigmoid>(x);
}

template <detail::Real T>
Var<T> tanh(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Tanh>(x);
}

template <detail::Real T>
Var<T> leaky_relu(const Var<T>& x, double negative_slope = 0.01) {
  return detail::apply_unary<detail::formula::LeakyRelu>(x, negative_slope);
}

template <detail::Real T>
Var<T> silu(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Silu>(x);
}

template <detail::Real T>
Var<T> gelu(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Gelu>(x);
}

template <detail::Real T>
Var<T> softplus(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Softplus>(x);
}

}  // namespace skipgrad
