#pragma once

// Gives the backward pass copies of the nodes that a user has asked to have computed again, so that their first results
// need not be kept. A copy has the same op, and so the same random draws; no state's update reads it.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

/// It comes after demand, as a copy must run on the rows of its original.
SKIPGRAD_FUNC void repeat_blocks(const List<Value>& roots, List<Mask>& demand) {
  Graph& g = graph();
  const ValueSet needed = needed_by(roots);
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
      copies[result.id] = {g.size()};
      g.values.push_back(Graph::Result(g.values[result.id]));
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

/// Traces a block whose nodes the backward pass computes again.
SKIPGRAD_FUNC void repeated(Callback<void()> block) {
  graph().repeat_blocks = repeat_blocks;
  const Override<bool> inside(graph().is_checkpointed, true);
  block();
}

/// What a block hands out is kept, as it is the input of what follows.
SKIPGRAD_FUNC List<Value> recompute(Callback<List<Value>()> block) {
  List<Value> results;
  repeated([&] { results = block(); });
  // A result that another is made from must stay itself, so that there is a gradient between them.
  ValueSet is_read(graph().size(), 0);
  for (const Value result : results) {
    for (const Value source : sources_of(result, Edges::data)) is_read[source.id] = 1;
  }
  if (results.size() > 1) is_read = ancestors([&](Value value) { return is_read[value.id]; }, Edges::data);
  for (const Siblings& pair : graph().siblings) is_read[pair.source.id] = 1;
  for (Value& result : results) {
    if (is_read[result.id]) {
      graph().node(result).is_checkpointed = graph().node(data_of(result)).is_checkpointed = false;
    } else {
      result = emit(MaskView{}, result.type(), {.operands = {result}, .live = result.live()});
    }
  }
  return results;
}

}  // namespace skipgrad::detail
