#pragma once

#include <cmath>

#include "skipgrad/detail/cpu/kernels/formulas/formula.hpp"
#include "skipgrad/detail/cpu/kernels/math/logarithm.hpp"
#include "skipgrad/detail/cpu/kernels/math/normal.hpp"

namespace skipgrad::detail {

namespace formula {

struct Relu {
  static constexpr bool kIsCheap = true;

  template <class T>
  static Vec<T> value(Vec<T> x) {
    return math::at_least(x, T{0});
  }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> y) {
    return xsimd::select(y <= Vec<T>(T{0}), Vec<T>(T{0}), g);
  }
};

struct Sigmoid {
  static auto value(auto x) { return math::sigmoid(x); }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> y) {
    return g * y * (T{1} - y);
  }
};

struct Tanh {
  static auto value(auto x) { return math::tanh(x); }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> y) {
    return g * (T{1} - y * y);
  }
};

struct LeakyRelu {
  double setting;  // the slope below 0
  auto value(auto x) const { return derivative(x, x); }
  template <class T>
  Vec<T> derivative(Vec<T> g, Vec<T> x) const {
    return xsimd::select(x > Vec<T>(T{0}), g, g * static_cast<T>(setting));
  }
};

struct Silu {
  static auto value(auto x) { return x * math::sigmoid(x); }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> x) {
    const Vec<T> gate = math::sigmoid(x);
    return g * gate * (T{1} + x * (T{1} - gate));
  }
};

struct Gelu {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    return xsimd::select(x > Vec<T>(T{0}), x, x * T{0}) - math::NormalTail<T>(x).times_a();
  }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> x) {
    constexpr T kPeak = std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
    const math::NormalTail<T> tail(x);
    const Vec<T> on_left = tail.gauss * fused_multiply_add(tail.a, Vec<T>(-kPeak), tail.over_gauss());
    return g * xsimd::select(x > Vec<T>(T{0}), T{1} - on_left, on_left);
  }
};

struct Softplus {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    return math::at_least(x, T{0}) + math::log1p(math::exp_of_negative<T>(-xsimd::abs(x)));
  }
  static auto derivative(auto g, auto x) { return g * math::sigmoid(x); }
};

}  // namespace formula

SKIPGRAD_FORMULA(Relu);
SKIPGRAD_FORMULA(Sigmoid);
SKIPGRAD_FORMULA(Tanh);
SKIPGRAD_FORMULA(LeakyRelu);
SKIPGRAD_FORMULA(Silu);
SKIPGRAD_FORMULA(Gelu);
SKIPGRAD_FORMULA(Softplus);

}  // namespace skipgrad::detail
