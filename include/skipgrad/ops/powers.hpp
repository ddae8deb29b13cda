#pragma once

// Powers, roots and magnitudes.

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {

namespace detail {
Value square(Value x);
Value sqrt(Value x);
Value rsqrt(Value x);
Value abs(Value x);
}  // namespace detail

/// Each entry times itself.
template <detail::Real T>
Var<T> square(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::square(x));
}

/// The square root of each entry.
template <detail::Real T>
Var<T> sqrt(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::sqrt(x));
}

/// 1 / sqrt(x).
template <detail::Real T>
Var<T> rsqrt(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::rsqrt(x));
}

/// The magnitude of each entry. Its gradient at 0 is 0.
template <detail::Real T>
Var<T> abs(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::abs(x));
}

}  // namespace skipgrad
