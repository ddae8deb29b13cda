#pragma once

// Common subexpression elimination: of nodes that compute the same numbers, only the first is kept. It comes before the
// backward pass, so that their gradients are taken once too.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = tanh(%2) : float[4, 3] {rows=1}
//   %4 = tanh(%2) : float[4, 3] {rows=1}
//   %5 = multiply(%3, %4) : float[4, 3] {rows=1}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = tanh(%2) : float[4, 3] {rows=1}
//   %5 = multiply(%3, %3) : float[4, 3] {rows=1}
//   outputs {results=[%5]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"
#include "skipgrad/detail/primitives/effects/watch.hpp"

namespace skipgrad::detail {

/// Flags are left apart, as masks are named by them. So is what is computed again on purpose, to save memory.
inline bool can_merge(Value value) {
  const Node& node = value.node();
  const bool is_pure = !node.is_leaf() && !node.is_sink() && !node.op.varies() && !value.is<UserCode>();
  const bool has_identity = is_carry_node(value) || value.is<Watch>() || value.is<CustomGradient>();
  return is_real(value.dtype()) && is_pure && !has_identity && !node.is_checkpointed;
}

/// The place of the first node that is equal to this one.
inline Id& first_equal(Table& seen, Value value) {
  const Node& node = value.node();
  std::string key = node.op.kind->visit_attributes ? describe(node.op, graph()) : std::string();
  const auto append = [&](Index number) { key.append(reinterpret_cast<const char*>(&number), sizeof(number)); };
  for (const Operand& operand : node.operands) append(Index{operand.value.id} << 8 | static_cast<Index>(operand.read));
  for (const Index size : value.shape()) append(size);
  const auto precision = static_cast<Index>(reinterpret_cast<std::uintptr_t>(node.precision));
  return seen.entry(key, {static_cast<Index>(node.op.kind->id), node.operands.size(), node.results.size(), value.rank(),
                          static_cast<Index>(value.dtype()), node.live.id, node.exact_rows.id, node.row_axes,
                          node.frame, node.inner_frame, precision});
}

inline void merge_equal(Compilation& compilation) {
  Graph& g = compilation.graph;
  const ValueSet& needed = compilation.analyses.needed();
  List<Value> kept(g.size());  // by value: the one that takes its place, if any
  Table seen;
  for (const Value value : compilation.analyses.order()) {
    if (value.index() > 0) continue;
    for (Operand& operand : g.node(value).operands) {
      if (kept[operand.value.id]) operand.value = kept[operand.value.id];
    }
    if (!needed[value.id] || !can_merge(value)) continue;
    Id& first = first_equal(seen, value);
    if (first == kNoId) first = value.id;
    const auto& results = value.node().results;
    const auto is_alike = [&](Value own) { return own.shape() == Value{first}.result(own.index()).shape(); };
    if (first == value.id || !all_of(results, is_alike)) continue;
    for (const Value result : results) kept[result.id] = Value{first}.result(result.index());
  }
}

}  // namespace skipgrad::detail
