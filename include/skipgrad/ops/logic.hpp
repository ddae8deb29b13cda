#pragma once

// Comparisons, logic and casts: how masks are made inside a graph.

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {

namespace detail {

Value less(Value a, Value b);
Value less_equal(Value a, Value b);
Value equal(Value a, Value b);
Value not_equal(Value a, Value b);
Value logical_and(Value a, Value b);
Value logical_or(Value a, Value b);
Value logical_not(Value a);
Value cast(Value x, DType to, const char* op);

}  // namespace detail

/// Compares each pair. Either side may be a number. Shapes broadcast, and an entry is live where both sides are.
template <class A, class B>
  requires detail::Pairable<A, B>
Var<bool> operator<(const A& a, const B& b) {
  return detail::apply_binary<bool>(detail::less, a, b);
}

/// Compares under the rules of `<`.
template <class A, class B>
  requires detail::Pairable<A, B>
Var<bool> operator<=(const A& a, const B& b) {
  return detail::apply_binary<bool>(detail::less_equal, a, b);
}

/// Compares under the rules of `<`.
template <class A, class B>
  requires detail::Pairable<A, B>
Var<bool> operator>(const A& a, const B& b) {
  return b < a;
}

/// Compares under the rules of `<`.
template <class A, class B>
  requires detail::Pairable<A, B>
Var<bool> operator>=(const A& a, const B& b) {
  return b <= a;
}

/// Compares under the rules of `<`.
template <class A, class B>
  requires detail::Pairable<A, B>
Var<bool> operator==(const A& a, const B& b) {
  return detail::apply_binary<bool>(detail::equal, a, b);
}

/// Compares under the rules of `<`.
template <class A, class B>
  requires detail::Pairable<A, B>
Var<bool> operator!=(const A& a, const B& b) {
  return detail::apply_binary<bool>(detail::not_equal, a, b);
}

/// Where both hold. Shapes broadcast, and an entry is live where both sides are. Both are always traced.
template <std::same_as<bool> T>
Var<T> operator&&(const Var<T>& a, const Var<T>& b) {
  return Var<T>(detail::logical_and(a, b));
}

/// Where either holds, under the rules of `&&`.
template <std::same_as<bool> T>
Var<T> operator||(const Var<T>& a, const Var<T>& b) {
  return Var<T>(detail::logical_or(a, b));
}

/// Where it does not hold. The mask is kept.
template <std::same_as<bool> T>
Var<T> operator!(const Var<T>& a) {
  return Var<T>(detail::logical_not(a));
}

/// Converts each entry to another type. A cast to int truncates, and throws if a live entry is NaN or does not fit.
template <detail::Element To, class From>
Var<To> cast(const Var<From>& x) {
  return Var<To>(detail::cast(x, detail::dtype_of<To>, "cast"));
}

}  // namespace skipgrad
