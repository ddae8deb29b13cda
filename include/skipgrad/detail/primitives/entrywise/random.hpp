#pragma once

#include "skipgrad/detail/cpu/kernels/rows/dropout.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/exponentials.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"
#include "skipgrad/detail/primitives/effects/refusal.hpp"

namespace skipgrad::detail {

/// Keys a row's numbers by the call, the op, and the row's coordinates, steps of loops included. Coordinates, unlike
/// a flat index, stay the same when an axis is padded further.
class DrawKey {
 public:
  explicit DrawKey(const Shape& rows) : op_(graph().random_ops++) {
    if (graph().rows_draw_alike) return;
    rows_ = rows;
    const List<Frame>& frames = graph().frames;
    for (Id loop = graph().frame; loop != kTopFrame; loop = frames[loop].parent) {
      // Cutting a loop into chunks changes no draw.
      if (frames[loop].is_chunked) {
        loops_.back() *= frames[loop].steps;
      } else {
        loops_.push_back(frames[loop].steps);
      }
    }
  }

  std::string describe() const { return join({"draw ", op_}); }

  std::uint64_t operator()(const Call& call, Index step, Index row) const {
    std::uint64_t key = mix(call.random_key, op_);
    for (const Index steps : loops_) key = mix(key, step % steps), step /= steps;
    for (const Index* size = rows_.end(); size != rows_.begin(); row /= *size) key = mix(key, row % *--size);
    return key;
  }

 private:
  std::uint64_t op_;
  Shape rows_;
  List<Index> loops_;  // innermost first
};

struct Draw {
  static constexpr const char* kName = "draw";
  DrawKey keys;
  bool normal;

  std::string describe() const { return keys.describe(); }
  static Cost cost(Value result) { return {.effort = 200 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.varies = true}; }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    call.for_each_row([&](Index i, Index step, Index row) {
      const std::uint64_t key = keys(call, step, row);
      for (Index j = 0; j < width; ++j)
        call.out<T>()[i * width + j] =
            normal ? static_cast<T>(standard_normal(mix(key, j))) : unit_interval<T>(mix(key, j));
    });
  }
};

/// A random op belongs to the open loop even if its inputs do not, so it is drawn anew at each step.
SKIPGRAD_FUNC Value draw(const Shape& shape, DType dtype, bool normal) {
  const int axes = row_axes_of(shape);
  return emit(Op(Draw{DrawKey(shape.before(axes)), normal}, normal ? "randn" : "rand"), {shape, dtype},
              {.row_axes = axes, .frame = graph().frame});
}

SKIPGRAD_FUNC Value probability(const char* op, Value p) {
  return checked(op, stop_gradient(p), {"a probability", 0, 1});
}

SKIPGRAD_FUNC Value single_probability(const char* op, Value p) {
  if (p.shape().size() != 1) fail(op, {"the probability is ", p.shape(), ", not a scalar."});
  return probability(op, reshape(p, {}));
}

/// Inputs: the value and the probability. The gradient is the same op, which draws the same numbers again.
struct Dropout : EntryByEntry {
  static constexpr const char* kName = "dropout";
  DrawKey keys;

  std::string describe() const { return keys.describe(); }
  static Cost cost(Value result) { return {.flops = row_size(result), .effort = 30 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0, .varies = true}; }

  template <class T>
  void run(const Call& call) const {
    const Dropping<T> dropping(*call.in<T>(1));
    const Index width = call.out_row().size;
    call.for_each_row([&](Index i, Index step, Index row) {
      kernel::drop_row<T>(dropping, keys(call, step, row), call.in<T>(0) + i * width, width, call.out<T>() + i * width);
    });
  }

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Node& forward = back.result.node();
    const Value g = back.cotangent;
    back.gradients[0] = emit(
        forward.op, g.type(),
        {.operands = {g, forward.operands[1]}, .live = g.live(), .row_axes = forward.row_axes, .frame = forward.frame});
  }
};

SKIPGRAD_FUNC Value dropout_by(const DrawKey& keys, Value x, Value p, Id frame) {
  return emit(
      Dropout{{}, keys}, x.type(),
      {.operands = {x, whole(p)}, .live = x.live() & p.live(), .row_axes = row_axes_of(x.shape()), .frame = frame});
}

SKIPGRAD_FUNC Value dropout(Value x, Value p) {
  p = single_probability("dropout", p);
  return dropout_by(DrawKey(x.shape().before(row_axes_of(x.shape()))), x, p, graph().frame);
}

/// Each live row needs a class that can be drawn.
SKIPGRAD_FUNC void require_some_class(const char* op, Value scores) {
  const Value top = extreme(scores, Reduced(op, scores.shape(), {-1}, true), true, false);  // NaN wins
  refuse_where(
      top.live() & ~raw_mask(less(scalar(top.dtype(), -std::numeric_limits<double>::infinity()), top)), op,
      {"a score is NaN, or all are minus infinity, so there is no class to draw. If the row is padding, mask it."});
}

/// By the largest score after adding Gumbel noise.
SKIPGRAD_FUNC Value draw_class(Value scores) {
  const DType dtype = scores.dtype();
  const double least = dtype == DType::f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const Value uniform = maximum(draw(scores.shape(), dtype, false), scalar(dtype, least), 1);
  // Beside large scores the noise would round away.
  const Value lowered = scores - finite_top(scores, Reduced("categorical", scores.shape(), {-1}, true));
  return position_of_extreme(lowered - unary<formula::Log>(-unary<formula::Log>(uniform)), {-1}, false, true);
}

SKIPGRAD_FUNC Value categorical(Value scores) {
  require_some_class("categorical", scores);
  return draw_class(scores);
}

}  // namespace skipgrad::detail
