#pragma once

// Exponentials, logarithms and trigonometry.

#include "skipgrad/ops/powers.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/entrywise/exponentials.hpp"
#endif

namespace skipgrad {

namespace detail {

namespace formula {
struct Exp;
struct Expm1;
struct Log;
struct Log1p;
struct Sin;
struct Cos;
struct Erf;
}  // namespace formula

Value atan2(Value y, Value x);
Value logaddexp(Value a, Value b);
Value pow(Value base, Value exponent);

}  // namespace detail

/// e to the power of each entry.
template <detail::Real T>
Var<T> exp(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Exp>(x);
}

/// exp(x) - 1, exact near 0 too.
template <detail::Real T>
Var<T> expm1(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Expm1>(x);
}

/// log(exp(a) + exp(b)). Equal operands share the gradient, infinite ones too.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto logaddexp(const A& a, const B& b) {
  return detail::apply_binary(detail::logaddexp, a, b);
}

/// The natural logarithm of each entry.
template <detail::Real T>
Var<T> log(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Log>(x);
}

/// log(1 + x), exact near 0 too.
template <detail::Real T>
Var<T> log1p(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Log1p>(x);
}

/// The sine of each entry, in radians.
template <detail::Real T>
Var<T> sin(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Sin>(x);
}

/// The cosine of each entry, in radians.
template <detail::Real T>
Var<T> cos(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Cos>(x);
}

/// The error function of each entry.
template <detail::Real T>
Var<T> erf(const Var<T>& x) {
  return detail::apply_unary<detail::formula::Erf>(x);
}

/// The angle of the point (x, y), from -pi to pi. Shapes broadcast, and an entry is live where both sides are.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto atan2(const A& y, const B& x) {
  return detail::apply_binary(detail::atan2, y, x);
}

/// Each base to its exponent. Either may be a number. Shapes broadcast, and an entry is live where both sides are.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto pow(const A& base, const B& exponent) {
  return detail::apply_binary(detail::pow, base, exponent);
}

}  // namespace skipgrad
