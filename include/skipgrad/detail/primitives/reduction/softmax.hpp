#pragma once

#include "skipgrad/detail/primitives/indexing/gather.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"

namespace skipgrad::detail {

/// Whole rows, with minus infinity for their dead entries.
SKIPGRAD_API Value scores_by_rows(Value x) {
  const Mask rows = live_rows(x, x.rank() - 1);
  return rows == x.live() ? x : where(x.live(), x, scalar(x.dtype(), kMinusInfinity<double>), x.shape(), rows);
}

inline Value basic_softmax(Value scores, bool logarithm, int axis = -1) {
  const Reduced reduced("softmax", scores.shape(), {axis}, true);
  const Value lowered = scores - extreme(scores, reduced, true, false);
  const Value terms = exp(lowered);
  const Value total = sum_to(terms, reduced.kept);
  return logarithm ? lowered - log(total) : terms / total;
}

/// Inputs: the softmax, and its cotangent.
struct SoftmaxGradient {
  static constexpr const char* kName = "softmax_gradient";
  static constexpr Traits kTraits{.fuses = true};
  bool logarithm;
  SKIPGRAD_ATTRIBUTES(logarithm)
};

struct Softmax {
  static constexpr const char* kName = "softmax";
  static constexpr Traits kTraits{.fuses = true};
  bool logarithm;
  SKIPGRAD_ATTRIBUTES(logarithm)
  List<Value> definition(Value result) const { return {basic_softmax(result.input(0), logarithm)}; }

  void gradient(Backward& back) const {
    const int axes = back.result.node().row_axes;
    const Value g = fill_rows(back.cotangent, axes);
    back.gradients[0] =
        emit(SoftmaxGradient{logarithm}, g.type(), {.operands = {back.result, g}, .live = g.live(), .row_axes = axes});
  }
};

SKIPGRAD_API Value softmax(Value x, int axis, bool logarithm) {
  const char* name = logarithm ? "log_softmax" : "softmax";
  if (x.shape().resolve(axis, name) != x.rank() - 1) return basic_softmax(x, logarithm, axis);
  const Value scores = scores_by_rows(x);
  return with_mask(emit(Op(Softmax{logarithm}, name), x.type(),
                        {.operands = {scores}, .live = scores.live(), .row_axes = x.rank() - 1}),
                   x.live());
}

/// Minus the log-probability of each row's target, in basic ops.
inline Value target_losses(Value logarithms, Value targets, Mask live) {
  const int last = logarithms.rank() - 1;
  const Value index = unsqueeze(targets, last);
  return -reshape(move_by_index(logarithms, last, index, live, logarithms.shape(), false, "cross_entropy"),
                  targets.shape());
}

/// The base of the kinds whose first inputs are scores and targets.
struct OverClasses {
  double smoothing;
  SKIPGRAD_ATTRIBUTES(smoothing)
};

/// More inputs: the forward pass's summaries, and the cotangent.
struct CrossEntropyGradient : OverClasses {
  static constexpr const char* kName = "cross_entropy_gradient";
};

/// Results: each row's loss, and a summary of its softmax for the gradient.
struct CrossEntropy : OverClasses {
  static constexpr const char* kName = "cross_entropy";
  static constexpr Index kSummarySize = 3;

  List<Value> definition(Value result) const {
    const Value scores = restrict(result.input(0), result.live());
    const int last = scores.rank() - 1;
    const Value logarithms = basic_softmax(scores, true);
    const Value losses = target_losses(logarithms, result.input(1), result.live());
    if (smoothing == 0) return {losses};
    const Value possible =
        restrict(logarithms, raw_mask(not_equal(scores, scalar(scores.dtype(), kMinusInfinity<double>))));
    const Value uniform = reshape(zero_fill(mean(possible, {last}, true), result.live()), result.shape());
    return {losses * (1 - smoothing) - uniform * smoothing};
  }

  void gradient(Backward& back) const {
    back.gradients[0] = emit(CrossEntropyGradient{{smoothing}}, back.input(0).type(),
                             {.operands = {back.input(0), back.input(1), back.result.result(1), back.cotangent},
                              .live = back.cotangent.live(),
                              .row_axes = back.result.rank()});
  }
};

/// The loss of each row of `scores`. An id is checked only where it and its scores are live.
SKIPGRAD_API Value cross_entropy(Value scores, Value targets, double smoothing) {
  scores = scores_by_rows(scores);
  targets = restrict(targets, scores.live());
  const Value losses =
      emit(CrossEntropy{{smoothing}}, {targets.shape(), scores.dtype()},
           {.operands = {scores, zero_fill(targets)}, .live = targets.live(), .row_axes = targets.rank()});
  emit_result(losses, {targets.shape() + Shape{CrossEntropy::kSummarySize}, scores.dtype()});
  return losses;
}

}  // namespace skipgrad::detail
