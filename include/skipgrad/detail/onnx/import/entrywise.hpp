#pragma once

// The rules of ONNX's entry-wise ops.

#include <cmath>
#include <numbers>

#include "skipgrad/detail/onnx/import/call.hpp"

namespace skipgrad::detail::onnx {

template <Value (*kFunction)(Value)>
Outputs import_unary(const Call& call) {
  return call[0].like(kFunction(call[0].stored));
}

/// For an op with attributes.
template <Value (*kFunction)(const Call&, Value)>
Outputs import_activation(const Call& call) {
  return call[0].like(kFunction(call, call[0].stored));
}

/// From the left, over any number of inputs.
template <Value (*kFunction)(Value, Value)>
Outputs import_binary(const Call& call) {
  Array result = call[0];
  for (std::size_t i = 1; i < call.inputs.size(); ++i) result = entrywise(result, call[i], kFunction);
  return result;
}

inline Value plus(Value a, Value b) { return a + b; }
inline Value minus(Value a, Value b) { return a - b; }
inline Value times(Value a, Value b) { return a * b; }
inline Value larger(Value a, Value b) { return maximum(a, b, 0.5); }
inline Value smaller(Value a, Value b) { return minimum(a, b, 0.5); }
inline Value greater(Value a, Value b) { return less(b, a); }
inline Value greater_equal(Value a, Value b) { return less_equal(b, a); }
inline Value with_slopes(Value x, Value slopes) { return choose_where(less(number_like(x, 0), x), x, x * slopes); }

/// Ints are truncated.
inline Value quotient(Value a, Value b) {
  return through_real(a, [&](Value real) { return real / converted(b, real.dtype()); });
}

inline Value negated(Value x) { return x * -1; }
inline Value reciprocal(Value x) { return 1 / x; }
inline Value magnitude(Value x) {
  return through_real(x, [](Value real) { return abs(real); });
}
inline Value signum(Value x) {
  return through_real(x, [](Value real) { return sign(real); });
}
inline Value rectified(Value x) { return is_real(x.dtype()) ? relu(x) : at_least(x, 0); }
inline Value is_nan(Value x) { return not_equal(x, x); }
inline Value tangent(Value x) { return sin(x) / cos(x); }
inline Value arc_sine(Value x) { return atan2(x, sqrt((1 - x) * (x + 1))); }
inline Value arc_cosine(Value x) { return atan2(sqrt((1 - x) * (x + 1)), x); }
inline Value arc_tangent(Value x) { return atan2(x, number_like(x, 1)); }
inline Value hyperbolic_sine(Value x) { return (expm1(x) - expm1(negated(x))) * 0.5; }
inline Value hyperbolic_cosine(Value x) { return (exp(x) + exp(negated(x))) * 0.5; }
inline Value area_cosine(Value x) { return log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)); }
inline Value area_tangent(Value x) { return (log1p(x) - log1p(negated(x))) * 0.5; }
inline Value softsign(Value x) { return x / (abs(x) + 1); }
inline Value mish(Value x) { return x * tanh(softplus(x)); }
inline Value hard_swish(Value x) { return x * at_most(at_least(x / 6 + 0.5, 0), 1); }

inline Value area_sine(Value x) {
  const Value side = choose_where(less(x, number_like(x, 0)), number_like(x, -1), number_like(x, 1));
  const Value size = x * side;  // unlike abs, it has a slope at 0
  return side * log1p(size + size * (size / (sqrt(square(size) + 1) + 1)));
}

inline Value exponential_unit(Value x, double alpha) { return relu(x) + expm1(at_most(x, 0)) * alpha; }
inline Value elu_of(const Call& call, Value x) { return exponential_unit(x, call.number("alpha", 1)); }
inline Value leaky_relu_of(const Call& call, Value x) { return leaky_relu(x, call.number("alpha", 0.01)); }
inline Value swish_of(const Call& call, Value x) { return x * sigmoid(x * call.number("alpha", 1)); }

inline Value selu_of(const Call& call, Value x) {
  return exponential_unit(x, call.number("alpha", 1.6732632423543772)) * call.number("gamma", 1.0507009873554805);
}

inline Value celu_of(const Call& call, Value x) {
  const double alpha = call.number("alpha", 1);
  return relu(x) + expm1(at_most(x, 0) / alpha) * alpha;
}

