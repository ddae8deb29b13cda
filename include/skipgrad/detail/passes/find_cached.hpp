#pragma once

// Finds the nodes that depend on parameters and constants alone. Their results outlive a call, and they run again only
// when a parameter has changed.

#include "skipgrad/detail/passes/schedule.hpp"

namespace skipgrad::detail {

/// By the value that is each node's first result.
SKIPGRAD_FUNC ValueSet find_kept(const List<Scheduled>& order, const List<Placement>& placements) {
  ValueSet kept(placements.size(), 0);
  for (const Scheduled& each : order) {
    const Value value = each.node;
    if (!value || value.frame() != kTopFrame || is_carry_node(value) || value.is<MakeLayout>()) continue;
    const Node& node = value.node();
    const Value rows = placements[value.id].layout;
    // It may have to wait for a call that needs it, but must then be whole.
    bool is_fixed =
        node.is_rowwise() && node.inner_frame == kNoId && !node.execution().varies && (!rows || rows.rank() == 0);
    Index bytes = 0;
    for (const Operand& operand : node.operands) {
      const Value source = placements[operand.value.id].source;
      if (operand.read == Read::none) continue;
      const bool is_given = source.is<ConstantLeaf>() || (slot_of(source) && !slot_of(source)->is_state);
      is_fixed = is_fixed && (is_given || kept[source.result(0).id]);
      bytes += source.bytes();
    }
    // What merely repeats its input is not worth its memory.
    kept[value.id] = is_fixed && value.bytes() <= 16 * bytes + 4096 ? 1 : 0;
  }
  return kept;
}

}  // namespace skipgrad::detail
