#pragma once

// Exports the entry-wise ops that ONNX has under no name of its own.

#include <numbers>

#include "skipgrad/detail/onnx/export/source.hpp"

namespace skipgrad::detail::onnx {

inline Results export_square(const Source& x) { return x.out.op("Mul", {x[0], x[0]}); }
inline Results export_rsqrt(const Source& x) { return x.out.op("Reciprocal", {x.out.op("Sqrt", {x[0]})}); }
inline Results export_silu(const Source& x) { return x.out.op("Mul", {x[0], x.out.op("Sigmoid", {x[0]})}); }
inline Results export_leaky_relu(const Source& x) {
  return x.out.op("LeakyRelu", {x[0]}, {real("alpha", x.fields.setting())});
}
inline Results export_least_variance(const Source& x) { return x.out.op("Max", {x[0], x.number(x.fields.setting())}); }
inline Results export_cast(const Source& x) { return x.out.cast(x[0], x.type()); }
inline Results export_not_equal(const Source& x) { return x.out.op("Not", {x.out.op("Equal", {x[0], x[1]})}); }

/// ONNX Runtime has a sine of doubles, but no cosine.
inline Results export_cos(const Source& x) {
  if (x.type() == DataType::f32) return x.out.op("Cos", {x[0]});
  return x.out.op("Sin", {x.out.op("Add", {x[0], x.number(std::numbers::pi / 2)})});
}

inline Results export_gelu(const Source& x) {
  Emitter& out = x.out;
  const Name below =
      out.op("Add", {out.op("Erf", {out.op("Div", {x[0], x.number(std::numbers::sqrt2)})}), x.number(1)});
  return out.op("Mul", {out.op("Mul", {x[0], below}), x.number(0.5)});
}

/// tanh(x / 2) * (exp(x) + 1) loses no digits near 0.
inline Results export_expm1(const Source& x) {
  Emitter& out = x.out;
  return out.op("Mul", {out.op("Tanh", {out.op("Mul", {x[0], x.number(0.5)})}),
                        out.op("Add", {out.op("Exp", {x[0]}), x.number(1)})});
}

/// Near 0 it corrects for what adding 1 has rounded away.
inline Name log_of_one_plus(const Source& x, const Name& small) {
  Emitter& out = x.out;
  const Name sum = out.op("Add", {small, x.number(1)});
  const Name lost = out.op("Div", {out.op("Sub", {small, out.op("Sub", {sum, x.number(1)})}), sum});
  const Name is_near = out.op("Less", {out.op("Abs", {small}), x.number(0.5)});
  return out.op("Add", {out.op("Log", {sum}), out.op("Where", {is_near, lost, x.number(0)})});
}

inline Results export_log1p(const Source& x) { return log_of_one_plus(x, x[0]); }

inline Results export_logaddexp(const Source& x) {
  Emitter& out = x.out;
  const Name larger = out.op("Max", {x[0], x[1]});
  const Name gap = out.op(
      "Where", {out.op("Equal", {x[0], x[1]}), x.number(0), out.op("Sub", {out.op("Min", {x[0], x[1]}), larger})});
  return out.op("Add", {larger, log_of_one_plus(x, out.op("Exp", {gap}))});
}

inline Results export_atan2(const Source& x) {
  Emitter& out = x.out;
  const Name zero = x.number(0);
  const Name slope =
      out.op("Where", {out.op("Equal", {x[0], zero}), zero, out.op("Div", {x[0], out.op("Abs", {x[1]})})});
  const Name angle = out.op("Atan", {slope});
  const Name half_turn =
      out.op("Where", {out.op("Less", {x[0], zero}), x.number(-std::numbers::pi), x.number(std::numbers::pi)});
  return out.op("Where", {out.op("Less", {x[1], zero}), out.op("Sub", {half_turn, angle}), angle});
}

/// ONNX's remainder of reals has the dividend's sign, and ours the divisor's.
inline Results export_remainder(const Source& x) {
  Emitter& out = x.out;
  const Name rest = out.op("Mod", {x[0], x[1]}, {integer("fmod", 1)});
  const Name differs = out.op("Less", {out.op("Mul", {rest, out.op("Sign", {x[1]})}), x.number(0)});
  return out.op("Where", {differs, out.op("Add", {rest, x[1]}), rest});
}

/// A power of two that brings entries whose squares are out of range back into it.
inline Results export_norm_scale(const Source& x) {
  Emitter& out = x.out;
  const double far = x.type() == DataType::f32 ? 0x1p90 : 0x1p700;
  const Name is_small = out.op("Less", {x[0], x.number(x.type() == DataType::f32 ? 0x1p-70 : 0x1p-800)});
  return out.op("Where",
                {out.op("IsInf", {x[0]}), x.number(1 / far), out.op("Where", {is_small, x.number(far), x[1]})});
}

}  // namespace skipgrad::detail::onnx
