#pragma once

// Order and reachability in the graph, in linear time and without recursion.

#include "skipgrad/detail/ir/leaves.hpp"

namespace skipgrad::detail {

/// A flag for each value.
using ValueSet = List<char>;
using ValueTest = Callback<bool(Value)>;

enum class Edges : bool { data, data_and_masks };

inline bool any_value(const ValueTest& test) {
  for (Id id = 0; id < graph().size(); ++id) {
    if (test({id})) return true;
  }
  return false;
}

/// Calls `f` with the id of each value that one is computed from within a step. A further result hangs on its node's
/// first.
template <class F>
[[gnu::always_inline]] inline void for_each_source(const Graph& g, Id id, Edges edges, const F& f) {
  const Node& node = g.node({id});
  if (g.index({id}) > 0) return f(node.results.begin()->id);
  for (const Operand& operand : node.operands) f(operand.value.id);
  if (edges == Edges::data) return;
  f(node.live.id);
  f(node.exact_rows.id);
}

/// A `for_each_source` that also gives a load's store, in the step before.
template <class F>
[[gnu::always_inline]] inline void for_each_edge(const Graph& g, Id id, Edges edges, const F& f) {
  if (const Value store = g.node({id}).store) f(store.id);
  for_each_source(g, id, edges, f);
}

using Sources = ShortList<Value, kMaxOperands + 2>;

inline Sources sources_of(Value value, Edges edges) {
  Sources sources;
  for_each_source(graph(), value.id, edges, [&](Id source) { sources.push_back({source}); });
  return sources;
}

/// Every value after its sources, and otherwise in the order of tracing. A pass may have made a value read a later one.
inline List<Value> sources_first() {
  enum State : char { kUnseen, kOpen, kListed };
  const Graph& g = graph();
  List<char> states(g.size(), kUnseen);
  List<Value> order;
  order.reserve(g.size());
  List<Value> pending;
  for (Id next = 0; next < g.size() || !pending.empty();) {
    const Value value = pending.empty() ? pending.push_back({next++}) : pending.back();
    const char state = std::exchange(states[value.id], states[value.id] == kUnseen ? kOpen : kListed);
    if (state == kOpen) order.push_back(value);
    if (state != kUnseen) {
      pending.pop_back();
      continue;
    }
    for_each_source(g, value.id, Edges::data_and_masks, [&](Id source) {
      if (states[source] == kUnseen) pending.push_back({source});
    });
  }
  return order;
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
