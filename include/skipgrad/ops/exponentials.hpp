#pragma once

// Exponentials, logarithms and trigonometry.

#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/powers.hpp"

namespace skipgrad {

namespace detail {

Value exp(Value x);
Value expm1(Value x);
Value log(Value x);
Value log1p(Value x);
Value sin(Value x);
Value cos(Value x);
Value erf(Value x);
Value polygamma(Value x, int order);
Value atan2(Value y, Value x);
Value logaddexp(Value a, Value b);
Value pow(Value base, Value exponent);

}  // namespace detail

/// e to the power of each entry.
template <detail::Real T>
Var<T> exp(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::exp(x));
}

/// exp(x) - 1, exact near 0 too.
template <detail::Real T>
Var<T> expm1(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::expm1(x));
}

/// log(exp(a) + exp(b)). Equal operands share the gradient, infinite ones too.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto logaddexp(const A& a, const B& b, Place place = caller()) {
  const detail::At at(place);
  return detail::apply_binary(detail::logaddexp, a, b);
}

/// The natural logarithm of each entry.
template <detail::Real T>
Var<T> log(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::log(x));
}

/// log(1 + x), exact near 0 too.
template <detail::Real T>
Var<T> log1p(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::log1p(x));
}

/// The sine of each entry, in radians.
template <detail::Real T>
Var<T> sin(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::sin(x));
}

/// The cosine of each entry, in radians.
template <detail::Real T>
Var<T> cos(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cos(x));
}

/// The error function of each entry.
template <detail::Real T>
Var<T> erf(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::erf(x));
}

/// The angle of the point (x, y), from -pi to pi. Shapes broadcast, and an entry is live where both sides are.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto atan2(const A& y, const B& x, Place place = caller()) {
  const detail::At at(place);
  return detail::apply_binary(detail::atan2, y, x);
}

/// The tangent of each entry, in radians.
template <detail::Real T>
Var<T> tan(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return sin(x) / cos(x);
}

/// The angle with this sine, from -pi / 2 to pi / 2.
template <detail::Real T>
Var<T> asin(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return atan2(x, sqrt((1 - x) * (1 + x)));
}

/// The angle with this cosine, from 0 to pi.
template <detail::Real T>
Var<T> acos(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return atan2(sqrt((1 - x) * (1 + x)), x);
}

/// The angle with this tangent, from -pi / 2 to pi / 2.
template <detail::Real T>
Var<T> atan(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return atan2(x, 1);
}

/// The logarithm of the gamma function's size.
template <detail::Real T>
Var<T> lgamma(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::polygamma(x, -1));
}

/// The derivative of `lgamma`.
template <detail::Real T>
Var<T> digamma(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::polygamma(x, 0));
}

/// Each base to its exponent. Either may be a number. Shapes broadcast, and an entry is live where both sides are.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto pow(const A& base, const B& exponent, Place place = caller()) {
  const detail::At at(place);
  return detail::apply_binary(detail::pow, base, exponent);
}

}  // namespace skipgrad
