#pragma once

// Losses over classes, with a weight for each class or a distribution as the target, in basic ops.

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

/// Mixes each row's loss with that of a target that is spread evenly over the possible classes.
inline Value smoothed(Value losses, Value logarithms, Value weights, double smoothing) {
  if (smoothing == 0) return losses;
  const Value even = mean(weighted_by_class("cross_entropy", possible_classes(logarithms), weights), {-1}, true);
  return losses * (1 - smoothing) - reshape(zero_fill(even, losses.live()), losses.shape()) * smoothing;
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
  const Value losses = zero_where_zero(cross_entropy(scores, targets, 0), own) * own;
  return {smoothed(losses, softmax(restrict(scores, losses.live()), -1, true), weights, smoothing), own};
}

SKIPGRAD_API Value soft_cross_entropy(Value scores, Value targets, Value weights, double smoothing) {
  const Value logarithms = softmax(restrict(scores, live_rows(targets, targets.rank() - 1)), -1, true);
  const Value shares = weighted_by_class("cross_entropy", targets, weights);
  const Mask adds_nothing = raw_mask(equal(shares, scalar(shares.dtype(), 0))) &
                            raw_mask(equal(logarithms, scalar(shares.dtype(), kMinusInfinity<double>)));
  const Value finite =
      emit_where(adds_nothing, scalar(shares.dtype(), 0), logarithms, logarithms.shape(), logarithms.live());
  const Value totals = sum_to(finite * shares, shares.shape().with(-1, 1));
  return smoothed(-reshape(totals, shares.shape().without(-1)), logarithms, weights, smoothing);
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
