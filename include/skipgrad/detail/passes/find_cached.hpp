#pragma once

// Finds the nodes that depend on parameters and constants alone. Their results outlive a call, and they run again only
// when a parameter has changed.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = parameter{of=@0"w"} : float[1, 3]
//   %4 = exp(%3) : float[1, 3] {rows=1}
//   %5 = multiply(%2, whole %4) : float[4, 3] {rows=1}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = parameter{of=@0"w"} : float[1, 3]
//   %4 = exp(%3) : float[1, 3] {rows=1}  # cached
//   %5 = multiply(%2, whole %4) : float[4, 3] {rows=1}
//   outputs {results=[%5]}
//   # order: %4 %5

#include "skipgrad/detail/passes/schedule.hpp"

namespace skipgrad::detail {

inline bool can_be_cached(Value value, const List<Placement>& placements) {
  const Node& node = value.node();
  if (node.frame != kTopFrame || is_carry_node(value) || value.is<MakeLayout>()) return false;
  // It may have to wait for a call that needs it, but must then be whole.
  const Value rows = placements[value.id].layout;
  const bool is_whole = !rows || rows.rank() == 0;
  return node.is_rowwise() && node.inner_frame == kNoId && !node.op.varies() && is_whole;
}

inline void find_cached(Compilation& compilation) {
  const List<Placement>& placements = compilation.placements;
  ValueSet& cached = compilation.cached;
  cached.resize(placements.size());
  for (const Scheduled& each : compilation.schedule) {
    if (each.is_loop() || !can_be_cached(each.node, placements)) continue;
    bool is_fixed = true;
    Index input_bytes = 0;
    for (const Operand& operand : each.node.node().operands) {
      if (operand.read == Read::none) continue;
      const Value source = placements[operand.value.id].source;
      is_fixed = is_fixed && (source.is<ConstantLeaf>() || is_parameter(source) || cached[source.result(0).id]);
      input_bytes += source.bytes();
    }
    // What merely repeats its input is not worth its memory.
    const bool is_worth_it = each.node.bytes() <= 16 * input_bytes + 4096;
    cached[each.node.id] = is_fixed && is_worth_it ? 1 : 0;
  }
}

}  // namespace skipgrad::detail
