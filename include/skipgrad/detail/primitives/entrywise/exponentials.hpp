#pragma once

// Exponentials, logarithms and trigonometry.

#include <numbers>

#include "skipgrad/detail/primitives/entrywise/powers.hpp"

namespace skipgrad::detail {

struct Exp : Unary<Exp> {
  static constexpr const char* kName = "exp";
  static constexpr const char* kDerivativeName = "exp_gradient";
  static constexpr bool kSavesResult = true;

  static Value second_derivative(Value y) { return scalar(y.dtype(), 1); }
};

SKIPGRAD_API Value exp(Value x) { return unary<Exp>(x); }

struct Expm1 : Unary<Expm1> {
  static constexpr const char* kName = "expm1";
  static constexpr const char* kDerivativeName = "expm1_gradient";

  static Value second_derivative(Value x) { return exp(x); }
};

SKIPGRAD_API Value expm1(Value x) { return unary<Expm1>(x); }

struct Log : Unary<Log> {
  static constexpr const char* kName = "log";
  static constexpr const char* kDerivativeName = "log_gradient";

  static Value second_derivative(Value x) { return minus_inverse_square(x); }
};

SKIPGRAD_API Value log(Value x) { return unary<Log>(x); }

struct Log1p : Unary<Log1p> {
  static constexpr const char* kName = "log1p";
  static constexpr const char* kDerivativeName = "log1p_gradient";

  static Value second_derivative(Value x) { return minus_inverse_square(x + 1); }
};

SKIPGRAD_API Value log1p(Value x) { return unary<Log1p>(x); }

/// The logarithm of a sum of exponentials. Where that is 0, so is the gradient.
struct LogOfTotal : Unary<LogOfTotal> {
  static constexpr const char* kName = "logsumexp";
  static constexpr const char* kDerivativeName = "logsumexp_gradient";

  static Value second_derivative(Value x) { return zero_where_zero(minus_inverse_square(x), x); }
};

inline Value log_of_total(Value x) { return unary<LogOfTotal>(x); }

Value sin(Value x);
Value cos(Value x);

struct Sin : Unary<Sin> {
  static constexpr const char* kName = "sin";
  static constexpr const char* kDerivativeName = "sin_gradient";

  static Value second_derivative(Value x) { return -sin(x); }
};

SKIPGRAD_API Value sin(Value x) { return unary<Sin>(x); }

struct Cos : Unary<Cos> {
  static constexpr const char* kName = "cos";
  static constexpr const char* kDerivativeName = "cos_gradient";

  static Value second_derivative(Value x) { return -cos(x); }
};

SKIPGRAD_API Value cos(Value x) { return unary<Cos>(x); }

struct Erf : Unary<Erf> {
  static constexpr const char* kName = "erf";
  static constexpr const char* kDerivativeName = "erf_gradient";

  static Value second_derivative(Value x) { return exp(-square(x)) * x * (-4 * std::numbers::inv_sqrtpi); }
};

SKIPGRAD_API Value erf(Value x) { return unary<Erf>(x); }

struct Atan2 : Binary {
  static constexpr const char* kName = "atan2";

  static void gradient(Backward& back) {
    const Value squares = square(back.input(0)) + square(back.input(1));
    const Value scaled = zero_where_zero(back.cotangent / squares, squares);
    back.give(0, [&] { return scaled * back.input(1); });
    back.give(1, [&] { return -(scaled * back.input(0)); });
  }
};

SKIPGRAD_API Value atan2(Value y, Value x) { return binary<Atan2>(y, x); }

Value pow(Value base, Value exponent);

struct Pow : Binary {
  static constexpr const char* kName = "pow";

  static void gradient(Backward& back) {
    const Value base = back.input(0);
    const Value exponent = back.input(1);
    back.give(0, [&] { return zero_where_zero(back.cotangent * exponent * pow(base, exponent + -1), exponent); });
    back.give(1, [&] { return zero_where_zero(back.cotangent * back.result * log(base), base); });
  }
};

SKIPGRAD_API Value pow(Value base, Value exponent) { return binary<Pow>(base, exponent); }

}  // namespace skipgrad::detail
