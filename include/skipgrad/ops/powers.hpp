#pragma once

// Powers, roots and magnitudes.

#include "skipgrad/ops/arithmetic.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/cpu/kernels/formulas/arithmetic.hpp"
#endif

namespace skipgrad {

namespace detail::formula {
struct Square;
struct Sqrt;
struct Rsqrt;
struct Abs;
}  // namespace detail::formula

/// Each entry times itself.
template <detail::Real T>
Var<T> square(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Square>(x);
}

/// The square root of each entry.
template <detail::Real T>
Var<T> sqrt(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Sqrt>(x);
}

/// 1 / sqrt(x).
template <detail::Real T>
Var<T> rsqrt(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Rsqrt>(x);
}

/// The magnitude of each entry. Its gradient at 0 is 0.
template <detail::Real T>
Var<T> abs(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Abs>(x);
}

}  // namespace skipgrad
