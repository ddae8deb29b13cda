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

/// Calls `f` with the id of each value that a node's result is computed from, in this step or the one before.
template <class F>
[[gnu::always_inline]] inline void for_each_edge(const Graph& g, Id id, Edges edges, const F& f) {
  const Node& node = g.node({id});
  if (node.store) f(node.store.id);
  if (g.values[id].index > 0) return f(node.results.begin()->id);
  for (const Operand& operand : node.operands) f(operand.value.id);
  if (edges == Edges::data) return;
  f(node.live.id);
  f(node.exact_rows.id);
}

/// The values that `starts` picks, and all that they are computed from through values that `passes`.
inline ValueSet ancestors(const ValueTest& starts, Edges edges, const ValueTest& passes = nullptr) {
  const Graph& g = graph();
  ValueSet found(g.size(), 0);
  List<Id> pending;
  for (Id id = 0; id < g.size(); ++id) {
    if (starts({id})) found[pending.push_back(id)] = 1;
  }
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    for_each_edge(g, id, edges, [&](Id source) {
      if (!found[source] && (!passes || passes({source}))) found[pending.push_back(source)] = 1;
    });
  }
  return found;
}

/// The values that `starts` picks, and all that are computed from them through values that `passes`.
///
/// Most values come after their sources, so one sweep settles them. It lists the edges only of the values that it has
/// not found, and those are followed if a later value turns out to lead back to them.
inline ValueSet descendants(const ValueTest& starts, Edges edges, const ValueTest& passes = nullptr) {
  struct Edge {
    Id to;
    Id earlier;  // the one before it from the same value
  };
  const Graph& g = graph();
  ValueSet found(g.size(), 0);
  List<Edge> waiting;
  List<Id> last_edges(g.size(), kNoId);
  List<Id> pending;
  for (Id id = 0; id < g.size(); ++id) {
    bool has_found_source = false;
    for_each_edge(g, id, edges, [&](Id source) { has_found_source = has_found_source || found[source]; });
    if (starts({id}) || (has_found_source && (!passes || passes({id})))) {
      found[id] = 1;
      if (last_edges[id] != kNoId) pending.push_back(id);
    } else if (!has_found_source) {
      for_each_edge(g, id, edges, [&](Id source) {
        waiting.push_back({id, std::exchange(last_edges[source], static_cast<Id>(waiting.size()))});
      });
    }
  }
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    for (Id edge = last_edges[id]; edge != kNoId; edge = waiting[edge].earlier) {
      const Id reader = waiting[edge].to;
      if (!found[reader] && (!passes || passes({reader}))) found[pending.push_back(reader)] = 1;
    }
  }
  return found;
}

inline ValueSet needed_by(const List<Value>& roots) {
  ValueSet is_root(graph().size(), 0);
  for (const Value root : roots) is_root[root.id] = 1;
  return ancestors([&](Value value) { return is_root[value.id]; }, Edges::data_and_masks);
}

}  // namespace skipgrad::detail
