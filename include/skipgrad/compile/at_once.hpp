#pragma once

// Runs a function of Vars on Tensors, and keeps the plans that are worth keeping. compile/eager.hpp has the ops.

#include "skipgrad/compile/function.hpp"

namespace skipgrad {

/// Runs any function of Vars once, on Tensors: `at_once([](auto x) { return softmax(x, -1); }, scores)`.
template <class F, class... Arguments>
auto at_once(F function, const Arguments&... arguments) {
  return compile(std::move(function), {.threads = 1})(arguments...);
}

namespace detail {

template <class X>
concept IsTensor = std::same_as<X, Tensor<typename X::value_type>>;

template <class A, class B>
concept TensorOperands =
    (IsTensor<A> && (std::same_as<A, B> || std::is_arithmetic_v<B>)) || (IsTensor<B> && std::is_arithmetic_v<A>);

/// Like `at_once`, but if `op` captures nothing, the process keeps its plans for results of up to about this many
/// entries. On larger ones planning is a small part of the work, and the memory is not worth keeping.
template <class F, class... Tensors>
auto with_kept_plans(const F& op, double entries, const Tensors&... tensors) {
  constexpr double kMostEntries = 1 << 18;
  if constexpr (std::is_empty_v<F>) {
    // It is never destroyed, so that other static objects may use it as they go.
    static const auto* const kept = new auto(compile(op, {.threads = 1}));
    if (entries <= kMostEntries) return (*kept)(tensors...);
  }
  return at_once(op, tensors...);
}

template <class F, class X>
auto map_entries(const F& op, const X& x) {
  return with_kept_plans(op, static_cast<double>(x.size()), x);
}

/// A number beside reals becomes an argument, so that one plan serves every number.
template <class F, class A, class B>
auto combine(const F& op, const A& a, const B& b) {
  if constexpr (IsTensor<A> && IsTensor<B>) {
    const auto size = static_cast<double>(a.size());
    return with_kept_plans(op, a.shape() == b.shape() ? size : size * static_cast<double>(b.size()), a, b);
  } else if constexpr (IsTensor<B>) {
    if constexpr (Real<typename B::value_type>) {
      return combine(op, B::scalar(static_cast<typename B::value_type>(a)), b);
    } else {
      return at_once([&](const auto& y) { return op(a, y); }, b);
    }
  } else if constexpr (Real<typename A::value_type>) {
    return combine(op, a, A::scalar(static_cast<typename A::value_type>(b)));
  } else {
    return at_once([&](const auto& x) { return op(x, b); }, a);
  }
}

}  // namespace detail

}  // namespace skipgrad
