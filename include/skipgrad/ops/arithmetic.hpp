#pragma once

// Arithmetic on Vars and numbers.

#include "skipgrad/ops/entrywise.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad {

namespace detail {

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);

}  // namespace detail

// One operand may be a plain number. Shapes broadcast as in NumPy, and a result is dead where either operand is.
// An int that overflows in a live entry is an error.

/// The sum. Either side may be a number. Shapes broadcast, and an entry is live where both sides are.
template <detail::Number T>
Var<T> operator+(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<T, T>(detail::operator+, a, b);
}
/// With a number on the left.
template <detail::Number T>
Var<T> operator+(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<T, T>(detail::operator+, a, b);
}

/// The difference, under the rules of `+`.
template <detail::Number T>
Var<T> operator-(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<T, T>(detail::operator-, a, b);
}
/// With a number on the left.
template <detail::Number T>
Var<T> operator-(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<T, T>(detail::operator-, a, b);
}

/// The product of each pair of entries, under the rules of `+`.
template <detail::Number T>
Var<T> operator*(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<T, T>(detail::operator*, a, b);
}
/// With a number on the left.
template <detail::Number T>
Var<T> operator*(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<T, T>(detail::operator*, a, b);
}

/// The quotient, under the rules of `+`.
template <detail::Real T>
Var<T> operator/(const Var<T>& a, detail::VarOrNumberAt<T> b) {
  return detail::apply_operator<T, T>(detail::operator/, a, b);
}
/// With a number on the left.
template <detail::Real T>
Var<T> operator/(detail::NumberAt<T> a, const Var<T>& b) {
  return detail::apply_operator<T, T>(detail::operator/, a, b);
}

/// Each entry negated.
inline Var<float> operator-(detail::VarSide<float> x) {
  return detail::apply_operator<float, float>(detail::operator*, x, -1);
}
/// Each entry negated.
inline Var<double> operator-(detail::VarSide<double> x) {
  return detail::apply_operator<double, double>(detail::operator*, x, -1);
}
/// Each entry negated.
inline Var<int> operator-(detail::VarSide<int> x) { return detail::apply_operator<int, int>(detail::operator*, x, -1); }

// These rebind the Var. They take no Parameter, which would silently stop being one.

/// `x = x + other`. Other copies of `x` keep their value.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator+=(V& x, detail::Side<detail::ElementOf<V>> other) {
  return x = x + other;
}

/// `x = x - other`.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator-=(V& x, detail::Side<detail::ElementOf<V>> other) {
  return x = x - other;
}

/// `x = x * other`.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator*=(V& x, detail::Side<detail::ElementOf<V>> other) {
  return x = x * other;
}

/// `x = x / other`.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator/=(V& x, detail::Side<detail::ElementOf<V>> other) {
  return x = x / other;
}

}  // namespace skipgrad
