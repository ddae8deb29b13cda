#pragma once

// Activations.

#include "skipgrad/detail/primitives/entrywise/exponentials.hpp"

namespace skipgrad::detail {

struct Relu : PiecewiseLinear<Relu> {
  static constexpr const char* kName = "relu";
  static constexpr const char* kDerivativeName = "relu_gradient";
  static constexpr bool kSavesResult = true;
};

SKIPGRAD_API Value relu(Value x) { return unary<Relu>(x); }

struct LeakyRelu : PiecewiseLinear<LeakyRelu> {
  static constexpr const char* kName = "leaky_relu";
  static constexpr const char* kDerivativeName = "leaky_relu_gradient";
};

SKIPGRAD_API Value leaky_relu(Value x, double negative_slope) { return unary<LeakyRelu>(x, negative_slope); }

struct Sigmoid : Unary<Sigmoid> {
  static constexpr const char* kName = "sigmoid";
  static constexpr const char* kDerivativeName = "sigmoid_gradient";
  static constexpr bool kSavesResult = true;

  static Value second_derivative(Value y) { return 1 - y * 2; }
};

SKIPGRAD_API Value sigmoid(Value x) { return unary<Sigmoid>(x); }

struct Tanh : Unary<Tanh> {
  static constexpr const char* kName = "tanh";
  static constexpr const char* kDerivativeName = "tanh_gradient";
  static constexpr bool kSavesResult = true;

  static Value second_derivative(Value y) { return y * -2; }
};

SKIPGRAD_API Value tanh(Value x) { return unary<Tanh>(x); }

struct Silu : Unary<Silu> {
  static constexpr const char* kName = "silu";
  static constexpr const char* kDerivativeName = "silu_gradient";

  static Value second_derivative(Value x) { return sigmoid(x) * sigmoid(-x) * (2 - x * tanh(x * 0.5)); }
};

SKIPGRAD_API Value silu(Value x) { return unary<Silu>(x); }

struct Gelu : Unary<Gelu> {
  static constexpr const char* kName = "gelu";
  static constexpr const char* kDerivativeName = "gelu_gradient";

  static Value second_derivative(Value x) {
    return exp(square(x) * -0.5) * (2 - square(x)) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }
};

SKIPGRAD_API Value gelu(Value x) { return unary<Gelu>(x); }

struct Softplus : Unary<Softplus> {
  static constexpr const char* kName = "softplus";
  static constexpr const char* kDerivativeName = "softplus_gradient";

  static Value second_derivative(Value x) { return sigmoid(x) * sigmoid(-x); }
};

SKIPGRAD_API Value softplus(Value x) { return unary<Softplus>(x); }

/// a - b, but 0 for equal infinities.
struct Gap : Subtract {
  static constexpr const char* kName = "gap";
};

struct LogAddExp : Binary {
  static constexpr const char* kName = "logaddexp";

  static void gradient(Backward& back) {
    for (const int i : {0, 1})
      back.give(i, [&] { return back.cotangent * sigmoid(binary<Gap>(back.input(i), back.input(1 - i))); });
  }
};

SKIPGRAD_API Value logaddexp(Value a, Value b) { return binary<LogAddExp>(a, b); }

}  // namespace skipgrad::detail
