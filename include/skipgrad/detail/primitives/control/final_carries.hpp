#pragma once

// A row that had no live step has no final carry, unless its initial one was data.

#include "skipgrad/detail/ir/provenance.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// What a loop's body has shown of one carry.
struct CarryInBody {
  int row_axes;
  Value next;
  Mask advances;  // the rows that the masks from outside the loop ever let it write
};

/// `outside` is the frame around the whole loop.
inline Mask ever_advanced(Value next, Id outside) {
  const auto is_computed = [&](Value atom) {
    while (atom.node().is_mask && atom.input_count() == 1 && !graph().encloses(atom.frame(), outside))
      atom = atom.input(0);
    while (atom.node().op.traits().moves_steps && atom.node().inner_frame == kNoId) atom = data_of(atom.input(0));
    return !graph().encloses(atom.frame(), outside);
  };
  const Mask given = ignoring(next.live(), is_computed);
  const Mask rows = any_over(given, next.shape(), next.shape().before(row_axes_of(next.shape())));
  return any_step(rows, frame_of(rows), outside);
}

class FinalCarries {
 public:
  /// `axis` is that of the inputs' steps.
  FinalCarries(const List<Value>& initial, const List<Value>& inputs, int axis) {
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

  /// Kills the rows of the loop's `finals` that were filler and never advanced.
  List<Value> masked(List<Value> finals, const List<CarryInBody>& carries) const {
    for (std::size_t i = 0; i < finals.size(); ++i) {
      const Variation rows = along_axes({0, carries[i].row_axes});
      Mask live = kAll;
      if (started_ != kAll && (continued_[i] || is_filler(initial_[i], rows)))
        live = any_over(started_, rows_, rows_.before(carries[i].row_axes));
      if (continued_[i]) live = live | continued_[i].live();
      // The body may bring in a mask that the inputs lack, as that of an encoder's result.
      const Variation ways = masked_ways(carries[i].next) &
                             (variation_of(value_of(carries[i].advances)) | short_axes(finals[i])) & kAlongAxes;
      const bool follows_body = !continued_[i] && carries[i].advances != kAll && (ways & filler_ways(initial_[i])) != 0;
      if (follows_body) live = live & carries[i].advances;
      if (live == kAll) continue;
      finals[i] = alias(
          restrict(finals[i], live),
          {.says = Remark::unstarted, .first = finals[i], .added = rows | (follows_body ? ways : 0), .op = "scan"});
    }
    return finals;
  }

 private:
  /// The final carry that `x` is, if that is one with this remark.
  static Value unstarted_under(Value x) {
    while (x.is<StopGradient>() || (x.node().is_alias && x.node().remark.says == Remark::nothing)) x = x.input(0);
    return x.node().remark.says == Remark::unstarted ? x : Value{};
  }

  /// `carry` where it is live, so that its gradient goes through it, and elsewhere what it was `before` it was masked.
  static Value resumed(Value carry, Value before) {
    for (Value view = carry; view.node().remark.says != Remark::unstarted; view = view.input(0)) {
      if (view.is<StopGradient>()) before = stop_gradient(before);
    }
    return emit_where(carry.live(), carry, before, carry.shape(), before.live());
  }

  bool is_filler(Value carry, Variation rows) const {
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