inline Value gelu_of(const Call& call, Value x) {
  if (call.text("approximate", "none") == "none") return gelu(x);
  return x * sigmoid((x + x * square(x) * 0.044715) * std::sqrt(8 / std::numbers::pi));
}

inline Value hard_sigmoid_of(const Call& call, Value x) {
  return at_most(at_least(x * call.number("alpha", 0.2) + call.number("beta", 0.5), 0), 1);
}

inline Value thresholded_relu_of(const Call& call, Value x) {
  return choose_where(less(number_like(x, call.number("alpha", 1)), x), x, number_like(x, 0));
}

inline Value shrink_of(const Call& call, Value x) {
  const Value is_large = less(number_like(x, call.number("lambd", 0.5)), abs(x));
  return choose_where(is_large, x - sign(x) * call.number("bias", 0), number_like(x, 0));
}

inline Value is_infinite_of(const Call& call, Value x) {
  const auto is = [&](const char* asked, double infinity) {
    return equal(x, number_like(x, call.flag(asked, true) ? infinity : std::nan("")));
  };
  return logical_or(is("detect_positive", kInfinity), is("detect_negative", -kInfinity));
}

inline Value cast_of(const Call& call, Value x) {
  return converted(x, dtype_for(static_cast<DataType>(call.integer("to")), call.real));
}

inline Value cast_like_of(const Call& call, Value x) { return converted(x, call[1].dtype); }

inline Outputs import_identity(const Call& call) { return call[0]; }

inline Outputs import_mean(const Call& call) {
  const Array total = import_binary<plus>(call).all[0];
  return total.like(total.stored / static_cast<double>(call.inputs.size()));
}

inline Outputs import_mod(const Call& call) {
  return entrywise(call.inputs, [&](const List<Value>& x) {
    return call.flag("fmod") ? signum(x[0]) * remainder(magnitude(x[0]), magnitude(x[1])) : remainder(x[0], x[1]);
  });
}

inline Outputs import_pow(const Call& call) {
  const bool has_one_exponent = call[1].known && call[1].rank() == 0;
  const double exponent = has_one_exponent ? call.known_number(1) : 0;
  return entrywise(call.inputs, [&](const List<Value>& x) {
    if (exponent == 2) return is_real(x[0].dtype()) ? square(x[0]) : x[0] * x[0];
    if (exponent == 3) return x[0] * x[0] * x[0];
    return through_real(x[0], [&](Value base) {
      const Value power = pow(base, converted(x[1], base.dtype()));
      // The cast back truncates, and a whole power may come out just below its value.
      return is_real(x[0].dtype()) ? power : power * (1 + 1e-13);
    });
  });
}

inline Outputs import_clip(const Call& call) {
  Array x = call[0];
  if (call.has_attribute("min")) x = x.like(at_least(x.stored, call.number("min", 0)));
  if (call.has_attribute("max")) x = x.like(at_most(x.stored, call.number("max", 0)));
  if (call.has(1)) x = entrywise(x, call[1], [](Value a, Value low) { return maximum(a, low, 1); });
  if (call.has(2)) x = entrywise(x, call[2], [](Value a, Value high) { return minimum(a, high, 1); });
  return x;
}

inline Outputs import_where(const Call& call) {
  return entrywise(call.inputs, [](const List<Value>& x) { return choose_where(x[0], x[1], x[2]); });
}

/// One that was exported for training drops entries when skipgrad trains.
inline Outputs import_dropout(const Call& call) {
  const Array& x = call[0];
  const double ratio = call.has(1) ? call.known_number(1) : call.number("ratio", 0.5);
  const bool is_for_training = call.has(2) && call.known_number(2) != 0 && ratio != 0;
  if (is_for_training && call.has_attribute("seed")) call.refuse({"a seed of its own is not supported in training."});
  if (!is_for_training || !is_training()) {
    const DType flags = call.opset < 10 ? x.dtype : DType::boolean;
    return {x, x.like(full(flags, x.stored.shape(), 1))};
  }
  const Value factors = dropout(full_like(x.stored, 1), number_like(x.stored, ratio));
  return {x.like(x.stored * factors), x.like(not_equal(factors, number_like(factors, 0)))};
}

}  // namespace skipgrad::detail::onnx
