#pragma once

// Reachability in the graph, in linear time and without recursion.

#include "skipgrad/graph/graph.hpp"

namespace skipgrad::detail {

/// A flag for each node.
using NodeSet = List<char>;

enum class Edges : bool { data, data_and_masks };

template <class F>
void for_each_source(const Node& node, Edges edges, const F& f) {
  for (const Value input : node.inputs) f(input.id);
  if (node.store != kNoId) f(node.store);
  if (edges == Edges::data) return;
  f(node.live.id);
  f(node.exact_rows.id);
}

using NodeTest = Callback<bool(Value)>;

/// The nodes that `starts` picks, and all that they lead to through nodes that `passes`.
[[gnu::cold]] inline NodeSet reach(const NodeTest& starts, bool downstream, Edges edges, const NodeTest& passes) {
  const Graph& g = graph();
  List<List<Id>> next(g.nodes.size());
  List<Id> pending;
  NodeSet found(g.nodes.size(), 0);
  for (Id id = 0; id < g.size(); ++id) {
    for_each_source(g.nodes[id], edges,
                    [&](Id source) { next[downstream ? source : id].push_back(downstream ? id : source); });
    if (starts({id})) pending.push_back(id), found[id] = 1;
  }
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    for (const Id neighbour : next[id]) {
      if (found[neighbour] || (passes && !passes({neighbour}))) continue;
      found[neighbour] = 1;
      pending.push_back(neighbour);
    }
  }
  return found;
}

inline NodeSet descendants(const NodeTest& starts, Edges edges, const NodeTest& passes = nullptr) {
  return reach(starts, true, edges, passes);
}
inline NodeSet ancestors(const NodeTest& starts, Edges edges, const NodeTest& passes = nullptr) {
  return reach(starts, false, edges, passes);
}

[[gnu::cold]] inline NodeSet needed_by(const List<Value>& roots) {
  NodeSet is_root(graph().nodes.size(), 0);
  for (const Value root : roots) is_root[root.id] = 1;
  return ancestors([&](Value value) { return is_root[value.id]; }, Edges::data_and_masks);
}

}  // namespace skipgrad::detail
