#pragma once

// Losses over classes, with a weight for each class or a distribution as the target.

#include "skipgrad/detail/primitives/indexing/lookup.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"
#include "skipgrad/detail/primitives/reduction/softmax.hpp"

namespace skipgrad::detail {

/// `weights` may be absent.
inline Value weighted_by_class(const char* op, Value terms, Value weights) {
  if (weights && weights.shape() != terms.shape().from(terms.rank() - 1))
    fail(op, {"the weight is ", weights.shape(), ", but there are ", terms.shape()[-1], " classes."});
  return weights ? terms * weights : terms;
}

/// The log-probabilities of the classes that have any.
inline Value possible_classes(Value logarithms) {
  return restrict(logarithms, raw_mask(not_equal(logarithms, scalar(logarithms.dtype(), kMinusInfinity<double>))));
}

/// Each row's loss against a target that is spread evenly over the possible classes, in basic ops.
inline Value even_losses(Value logarithms, Value weights, Mask live) {
  const Value even = mean(weighted_by_class("cross_entropy", possible_classes(logarithms), weights), {-1}, true);
  return -reshape(zero_fill(even, live), logarithms.shape().without(-1));
}

inline Value smoothed(Value losses, Value even, double smoothing) {
  return losses * (1 - smoothing) + even * smoothing;
}

/// Inputs: those of a ClassLosses, its summaries, and the cotangents of its two losses.
struct ClassLossesGradient {
  static constexpr const char* kName = "class_losses_gradient";
};

/// Inputs: the scores and the summaries of a ClassLosses, and the cotangent of its even losses.
struct ClassWeightsGradient {
  static constexpr const char* kName = "class_weights_gradient";
  static constexpr Traits kTraits{.role = Role::fold};
};

/// The two losses that label smoothing mixes. They are one op so that the scores get one gradient, in their own memory.
/// Inputs: the scores, the targets, and the classes' weights.
/// Results: each row's `target_losses`, which have no weight yet; its `even_losses`; and a summary for the gradients.
struct ClassLosses {
  static constexpr const char* kName = "class_losses";
  static constexpr Index kSummarySize = 4;

  static List<Value> definition(Value result) {
    const Value logarithms = basic_softmax(restrict(result.input(0), result.live()), true);
    return {target_losses(logarithms, result.input(1), result.live()),
            even_losses(logarithms, result.input(2), result.live())};
  }

  static void gradient(Backward& back) {
    const Value scores = back.input(0);
    const Value weights = back.input(2);
    const Value summaries = back.result.result(2);
    const int axes = back.result.rank();
    const List<Value> g = aligned_cotangents(back, 2);
    // The weights come first, as the gradient of the scores may write over those.
    back.give(2, [&] {
      return emit_weight_fold(ClassWeightsGradient{}, weights.type(), {scores, summaries, g[1]}, g[1], axes,
                              partial_frame(g[1].frame(), gradient_frame(weights)));
    });
    back.give(0, [&] {
      return emit(ClassLossesGradient{}, scores.type(),
                  {.operands = {scores, back.input(1), whole(weights), summaries, g[0], g[1]},
                   .live = g[0].live(),
                   .row_axes = axes});
    });
  }
};

/// The target losses and the even ones. The scores are live wherever the targets are.
inline std::pair<Value, Value> class_losses(Value scores, Value targets, Value weights) {
  const Value losses = emit(Op(ClassLosses{}, CrossEntropy::kName), {targets.shape(), scores.dtype()},
                            {.operands = {scores_by_rows(scores), zero_fill(targets), whole(weights)},
                             .live = targets.live(),
                             .row_axes = targets.rank()});
  const Value even = emit_result(losses, losses.type());
  emit_result(losses, {targets.shape() + Shape{ClassLosses::kSummarySize}, scores.dtype()});
  return {losses, even};
}

/// The weight of each row's target.
inline Value target_weights(const char* op, Value weights, Value targets, Value scores) {
  weighted_by_class(op, scores, weights);
  return look_up(Op(LookUp{}, op), weights, restrict(targets, live_rows(scores, scores.rank() - 1)));
}

/// The sum of the losses over that of their weights. If that is 0 it is 0, as is a mean over nothing.
SKIPGRAD_API Value weighted_mean(Value losses, Value weights) {
  weights = restrict(weights, losses.live());
  const Value total = sum(weights);
  const Value result =
      alias(zero_fill(sum(losses) / restrict(total, raw_mask(not_equal(total, scalar(total.dtype(), 0))))));
  if (result.frame() == kTopFrame) {
    graph().node(result).mean_of = losses;
    graph().node(result).mean_weights = weights;
  }
  return result;
}

/// Each row's loss, and its weight. A class that is impossible adds nothing if its weight is 0.
SKIPGRAD_API std::pair<Value, Value> weighted_cross_entropy(Value scores, Value targets, Value weights,
                                                            double smoothing) {
  const Value own = target_weights("cross_entropy", weights, targets, scores);
  if (smoothing == 0) {
    // A row of weight 0 has no gradient. Leaving it out here too lets the gradient take the memory of the scores.
    const Mask counts = as_mask(not_equal(own, scalar(own.dtype(), 0)));
    return {zero_fill(cross_entropy(scores, restrict(targets, counts), 0), own.live()) * own, own};
  }
  const auto [losses, even] = class_losses(scores, restrict(targets, own.live()), weights);
  return {smoothed(zero_where_zero(losses, own) * own, even, smoothing), own};
}

SKIPGRAD_API Value soft_cross_entropy(Value scores, Value targets, Value weights, double smoothing) {
  const Value logarithms = softmax(restrict(scores, live_rows(targets, targets.rank() - 1)), -1, true);
  const Value shares = weighted_by_class("cross_entropy", targets, weights);
  const Mask adds_nothing = raw_mask(equal(shares, scalar(shares.dtype(), 0))) &
                            raw_mask(equal(logarithms, scalar(shares.dtype(), kMinusInfinity<double>)));
  const Value finite =
      emit_where(adds_nothing, scalar(shares.dtype(), 0), logarithms, logarithms.shape(), logarithms.live());
  const Value totals = sum_to(finite * shares, shares.shape().with(-1, 1));
  const Value losses = -reshape(totals, shares.shape().without(-1));
  return smoothing == 0 ? losses : smoothed(losses, even_losses(logarithms, weights, losses.live()), smoothing);
}

/// Each row's loss, and its weight, which is absent if `weights` is.
SKIPGRAD_API std::pair<Value, Value> nll_loss(Value logarithms, Value targets, Value weights) {
  const Value rows = scores_by_rows(logarithms);
  const int last = rows.rank() - 1;
  const Value losses = -reshape(move_by_index(rows, last, unsqueeze(targets, last), rows.live() & targets.live(),
                                              rows.shape(), false, "nll_loss"),
                                targets.shape());
  if (!weights) return {losses, {}};
  const Value own = target_weights("nll_loss", weights, targets, logarithms);
  return {zero_where_zero(losses, own) * own, own};
}

/// Entry by entry. A target of probability 0 adds nothing.
SKIPGRAD_API Value kl_div(Value logarithms, Value target, bool log_target) {
  const Value zero = scalar(target.dtype(), 0);
  const Value shares = log_target ? exp(target) : target;
  const Value terms = shares * ((log_target ? target : log(target)) - logarithms);
  return emit_where(raw_mask(equal(shares, zero)), zero, terms, terms.shape(), terms.live());
}

}  // namespace skipgrad::detail
