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
template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator+(const A& a, const B& b) {
  return detail::apply_binary(detail::operator+, a, b);
}

/// The difference, under the rules of `+`.
template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator-(const A& a, const B& b) {
  return detail::apply_binary(detail::operator-, a, b);
}

/// The product of each pair of entries, under the rules of `+`.
template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator*(const A& a, const B& b) {
  return detail::apply_binary(detail::operator*, a, b);
}

/// The quotient, under the rules of `+`.
template <class A, class B>
  requires detail::RealOperands<A, B>
auto operator/(const A& a, const B& b) {
  return detail::apply_binary(detail::operator/, a, b);
}

/// Each entry negated.
template <detail::Number T>
Var<T> operator-(const Var<T>& x) {
  return x * -1;
}

// These rebind the Var. They take no Parameter, which would silently stop being one.

/// `x = x + other`. Other copies of `x` keep their value.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator+=(V& x, const auto& other) {
  return x = x + other;
}

/// `x = x - other`.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator-=(V& x, const auto& other) {
  return x = x - other;
}

/// `x = x * other`.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator*=(V& x, const auto& other) {
  return x = x * other;
}

/// `x = x / other`.
template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator/=(V& x, const auto& other) {
  return x = x / other;
}

}  // namespace skipgrad
