#pragma once

// Gradient checkpointing. Gives the backward pass copies of the nodes that a user has asked to have computed again, so
// that their first results need not be saved. A copy has the same op, and so the same random draws.
//
// Before:
//   %2 = parameter{of=@0"w"} : float[]
//   %3 = tanh(%2) : float[] {is_checkpointed=true}
//   %4 = constant{entries=float(1)} : float[] {is_backward=true}
//   %5 = tanh_gradient(%4, %3) : float[] {is_backward=true}
//   %6 = add_to_gradient{to=@0"w"}(%5) : float[] {is_backward=true priority=5}
//   outputs {results=[%3] effects=[%6]}
// After:
//   %2 = parameter{of=@0"w"} : float[]
//   %3 = tanh(%2) : float[] {is_checkpointed=true}
//   %4 = constant{entries=float(1)} : float[] {is_backward=true}
//   %7 = tanh(%2) : float[] {is_backward=true is_checkpointed=true}
//   %5 = tanh_gradient(%4, %7) : float[] {is_backward=true}
//   %6 = add_to_gradient{to=@0"w"}(%5) : float[] {is_backward=true}
//   outputs {results=[%3] effects=[%6]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

/// It comes after demand, as a copy must run on the rows of its original.
inline void recompute_checkpoints(Compilation& compilation) {
  if (!any_value([](Value value) { return value.node().is_checkpointed; })) return;
  Graph& g = compilation.graph;
  List<Mask>& demand = compilation.demand;
  const ValueSet& needed = compilation.analyses.needed();
  List<Value> copies(needed.size());
  List<Value> pending;
  const auto copy_of = [&](Value value) {
    const Value first = value.result(0);
    Node node = first.node();
    // Flags are small, and the masks of both phases are made of them.
    if (!node.is_checkpointed || node.is_backward() || node.is_leaf() || first.dtype() == DType::boolean) return value;
    if (copies[value.id]) return copies[value.id];
    node.phase = Phase::backward;
    node.priority = g.size();  // so that it waits until something needs it
    for (Value& result : node.results) {
      if (!demand.empty()) {
        while (std::ssize(demand) <= g.size()) demand.push_back(kAll);
        if (result.id < std::ssize(demand)) demand.back() = demand[result.id];
      }
      copies[result.id] = g.add_value(result.type());
      result = copies[result.id];
    }
    g.replace_nodes(node);
    pending.push_back(copies[first.id]);
    return copies[value.id];
  };
  for (Id id = 0; id < std::ssize(needed); ++id) {
    if (needed[id] && Value{id}.index() == 0 && Value{id}.node().is_backward()) pending.push_back({id});
  }
  while (!pending.empty()) {
    Node& node = g.node(pending.back());
    pending.pop_back();
    for (Operand& operand : node.operands) operand.value = copy_of(operand.value);
    if (node.store) node.store = copy_of(node.store);
  }
}

}  // namespace skipgrad::detail
