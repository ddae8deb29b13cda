#pragma once

// A user's gradient rule is traced where it is given, while all that it captures still exists, on a stand-in for the
// cotangent. The backward pass copies those nodes, with the real cotangent and its mask put in.

#include <exception>

#include "skipgrad/detail/primitives/entrywise/bounds.hpp"
#include "skipgrad/detail/primitives/effects/refusal.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// It is never run.
struct StandIn {
  static constexpr const char* kName = "cotangent";
};

class TracedRule {
 public:
  /// `rule(cotangent)` gives the gradients. If it throws, that is kept for a call that needs them.
  SKIPGRAD_COLD TracedRule(Value result, int row_axes, Callback<List<Value>(Value)> rule) : row_axes_(row_axes) {
    Graph& g = graph();
    const Override<bool> in_rule(g.in_gradient_rule, true);
    const Override<Mask> everywhere(g.branch, kAll);  // the cotangent is dead where a branch is off
    const Override<Mask> always(g.in_use, kAll);
    const List<Value> effects = std::exchange(g.effects, {});
    rows_ =
        g.add(StandIn{}, {result.shape().before(row_axes)}, {.operands = {result}, .frame = g.frame, .is_mask = true});
    cotangent_ = g.add(StandIn{}, result.type(), {.operands = {result}, .live = {rows_.id}});
    try {
      gradients_ = rule(cotangent_);
    } catch (...) {
      error_ = std::current_exception();
    }
    effects_ = std::exchange(g.effects, effects);
    end_ = g.size();
  }

  /// The inputs of `back`'s node are the rule's, and then its result.
  SKIPGRAD_COLD void apply(Backward& back) const {
    if (error_) std::rethrow_exception(error_);
    const Value g = fill_rows(back.cotangent, row_axes_);
    const Copier copier = copy_for(back, g);
    for (const Value effect : effects_) back.side_effects.push_back(copier.find(effect));
    for (std::size_t i = 0; i < gradients_.size(); ++i) {
      // Even a gradient that ignores the cotangent is live only where that is, and counts once for each step.
      const Value value = restrict(copier.find(gradients_[i]), g.live());
      back.gradients[i] = value.frame() == back.result.frame() ? value : in_frame(value, back.result.frame());
    }
    if (graph().weighs_cotangents) require_linear(back, g);
  }

 private:
  struct Copier {
    Backward& back;
    Range own;  // the rule's values
    List<Value> copies;

    /// Demand does not reach from the backward pass into the forward one, so what a rule captures is needed whole.
    Value find(Value value) const {
      if (value.id >= own.begin && value.id < own.end) return copies[value.id - own.begin];
      if (value == last_input(back.result)) return back.result;  // so that a higher derivative follows the rule too
      const Operands& given = back.result.node().operands;
      const auto is_given = [&](Operand input) {
        return data_of(input.value) == data_of(value) || input.value.live().id == value.id;
      };
      if (!value.node().is_leaf() && std::none_of(given.begin(), given.end(), is_given))
        back.side_effects.push_back(value);
      return value;
    }

    Mask find(Mask mask) const { return {find(value_of(mask)).id}; }

    Value copy(Value value) const {
      Node node = value.node();
      if (node.is_leaf()) return value;
      if (value.index() > 0) return emit_result(find(value.result(0)), value.type());
      if (value.is<Decision>())
        return value_of(choose({find(value.input(0)).id}, {find(value.input(1)).id}, {find(value.input(2)).id}));
      for (Operand& operand : node.operands) {
        Value& input = operand.value;
        const Value found = find(input);  // a mask may have come out with fewer axes
        input = found.shape() == input.shape() ? found : spread({found.id}, input.shape());
      }
      node.live = find(node.live);
      node.exact_rows = find(node.exact_rows);
      node.store = {};
      node.logic.origin = kNoId;
      return graph().add(node.op, value.type(), node);
    }
  };

  SKIPGRAD_COLD Copier copy_for(Backward& back, Value cotangent) const {
    Copier copier{back, {rows_.id, end_}, {value_of(cotangent.live()), cotangent}};
    for (Id id = cotangent_.id + 1; id < end_; ++id) copier.copies.push_back(copier.copy({id}));
    for (Id id = cotangent_.id + 1; id < end_; ++id) {
      if (const Value store = Value{id}.node().store) graph().node(copier.find(Value{id})).store = copier.find(store);
    }
    return copier;
  }

  /// One part of a batch cannot know the scale that its cotangent has in the whole, so the rule must give the same at
  /// any. A rule may be a kernel of the user's, so it is tried: scaling by a power of 2 rounds nothing.
  SKIPGRAD_COLD void require_linear(Backward& back, Value g) const {
    constexpr double kScale = 1024;
    constexpr double kTolerance = 1e-3;
    constexpr double kUnderflow = 1e-20;
    const Copier scaled = copy_for(back, g * (1 / kScale));
    const List<Value> effects = std::exchange(graph().effects, {});
    for (std::size_t i = 0; i < gradients_.size(); ++i) {
      if (!back.wanted[i]) continue;
      const Value own = back.gradients[i];
      const Value gap = unary<formula::Abs>(scaled.find(gradients_[i]) * kScale - own);
      refuse_where(
          as_mask(less(unary<formula::Abs>(own) * kTolerance + kUnderflow, gap)), "accumulate",
          {"the gradient rule of ", back.result.node().name(),
           " is not linear in its cotangent, so the parts do not add up to the whole batch. Call backward on the "
           "whole, or on each part's loss times its share."});
    }
    back.side_effects.append(std::exchange(graph().effects, effects));
  }

  int row_axes_;
  Value rows_;  // these two stand in for the cotangent's mask and for itself
  Value cotangent_;
  Id end_ = 0;
  List<Value> gradients_;
  List<Value> effects_;
  std::exception_ptr error_;
};

}  // namespace skipgrad::detail
