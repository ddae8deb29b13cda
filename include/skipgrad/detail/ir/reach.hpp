#pragma once

// Order and reachability in the graph, in linear time and without recursion.

#include "skipgrad/detail/ir/leaves.hpp"

namespace skipgrad::detail {

/// A flag for each value.
using ValueSet = List<char>;
using ValueTest = Callback<bool(Value)>;

enum class Edges : bool { data, data_and_masks };

using Sources = ShortList<Value, kMaxOperands + 3>;

/// What a value is computed from within one step. A further result hangs on its node's first.
inline Sources sources_of(Value value, Edges edges) {
  const Node& node = value.node();
  if (value.index() > 0) return {node.results[0]};
  Sources sources;
  for (const Operand& operand : node.operands) sources.push_back(operand.value);
  if (edges == Edges::data) return sources;
  sources.push_back({node.live.id});
  sources.push_back({node.exact_rows.id});
  return sources;
}

/// Every value after its sources, and otherwise in the order of tracing. A pass may have made a value read a later one.
inline List<Value> sources_first() {
  enum State : char { kUnseen, kOpen, kListed };
  List<char> states(graph().size(), kUnseen);
  List<Value> order;
  List<Value> pending;
  for (Id id = graph().size() - 1; id >= 0; --id) pending.push_back({id});
  while (!pending.empty()) {
    const Value value = pending.back();
    const char state = std::exchange(states[value.id], states[value.id] == kUnseen ? kOpen : kListed);
    if (state == kOpen) order.push_back(value);
    if (state != kUnseen) {
      pending.pop_back();
      continue;
    }
    for (const Value source : sources_of(value, Edges::data_and_masks)) {
      if (states[source.id] == kUnseen) pending.push_back(source);
    }
  }
  return order;
}

/// The values that `starts` picks, and all that they lead to through values that `passes`.
inline ValueSet reach(const ValueTest& starts, bool downstream, Edges edges, const ValueTest& passes) {
  struct Edge {
    Id to;
    Id earlier;  // the one before it from the same value
  };
  const Id size = graph().size();
  List<Edge> onward;  // only if it goes downstream
  List<Id> last_edges(size, kNoId);
  List<Id> pending;
  ValueSet found(size, 0);
  const auto across_steps = [&](Id id) {
    Sources sources = sources_of({id}, edges);
    if (const Value store = Value{id}.node().store) sources.push_back(store);
    return sources;
  };
  for (Id id = 0; id < size; ++id) {
    for (const Value source : downstream ? across_steps(id) : Sources())
      onward.push_back({id, std::exchange(last_edges[source.id], static_cast<Id>(onward.size()))});
    if (starts({id})) found[pending.push_back(id)] = 1;
  }
  const auto visit = [&](Id id) {
    if (!found[id] && (!passes || passes({id}))) found[pending.push_back(id)] = 1;
  };
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    for (const Value source : downstream ? Sources() : across_steps(id)) visit(source.id);
    for (Id edge = last_edges[id]; edge != kNoId; edge = onward[edge].earlier) visit(onward[edge].to);
  }
  return found;
}

inline ValueSet descendants(const ValueTest& starts, Edges edges, const ValueTest& passes = nullptr) {
  return reach(starts, true, edges, passes);
}
inline ValueSet ancestors(const ValueTest& starts, Edges edges, const ValueTest& passes = nullptr) {
  return reach(starts, false, edges, passes);
}

inline ValueSet needed_by(const List<Value>& roots) {
  ValueSet is_root(graph().size(), 0);
  for (const Value root : roots) is_root[root.id] = 1;
  return ancestors([&](Value value) { return is_root[value.id]; }, Edges::data_and_masks);
}

}  // namespace skipgrad::detail
