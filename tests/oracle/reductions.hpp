// Reductions, normalisation and losses: what they mean, and how they are drawn.
#pragma once

#include "oracle/builder.hpp"

namespace oracle::meaning {

using Fold = Entry (*)(const Entries&);

/// `axes` has a bit for each axis that is reduced. `fold` gets the live entries, even if there are none.
template <class F>
Array reduced(const Array& x, int axes, bool keepdim, const F& fold) {
  Sizes kept = x.shape;
  Sizes others;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes >> axis & 1) {
      kept[axis] = 1;
    } else {
      others.push_back(axis);
    }
  }
  std::vector<Entries> groups(count_of(kept));
  for_each_position(x.shape, [&](const Position& at) { groups[offset_in(kept, at)].push_back(x[at]); });
  const Array result(kept, [&](const Position& at) { return fold(live_only(groups[offset_in(kept, at)])); });
  return keepdim ? result : rearranged(result, others);
}

inline int all_axes(const Array& x) { return (1 << x.rank()) - 1; }
inline int reduced_axes(const Call& call) { return call.setting(0, std::min(1, call[0].rank()), all_axes(call[0])); }

inline Array folded(const Array& x, int axes, bool keepdim, Fold fold) {
  const Entry over_none = kept_if(axes == all_axes(x), 0);
  return reduced(x, axes, keepdim, [&](const Entries& live) { return live.empty() ? over_none : fold(live); });
}

inline Meaning reduction(Fold fold) {
  return [=](const Call& call) { return folded(call[0], reduced_axes(call), call.on(1), fold); };
}

inline Results live_count(const Call& call) {
  const auto count = [](const Entries& live) { return static_cast<double>(live.size()); };
  return reduced(call[0], reduced_axes(call), call.on(1), count).masked_as({});
}

inline Results last_live(const Call& call) {
  return reduced(call[0], 1 << call.axis(), false, [&](const Entries& live) {
    require(!live.empty() || call[0].rank() > 1);  // whether it is "a reduction of all axes" is left open
    return live.empty() ? Entry() : live.back();
  });
}

inline Array log_shares(const Array& x, int axis) {
  return combined(x, folded(x, 1 << axis, true, log_sum_exp), std::minus()).masked_as(x.factors);
}

inline Results log_softmax(const Call& call) { return log_shares(call[0], call.axis()); }
inline Results softmax(const Call& call) { return mapped(log_shares(call[0], call.axis()), exponential); }

inline Results cumsum(const Call& call) {
  const Array& x = call[0];
  const int axis = call.axis();
  const auto entry_at = [&](const Position& at) {
    Entries so_far = x.line(at, axis);
    so_far.resize(at[axis] + 1);
    return kept_if(x[at].live, total(live_only(so_far)));
  };
  return Array(x.shape, entry_at).masked_as(x.factors);
}

/// A layer owns its weight and bias, so they cannot be computed.
inline void require_parameters(const Call& call) {
  for (int i = 1; i < call.operands(); ++i) {
    require(call[i].input && call.interpreter.program().input(*call[i].input)->learned && !call[i].entries.empty());
  }
}

inline Results layer_norm(const Call& call) {
  const Array& x = call[0];
  require_parameters(call);
  require(x.rank() > 0 && call[1].shape == Sizes{x.shape.back()} && call[2].shape == call[1].shape);
  const Array means = folded(x, 1 << (x.rank() - 1), true, average);
  const Array variances = folded(x, 1 << (x.rank() - 1), true, variance);
  const auto entry_at = [&](const Position& at) {
    return (x[at] - means[at]) / root(variances[at] + kNormEpsilon) * call[1].stretched(at) + call[2].stretched(at);
  };
  return Array(x.shape, entry_at).masked_as(x.factors);
}

/// Applies a loss's optional mask, and then its mean, its sum or neither.
inline Array finished_loss(const Call& call, Array losses) {
  if (call.operands() > 2) losses = masked(losses, call[2]);
  const int reduction = call.setting(0, 0, 2);
  return reduction == 2 ? losses : folded(losses, all_axes(losses), false, reduction == 0 ? average : total);
}

inline Meaning loss(Entry (*f)(Entry, Entry)) {
  return [=](const Call& call) {
    require(call[0].shape == call[1].shape);
    return finished_loss(call, combined(call[0], call[1], f));
  };
}

inline Entry squared_error(Entry prediction, Entry target) { return square(prediction - target); }
inline Entry absolute_error(Entry prediction, Entry target) { return magnitude(prediction - target); }
inline Entry logit_error(Entry logit, Entry target) { return logarithm(1 + exponential(logit)) - logit * target; }

inline Entry huber_error(Entry prediction, Entry target) {
  const Entry error = absolute_error(prediction, target);
  return is_less(error, 1).is_true() ? square(error) / 2 : error - 0.5;
}

inline Results cross_entropy(const Call& call) {
  const Array& scores = call[0];
  const Array& targets = call[1];
  require(scores.rank() == targets.rank() + 1 && starts_with(scores.shape, targets.shape) && scores.shape.back() > 0);
  const auto entry_at = [&](const Position& at) {
    const Entries row = scores.row(at);
    if (!targets[at].live || live_only(row).empty()) return Entry();
    const int target = static_cast<int>(targets[at].value);
    require(target >= 0 && target < std::ssize(row) && row[target].live);  // a dead class as the target is left open
    return log_sum_exp(live_only(row)) - row[target];
  };
  return finished_loss(call, Array(targets.shape, entry_at));
}

}  // namespace oracle::meaning

namespace oracle::draw {

/// Reduces many rows, or wide ones, after centring them. Fusion and the gradient of a maximum treat those differently.
inline void reduction_of_centred(Builder& b, const std::string& op) {
  const Name x = b.fresh({2, 3 + b.below(6), b.one_of<int>({2, 15, 16, 17})});
  const auto some_axes = [&] { return b.one_of<int>({0b011, 0b011, 0b010, 0b100}); };
  const Name centred = b.emit({"subtract", {x, b.emit({"mean", {x}, {some_axes(), 1}})}});
  b.emit({op, {b.emit({"multiply", {centred, b.partner_of(centred)}})}, {some_axes(), b.below(2)}});
}

inline void reduction(Builder& b, const std::string& op) {
  if (b.one_in(8)) return reduction_of_centred(b, op);
  const Name x = b.real(1);
  b.emit({op, {x}, {b.one_in(4) ? 1 + b.below(meaning::all_axes(b[x])) : 1 << b.axis_of(x), b.below(2)}});
}

inline void along_axis(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  b.emit({op, {x}, {b.axis_of(x)}});
}

inline void layer_norm(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  b.emit({op, {x, b.parameter({b.shape_of(x).back()}), b.parameter({b.shape_of(x).back()})}});
}

inline void emit_loss(Builder& b, const std::string& op, Name prediction, Name target) {
  Names operands{prediction, target};
  if (b.one_in(2)) operands.push_back(b.mask_for(b.shape_of(target)));
  b.emit({op, operands, {b.below(3)}});
}

inline void loss(Builder& b, const std::string& op) {
  const Name x = b.real();
  emit_loss(b, op, x, b.real_like(b.shape_of(x), x));
}

inline void cross_entropy(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  emit_loss(b, op, x, b.ids(leading(b.shape_of(x), b[x].rank() - 1), b.shape_of(x).back()));
}

}  // namespace oracle::draw
