#pragma once

// A row that had no live step has no final carry, unless its initial one was data.

#include "skipgrad/detail/ir/provenance.hpp"
#include "skipgrad/detail/primitives/where.hpp"

namespace skipgrad::detail {

class FinalCarries {
 public:
  /// `axis` is that of the inputs' steps.
  SKIPGRAD_COLD FinalCarries(const List<Value>& initial, const List<Value>& inputs, int axis) {
    Mask steps = kAll;
    for (const Value x : inputs) steps = steps & live_rows(x, axis + 1);
    if (!inputs.empty()) rows_ = inputs[0].shape().before(axis);
    if (!inputs.empty()) started_ = any_over(steps, inputs[0].shape().before(axis + 1), rows_);
    for (const Value x : inputs) masked_rows_ |= masked_ways(x) & along_axes({0, axis});
    for (const Value carry : initial) {
      // A sequence that comes in pieces may begin in a later one, so a final carry that is handed on starts from what
      // it was before its rows died.
      const bool may_start_rows = started_ != kAll || (!inputs.empty() && carry.live() == kNone);
      const Value unstarted = may_start_rows ? unstarted_under(carry) : Value{};
      continued_.push_back(unstarted ? carry : Value{});
      initial_.push_back(unstarted ? resumed(carry, unstarted.node().remark.first) : carry);
    }
  }

  const List<Value>& initial() const { return initial_; }

  /// Masks the loop's `finals`, of which each has so many `row_axes`.
  SKIPGRAD_COLD List<Value> masked(List<Value> finals, const List<int>& row_axes) const {
    for (std::size_t i = 0; i < finals.size() && started_ != kAll; ++i) {
      const Variation rows = along_axes({0, row_axes[i]});
      if (!continued_[i] && !is_filler(initial_[i], rows)) continue;
      const Mask before = continued_[i] ? continued_[i].live() : kNone;
      const Mask started = before | any_over(started_, rows_, rows_.before(row_axes[i]));
      finals[i] = alias(restrict(finals[i], started),
                        {.says = Remark::unstarted, .first = finals[i], .added = rows, .op = "scan"});
    }
    return finals;
  }

 private:
  /// The final carry that `x` is, if that is one with this remark.
  SKIPGRAD_COLD static Value unstarted_under(Value x) {
    while (x.is<StopGradient>() || (x.node().is_alias && x.node().remark.says == Remark::nothing)) x = x.input(0);
    return x.node().remark.says == Remark::unstarted ? x : Value{};
  }

  /// `carry` where it is live, so that its gradient goes through it, and elsewhere what it was `before` it was masked.
  SKIPGRAD_COLD static Value resumed(Value carry, Value before) {
    for (Value view = carry; view.node().remark.says != Remark::unstarted; view = view.input(0)) {
      if (view.is<StopGradient>()) before = stop_gradient(before);
    }
    return emit_where(carry.live(), carry, before, carry.shape(), before.live());
  }

  SKIPGRAD_COLD bool is_filler(Value carry, Variation rows) const {
    const Variation filler = rows & filler_ways(carry);
    return filler != 0 && (filler == rows || (filler & masked_rows_) != 0);
  }

  Shape rows_;
  Mask started_ = kAll;  // the rows that have a live step
  Variation masked_rows_ = 0;
  List<Value> initial_;
  List<Value> continued_;  // by carry: the final one of an earlier loop that it is, if any
};

}  // namespace skipgrad::detail
