#pragma once

// Powers, roots and magnitudes.

#include "skipgrad/detail/primitives/entrywise/unary.hpp"

namespace skipgrad::detail {

struct Square : Unary<Square> {
  static constexpr const char* kName = "square";
  static constexpr const char* kDerivativeName = "square_gradient";

  static Value second_derivative(Value x) { return scalar(x.dtype(), 2); }
};

SKIPGRAD_API Value square(Value x) { return unary<Square>(x); }

/// The derivative of 1 / x.
inline Value minus_inverse_square(Value x) { return scalar(x.dtype(), -1) / square(x); }

struct Sqrt : Unary<Sqrt> {
  static constexpr const char* kName = "sqrt";
  static constexpr const char* kDerivativeName = "sqrt_gradient";
  static constexpr bool kSavesResult = true;

  static Value second_derivative(Value y) { return minus_inverse_square(y) * 0.5; }
};

SKIPGRAD_API Value sqrt(Value x) { return unary<Sqrt>(x); }

/// The root of a variance. Where that is 0, so is the gradient.
struct Deviation : Unary<Deviation> {
  static constexpr const char* kName = "stddev";
  static constexpr const char* kDerivativeName = "stddev_gradient";
  static constexpr bool kSavesResult = true;

  static Value second_derivative(Value y) { return zero_where_zero(minus_inverse_square(y) * 0.5, y); }
};

SKIPGRAD_API Value deviation(Value x) { return unary<Deviation>(x); }

struct Rsqrt : Unary<Rsqrt> {
  static constexpr const char* kName = "rsqrt";
  static constexpr const char* kDerivativeName = "rsqrt_gradient";
  static constexpr bool kSavesResult = true;

  static Value second_derivative(Value y) { return square(y) * -1.5; }
};

SKIPGRAD_API Value rsqrt(Value x) { return unary<Rsqrt>(x); }

struct Abs : PiecewiseLinear<Abs> {
  static constexpr const char* kName = "abs";
  static constexpr const char* kDerivativeName = "abs_gradient";
};

SKIPGRAD_API Value abs(Value x) { return unary<Abs>(x); }

}  // namespace skipgrad::detail
