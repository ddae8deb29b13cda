#pragma once

// Powers, roots and magnitudes.

#include "skipgrad/ops/arithmetic.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/kernels/arithmetic.hpp"
#endif

namespace skipgrad {

namespace detail::formula {
struct Square;
struct Sqrt;
struct Rsqrt;
struct Abs;
}  // namespace detail::formula

template <detail::Real T>
Var<T> square(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Square>(x);
}

template <detail::Real T>
Var<T> sqrt(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Sqrt>(x);
}

template <detail::Real T>
Var<T> rsqrt(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Rsqrt>(x);
}

template <detail::Real T>
Var<T> abs(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Abs>(x);
}

}  // namespace skipgrad
