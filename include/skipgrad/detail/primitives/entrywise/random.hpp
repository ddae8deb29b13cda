#pragma once

#include "skipgrad/detail/primitives/effects/refusal.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"

namespace skipgrad::detail {

/// Keys a row's numbers by the call, the op, and the row's coordinates, steps of loops included. Coordinates, unlike
/// a flat index, stay the same when an axis is padded further.
struct DrawKey {
  int op;
  Shape rows{};
  List<Index> loops{};  // their steps, innermost first
  SKIPGRAD_ATTRIBUTES(op, rows, loops)
};

/// The key of one more random op, in the open loops.
inline DrawKey next_draw_key(const Shape& rows) {
  DrawKey key{tracer().random_ops++};
  if (tracer().rows_draw_alike) return key;
  key.rows = rows;
  const List<Frame>& frames = graph().frames;
  for (Id loop = scope().frame; loop != kTopFrame; loop = frames[loop].parent) {
    // Cutting a loop into chunks changes no draw.
    if (frames[loop].is_chunked) {
      key.loops.back() *= frames[loop].steps;
    } else {
      key.loops.push_back(frames[loop].steps);
    }
  }
  return key;
}

struct Draw {
  static constexpr const char* kName = "draw";
  DrawKey keys;
  bool normal;
  SKIPGRAD_ATTRIBUTES(keys, normal)

  static bool varies() { return true; }
};

/// A random op belongs to the open loop even if its inputs do not, so it is drawn anew at each step.
SKIPGRAD_API Value draw(const Shape& shape, DType dtype, bool normal) {
  const int axes = row_axes_of(shape);
  return emit(Op(Draw{next_draw_key(shape.before(axes)), normal}, normal ? "randn" : "rand"), {shape, dtype},
              {.row_axes = axes, .frame = scope().frame});
}

SKIPGRAD_API Value probability(const char* op, Value p) {
  return checked(op, stop_gradient(p), {"a probability", 0, 1});
}

SKIPGRAD_API Value single_probability(const char* op, Value p) {
  if (p.shape().size() != 1) fail(op, {"the probability is ", p.shape(), ", not a scalar."});
  return probability(op, reshape(p, {}));
}

/// Inputs: the value and the probability. The gradient is the same op, which draws the same numbers again.
struct Dropout {
  static constexpr const char* kName = "dropout";
  static constexpr Traits kTraits{.entrywise = true};
  DrawKey keys;
  SKIPGRAD_ATTRIBUTES(keys)

  static bool varies() { return true; }

  static void gradient(Backward& back) {
    const Node& forward = back.result.node();
    const Value g = back.cotangent;
    back.gradients[0] = emit(
        forward.op, g.type(),
        {.operands = {g, forward.operands[1]}, .live = g.live(), .row_axes = forward.row_axes, .frame = forward.frame});
  }
};

inline Value dropout_by(const DrawKey& keys, Value x, Value p, Id frame) {
  return emit(
      Dropout{keys}, x.type(),
      {.operands = {x, whole(p)}, .live = x.live() & p.live(), .row_axes = row_axes_of(x.shape()), .frame = frame});
}

SKIPGRAD_API Value dropout(Value x, Value p) {
  p = single_probability("dropout", p);
  return dropout_by(next_draw_key(x.shape().before(row_axes_of(x.shape()))), x, p, scope().frame);
}

/// Each live row needs a class that can be drawn.
inline void require_some_class(const char* op, Value scores) {
  const Value top = extreme(scores, Reduced(op, scores.shape(), {-1}, true), true, false);  // NaN wins
  refuse_where(
      top.live() & ~raw_mask(less(scalar(top.dtype(), -std::numeric_limits<double>::infinity()), top)), op,
      {"a score is NaN, or all are minus infinity, so there is no class to draw. If the row is padding, mask it."});
}

/// By the largest score after adding Gumbel noise.
inline Value draw_class(Value scores) {
  const DType dtype = scores.dtype();
  const double least = dtype == DType::f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const Value uniform = maximum(draw(scores.shape(), dtype, false), scalar(dtype, least), 1);
  // Beside large scores the noise would round away.
  const Value lowered = scores - finite_top(scores, Reduced("categorical", scores.shape(), {-1}, true));
  return position_of_extreme(lowered - log(-log(uniform)), {-1}, false, true);
}

SKIPGRAD_API Value categorical(Value scores) {
  require_some_class("categorical", scores);
  return draw_class(scores);
}

}  // namespace skipgrad::detail
