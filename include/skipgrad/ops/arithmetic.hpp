#pragma once

#include "skipgrad/ops/checked.hpp"
#include "skipgrad/ops/entrywise.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad {
namespace detail {

inline Value operator*(Value a, Value b);
inline Value operator/(Value a, Value b);
inline Value operator*(Value a, double b) { return a * scalar(a.dtype(), b); }
inline Value operator-(Value x) { return x * -1; }

// A rule may give a gradient in the broadcast shape: the gradient walk sums it to the operand's.

struct Add {
  static constexpr const char* kName = "add";
  static constexpr bool kOverflows = true;
  static auto value(auto a, auto b) { return a + b; }
  static void differentiate(Backward& back) {
    for (const int i : {0, 1}) back.give(i, [&] { return back.cotangent; });
  }
};

struct Subtract {
  static constexpr const char* kName = "subtract";
  static constexpr bool kOverflows = true;
  static auto value(auto a, auto b) { return a - b; }
  static void differentiate(Backward& back) {
    back.give(0, [&] { return back.cotangent; });
    back.give(1, [&] { return -back.cotangent; });
  }
};

struct Multiply {
  static constexpr const char* kName = "multiply";
  static constexpr bool kOverflows = true;
  static auto value(auto a, auto b) { return a * b; }
  static void differentiate(Backward& back) {
    for (const int i : {0, 1}) back.give(i, [&] { return back.cotangent * back.input(1 - i); });
  }
};

struct Divide {
  static constexpr const char* kName = "divide";
  static auto value(auto a, auto b) { return a / b; }
  static void differentiate(Backward& back) {
    const Value scaled = back.cotangent / back.input(1);
    back.give(0, [&] { return scaled; });
    back.give(1, [&] { return -(scaled * back.result); });
  }
};

template <class Rule>
[[gnu::cold, gnu::noinline]] Value arithmetic(Value a, Value b) {
  if (a.dtype() != DType::i32) return binary<Rule>(a, b);
  const Value left = widened(a);
  return cast(binary<Rule>(left, widened(b)), DType::i32, Rule::kName);
}

inline Value operator+(Value a, Value b) { return arithmetic<Add>(a, b); }
inline Value operator-(Value a, Value b) { return arithmetic<Subtract>(a, b); }
inline Value operator*(Value a, Value b) { return arithmetic<Multiply>(a, b); }
inline Value operator/(Value a, Value b) { return binary<Divide>(a, b); }
inline Value operator+(Value a, double b) { return a + scalar(a.dtype(), b); }
inline Value operator-(double a, Value b) { return scalar(b.dtype(), a) - b; }

struct ZeroWhereZero {
  static constexpr const char* kName = "zero_where_zero";
  template <class T>
  static Vec<T> value(Vec<T> x, Vec<T> test) {
    return xsimd::select(test == Vec<T>(T{0}), Vec<T>(T{0}), x);
  }
};

/// For gradients whose formula gives NaN at a point where their limit, or convention, is 0.
inline Value zero_where_zero(Value x, Value test) { return binary<ZeroWhereZero>(x, test); }

/// Values meet where both are live; cotangents add wherever either is. Either may be absent.
[[gnu::cold]] inline Value add_cotangents(Value a, Value b) {
  if (!a || a.live() == kNone) return b ? b : a;
  if (!b || b.live() == kNone) return a;
  const Mask either = a.live() | b.live();
  const Value first = zero_fill(a, either);
  return first + zero_fill(b, either);
}

template <class A, class B>
concept NumberOperands = Operands<A, B> && Number<CommonElement<A, B>>;
template <class A, class B>
concept RealOperands = Operands<A, B> && Real<CommonElement<A, B>>;

template <class Rule, class A, class B>
auto apply_binary(const A& a, const B& b) {
  using T = CommonElement<A, B>;
  const Value left = operand<T>(a);
  if constexpr (requires { Rule::kOverflows; }) {
    return Var<T>(arithmetic<Rule>(left, operand<T>(b)));
  } else {
    return Var<T>(binary<Rule>(left, operand<T>(b)));
  }
}

}  // namespace detail

// One operand may be a plain number. Shapes broadcast as in NumPy, and a result is dead where either operand is.
// An int that overflows in a live entry is an error.

template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator+(const A& a, const B& b) {
  return detail::apply_binary<detail::Add>(a, b);
}

template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator-(const A& a, const B& b) {
  return detail::apply_binary<detail::Subtract>(a, b);
}

template <class A, class B>
  requires detail::NumberOperands<A, B>
auto operator*(const A& a, const B& b) {
  return detail::apply_binary<detail::Multiply>(a, b);
}

template <class A, class B>
  requires detail::RealOperands<A, B>
auto operator/(const A& a, const B& b) {
  return detail::apply_binary<detail::Divide>(a, b);
}

template <detail::Number T>
Var<T> operator-(const Var<T>& x) {
  return x * -1;
}

// These rebind the Var. They take no Parameter, which would silently stop being one.

template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator+=(V& x, const auto& other) {
  return x = x + other;
}

template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator-=(V& x, const auto& other) {
  return x = x - other;
}

template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator*=(V& x, const auto& other) {
  return x = x * other;
}

template <detail::VarLike V>
  requires std::same_as<V, Var<detail::ElementOf<V>>>
V& operator/=(V& x, const auto& other) {
  return x = x / other;
}

}  // namespace skipgrad
