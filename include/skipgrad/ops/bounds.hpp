#pragma once

// Entry-wise minimum, maximum and clamp. They keep NaN.

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {
namespace detail {

/// The share of a gradient that goes to the first operand. In a tie it is `tie`.
template <bool Largest>
struct Share {
  static constexpr const char* kName = "share";
  double tie;
  template <class T>
  Vec<T> value(Vec<T> a, Vec<T> b) const {
    return xsimd::select(a == b, Vec<T>(static_cast<T>(tie)),
                         xsimd::select(Largest ? a < b : a > b, Vec<T>(T{0}), Vec<T>(T{1})));
  }
};

template <bool Largest>
struct Bound {
  static constexpr const char* kName = Largest ? "maximum" : "minimum";
  static constexpr bool kIntegers = true;
  double setting = 0.5;  // the first operand's share of the gradient in a tie

  template <class T>
  static Vec<T> value(Vec<T> a, Vec<T> b) {
    if constexpr (Real<T>) {
      return xsimd::select((Largest ? a < b : a > b) | xsimd::isnan(b), b, a);
    } else {  // xsimd 8's select of integers does not compile for AVX-512 without optimisation
      return Largest ? xsimd::max(a, b) : xsimd::min(a, b);
    }
  }

  void differentiate(Backward& back) const {
    for (const int i : {0, 1}) {
      back.give(i, [&] {
        const Value share = binary(back.input(i), back.input(1 - i), Share<Largest>{i == 0 ? setting : 1 - setting});
        return zero_where_zero(back.cotangent * share, share);
      });
    }
  }
};

}  // namespace detail

template <class A, class B>
  requires detail::NumberOperands<A, B>
auto maximum(const A& a, const B& b) {
  return detail::apply_binary<detail::Bound<true>>(a, b);
}

template <class A, class B>
  requires detail::NumberOperands<A, B>
auto minimum(const A& a, const B& b) {
  return detail::apply_binary<detail::Bound<false>>(a, b);
}

/// The bounds are numbers or Vars. At a bound itself the whole gradient goes to `x`.
template <detail::Number T, class Low, class High>
  requires detail::VarOrNumber<T, Low> && detail::VarOrNumber<T, High>
Var<T> clamp(const Var<T>& x, const Low& low, const High& high) {
  const detail::Value raised = detail::binary(x, detail::operand<T>(low), detail::Bound<true>{1});
  return Var<T>(detail::binary(raised, detail::operand<T>(high), detail::Bound<false>{1}));
}

}  // namespace skipgrad
