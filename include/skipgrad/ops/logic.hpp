#pragma once

// Comparisons, logic and casts: how masks are made inside a graph.

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {

namespace detail {

Value less(Value a, Value b);
Value less_equal(Value a, Value b);
Value logical_and(Value a, Value b);
Value logical_or(Value a, Value b);
Value logical_not(Value a);
Value cast(Value x, DType to, const char* op);

}  // namespace detail

/// Compares each pair. Either side may be a number. Shapes broadcast, and an entry is live where both sides are.
/// `==` and `!=` do so too.
template <class T>
Var<bool> operator<(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<bool, T>(detail::less, a, b);
}
/// With a number on the left.
template <class T>
Var<bool> operator<(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<bool, T>(detail::less, a, b);
}

/// Compares under the rules of `<`.
template <class T>
Var<bool> operator<=(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<bool, T>(detail::less_equal, a, b);
}
/// With a number on the left.
template <class T>
Var<bool> operator<=(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<bool, T>(detail::less_equal, a, b);
}

/// Compares under the rules of `<`.
template <class T>
Var<bool> operator>(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<bool, T>(detail::less, b, a);
}
/// With a number on the left.
template <class T>
Var<bool> operator>(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<bool, T>(detail::less, b, a);
}

/// Compares under the rules of `<`.
template <class T>
Var<bool> operator>=(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<bool, T>(detail::less_equal, b, a);
}
/// With a number on the left.
template <class T>
Var<bool> operator>=(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<bool, T>(detail::less_equal, b, a);
}

/// Where both hold. Shapes broadcast, and an entry is live where both sides are. Both are always traced.
template <std::same_as<bool> T>
Var<T> operator&&(const Var<T>& a, detail::VarAt<T> b) {
  return detail::apply_operator<T, T>(detail::logical_and, a, b);
}

/// Where either holds, under the rules of `&&`.
template <std::same_as<bool> T>
Var<T> operator||(const Var<T>& a, detail::VarAt<T> b) {
  return detail::apply_operator<T, T>(detail::logical_or, a, b);
}

/// Where it does not hold. The mask is kept.
inline Var<bool> operator!(detail::VarSide<bool> a) {
  const detail::At at(a.place);
  return Var<bool>(detail::logical_not(a.value()));
}

/// Converts each entry to another type. A cast to int truncates, and throws if a live entry is NaN or does not fit.
template <detail::Element To, class From>
Var<To> cast(const Var<From>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<To>(detail::cast(x, detail::dtype_of<To>, "cast"));
}

}  // namespace skipgrad
