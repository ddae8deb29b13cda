#pragma once

#include "skipgrad/ops/entrywise.hpp"

namespace skipgrad {
namespace detail {

struct Relu {
  static constexpr const char* kName = "relu";
  static constexpr const char* kSlopeName = "relu_gradient";
  static constexpr bool kFromResult = true;
  template <class T>
  static Vec<T> value(Vec<T> x) {
    return math::at_least(x, T{0});
  }
  template <class T>
  static Vec<T> slope(Vec<T> g, Vec<T> y) {
    return xsimd::select(y <= Vec<T>(T{0}), Vec<T>(T{0}), g);
  }
};

struct Sigmoid {
  static constexpr const char* kName = "sigmoid";
  static constexpr const char* kSlopeName = "sigmoid_gradient";
  static constexpr bool kFromResult = true;
  static auto value(auto x) { return math::sigmoid(x); }
  template <class T>
  static Vec<T> slope(Vec<T> g, Vec<T> y) {
    return g * y * (T{1} - y);
  }
};

struct Tanh {
  static constexpr const char* kName = "tanh";
  static constexpr const char* kSlopeName = "tanh_gradient";
  static constexpr bool kFromResult = true;
  static auto value(auto x) { return math::tanh(x); }
  template <class T>
  static Vec<T> slope(Vec<T> g, Vec<T> y) {
    return g * (T{1} - y * y);
  }
};

}  // namespace detail

template <detail::Real T>
Var<T> relu(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Relu>(x));
}

template <detail::Real T>
Var<T> sigmoid(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Sigmoid>(x));
}

template <detail::Real T>
Var<T> tanh(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Tanh>(x));
}

}  // namespace skipgrad
