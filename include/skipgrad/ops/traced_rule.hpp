#pragma once

// A user's gradient rule is traced where it is given, while all that it captures still exists, on a stand-in for the
// cotangent. The backward pass copies those nodes, with the real cotangent and its mask put in.

#include <exception>

#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

class TracedRule {
 public:
  /// `rule(cotangent)` gives the gradients. If it throws, that is kept for a call that needs them.
  [[gnu::cold]] TracedRule(Value result, int row_axes, Callback<List<Value>(Value)> rule) : row_axes_(row_axes) {
    Graph& g = graph();
    const Override<bool> in_rule(g.in_gradient_rule, true);
    const Override<Mask> everywhere(g.branch, kAll);  // the cotangent is dead where a branch is off
    const Override<Mask> always(g.in_use, kAll);
    const List<Value> effects = std::exchange(g.effects, {});
    const OpPtr stand_in = make_op<Op>(Form{.name = "cotangent"});
    rows_ = g.add({.op = stand_in,
                   .inputs = {result},
                   .shape = result.shape().before(row_axes),
                   .frame = g.frame,
                   .is_mask = true});
    cotangent_ = g.add(
        {.op = stand_in, .inputs = {result}, .shape = result.shape(), .dtype = result.dtype(), .live = {rows_.id}});
    try {
      gradients_ = rule(cotangent_);
    } catch (...) {
      error_ = std::current_exception();
    }
    effects_ = std::exchange(g.effects, effects);
    end_ = g.size();
  }

  /// The inputs of `back`'s node are the rule's, and then its result.
  [[gnu::cold]] void apply(Backward& back) const {
    if (error_) std::rethrow_exception(error_);
    const Value g = fill_rows(back.cotangent, row_axes_);
    Copier copier{back, rows_.id, {node_of(g.live()), g}};
    for (Id id = cotangent_.id + 1; id < end_; ++id) copier.copies.push_back(copier.copy({id}));
    for (Id id = cotangent_.id + 1; id < end_; ++id) {
      const Id store = Value{id}.node().store;
      if (store != kNoId) graph().nodes[copier.find(Value{id}).id].store = copier.find(Value{store}).id;
    }
    for (const Value effect : effects_) back.side_effects.push_back(copier.find(effect));
    for (std::size_t i = 0; i < gradients_.size(); ++i) {
      // Even a gradient that ignores the cotangent is live only where that is, and counts once for each step.
      const Value value = restrict(copier.find(gradients_[i]), g.live());
      back.gradients[i] = value.frame() == back.result.frame() ? value : in_frame(value, back.result.frame());
    }
  }

 private:
  struct Copier {
    Backward& back;
    Id first;
    List<Value> copies;  // of the rule's nodes, from `first` on

    /// Demand does not reach from the backward pass into the forward one, so what a rule captures is needed whole.
    [[gnu::cold]] Value find(Value value) const {
      if (value.id >= first) return copies[value.id - first];
      const List<Value>& given = back.result.node().inputs;
      const auto is_given = [&](Value input) {
        return data_of(input) == data_of(value) || input.live().id == value.id;
      };
      if (value.node().role() != Role::leaf && std::none_of(given.begin(), given.end(), is_given))
        back.side_effects.push_back(value);
      return value;
    }

    Mask find(Mask mask) const { return {find(node_of(mask)).id}; }

    [[gnu::cold]] Value copy(Value value) const {
      Node node = value.node();
      if (node.role() == Role::leaf) return value;
      if (node.decisions > 0 || op_as<Decision>(value))
        return node_of(choose({find(node.inputs[0]).id}, {find(node.inputs[1]).id}, {find(node.inputs[2]).id}));
      for (Value& input : node.inputs) {
        const Value found = find(input);  // a mask may have come out with fewer axes
        input = found.shape() == input.shape() ? found : spread({found.id}, input.shape());
      }
      node.live = find(node.live);
      node.exact_rows = find(node.exact_rows);
      node.store = node.origin = kNoId;
      return graph().add(node);
    }
  };

  int row_axes_;
  Value rows_;  // these two stand in for the cotangent's mask and for itself
  Value cotangent_;
  Id end_ = 0;
  List<Value> gradients_;
  List<Value> effects_;
  std::exception_ptr error_;
};

}  // namespace skipgrad::detail
