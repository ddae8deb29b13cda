#pragma once

// A user's gradient rule is traced where it is given, while all that it captures still exists, on a stand-in for the
// cotangent. The backward pass copies those nodes, with the real cotangent and its mask put in.

#include <exception>

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/effects/refusal.hpp"
#include "skipgrad/detail/primitives/entrywise/bounds.hpp"
#include "skipgrad/detail/primitives/entrywise/powers.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// It is never run.
struct StandIn {
  static constexpr const char* kName = "cotangent";
};

struct TracedRule {
  int row_axes = 0;
  Value rows;  // these two stand in for the cotangent's mask and for itself, and the rule's other values follow them
  Value stand_in;
  Value last;
  List<Value> gradients;
  List<Value> effects;
  std::optional<Id> error;  // in Graph::code
  SKIPGRAD_ATTRIBUTES(row_axes, rows, stand_in, last, gradients, effects, error)

  TracedRule() = default;

  /// `rule(cotangent)` gives the gradients. If it throws, that is kept for a call that needs them.
  TracedRule(Value result, int axes, Callback<List<Value>(Value)> rule) : row_axes(axes) {
    Graph& g = graph();
    const Override<bool> in_rule(tracer().in_gradient_rule, true);
    const Tracer::Branches outer = tracer().around_rule;
    const Override<Tracer::Branches> around(tracer().around_rule,
                                            {outer.branch & scope().branch, outer.in_use & scope().in_use});
    const Override<Scope> everywhere(scope(), scope().outside_branches());  // the cotangent is dead where one is off
    const List<Value> others = std::exchange(g.effects, {});
    rows = add_node(StandIn{}, {result.shape().before(row_axes)},
                    {.operands = {result}, .frame = scope().frame, .is_mask = true});
    stand_in = add_node(StandIn{}, result.type(), {.operands = {result}, .live = {rows.id}});
    try {
      gradients = rule(stand_in);
    } catch (...) {
      error = add_code(own(new std::exception_ptr(std::current_exception())));
    }
    effects = std::exchange(g.effects, others);
    last = {g.size() - 1};
  }

  /// The inputs of `back`'s node are the rule's, and then its result.
  void apply(Backward& back) const {
    if (error) std::rethrow_exception(code_at<std::exception_ptr>(*error));
    const Value g = fill_rows(back.cotangent, row_axes);
    const Copier copier = copy_for(back, g);
    for (const Value effect : effects) back.side_effects.push_back(copier.find(effect));
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      // Even a gradient that ignores the cotangent is live only where that is, and counts once for each step.
      const Value value = restrict(copier.find(gradients[i]), g.live());
      back.gradients[i] = value.frame() == back.result.frame() ? value : in_frame(value, back.result.frame());
    }
    if (back.is_weighted) require_linear(back, g);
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
      if (!value.node().is_leaf() && !any_of(given, is_given)) back.side_effects.push_back(value);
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
      node.logic.origin.reset();
      return add_node(node.op, value.type(), node);
    }
  };

  /// Which of the rule's nodes its results need, from `rows` on. The logic of masks leaves others behind, which may
  /// even read a loop that is closed.
  ValueSet needed_nodes() const {
    ValueSet needed(last.id + 1 - rows.id, 0);
    List<Value> pending = gradients;
    pending.append(effects);
    while (!pending.empty()) {
      const Id id = pending.back().result(0).id;
      pending.pop_back();
      if (id <= stand_in.id || id > last.id || std::exchange(needed[id - rows.id], 1) == 1) continue;
      for_each_edge(graph(), id, Edges::data_and_masks, [&](Id source) { pending.push_back({source}); });
    }
    return needed;
  }

  Copier copy_for(Backward& back, Value cotangent) const {
    const ValueSet needed = needed_nodes();
    const auto is_needed = [&](Value value) { return needed[value.result(0).id - rows.id] == 1; };
    Copier copier{back, {rows.id, last.id + 1}, {value_of(cotangent.live()), cotangent}};
    for (Id id = stand_in.id + 1; id <= last.id; ++id)
      copier.copies.push_back(is_needed({id}) ? copier.copy({id}) : Value{});
    for (Id id = stand_in.id + 1; id <= last.id; ++id) {
      const Value store = Value{id}.node().store;
      if (store && is_needed({id})) graph().node(copier.find(Value{id})).store = copier.find(store);
    }
    return copier;
  }

  /// One part of a batch cannot know the scale that its cotangent has in the whole, so the rule must give the same at
  /// any. A rule may be a kernel of the user's, so it is tried: scaling by a power of 2 rounds nothing.
  void require_linear(Backward& back, Value g) const {
    constexpr double kScale = 1024;
    constexpr double kTolerance = 1e-3;
    constexpr double kUnderflow = 1e-20;
    const Copier scaled = copy_for(back, g * (1 / kScale));
    const List<Value> others = std::exchange(graph().effects, {});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!back.wanted[i]) continue;
      const Value own = back.gradients[i];
      const Value gap = abs(scaled.find(gradients[i]) * kScale - own);
      refuse_where(
          as_mask(less(abs(own) * kTolerance + kUnderflow, gap)), "accumulate",
          {"the gradient rule of ", back.result.node().name(),
           " is not linear in its cotangent, so the parts do not add up to the whole batch. Call backward on the "
           "whole, or on each part's loss times its share."});
    }
    back.side_effects.append(std::exchange(graph().effects, others));
  }
};

}  // namespace skipgrad::detail
