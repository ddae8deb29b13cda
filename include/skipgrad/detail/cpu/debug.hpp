#pragma once

// The search for NaN, watched values, and the comparison of two traces.

#include "skipgrad/detail/cpu/plan.hpp"

namespace skipgrad::detail {

inline void check_for_nan(const Plan& plan, const Instruction& instruction, const Call& call) {
  const Node& node = plan.graph.node(instruction.value);
  if (!node.is_probed && !(node.is_fold() && is_real(call.out_row().dtype))) return;
  const RowType& type = call.out_row();
  const bool* counts = node.is_fold() ? nullptr : call.in<bool>(node.operands.size() - 1);
  for (Index i = 0; i < (node.is_fold() ? 1 : call.rows) * type.size; ++i) {
    if ((counts && !counts[i]) || !with_real(type.dtype, [&]<class T>(T) { return std::isnan(call.out<T>()[i]); }))
      continue;
    fail(node.name(), {"it is the first op to give a NaN, in %", instruction.value.id, " ", *type.shape, " of the ",
                       node.is_backward() ? "backward" : "forward", " pass. To see its inputs, give them to print."});
  }
}

inline const WatchedBuffers& find_watched(const Plan& plan, const std::string& name) {
  std::string names;
  for (const WatchedBuffers& each : plan.watched) {
    if (each.name == name) return each;
    names += join({names.empty() ? "It has " : ", ", "\"", each.name, "\""});
  }
  fail("watched", {"the function has no value named \"", name, "\". ",
                   names.empty() ? "Name one with x = watch(\"name\", x)" : names, "."});
}

inline bool same_value(const Graph& old_graph, const Graph& new_graph, Value value) {
  const Node& a = old_graph.node(value);
  const Node& b = new_graph.node(value);
  const bool has_same_op = a.op.kind->id == b.op.kind->id && std::string_view(a.name()) == b.name() &&
                           describe(a.op, old_graph) == describe(b.op, new_graph);
  const Type& old_type = old_graph.type(value);
  const Type& new_type = new_graph.type(value);
  const bool has_same_type = old_type.shape == new_type.shape && old_type.dtype == new_type.dtype;
  const bool has_same_rows = a.live == b.live && a.frame == b.frame && a.row_axes == b.row_axes;
  if (!has_same_op || !has_same_type || !has_same_rows || a.operands != b.operands) return false;
  if (!a.op.is<SlotLeaf>()) return true;
  const SlotId slot = static_cast<const SlotLeaf*>(a.op.attributes)->of;
  return &old_graph.slot(slot) == &new_graph.slot(slot);
}

inline void check_same_trace(const Graph& cached, const Graph& fresh) {
  Value first{0};  // that differs
  while (first.id < std::min(cached.size(), fresh.size()) && same_value(cached, fresh, first)) ++first.id;
  const auto same_loop = [](const Frame& a, const Frame& b) { return a.steps == b.steps && a.reverse == b.reverse; };
  const auto same_update = [](const StateUpdate& a, const StateUpdate& b) {
    return a.slot.index == b.slot.index && a.value == b.value;
  };
  const bool has_same_values = first.id == cached.size() && first.id == fresh.size() && cached.results == fresh.results;
  const bool has_same_loops =
      std::equal(cached.frames.begin(), cached.frames.end(), fresh.frames.begin(), fresh.frames.end(), same_loop);
  const bool has_same_updates =
      std::equal(cached.updates.begin(), cached.updates.end(), fresh.updates.begin(), fresh.updates.end(), same_update);
  if (has_same_values && has_same_loops && has_same_updates) return;
  const Override<const Site*> at(current_site, first.id < fresh.size() ? fresh.node(first).site : nullptr);
  fail("retrace", {"the function no longer does what was traced",
                   first.id == fresh.size()
                       ? ""
                       : join({", from its ", fresh.node(first).name(), " of ", fresh.type(first).shape, " on"}),
                   ". A C++ value that it captures has changed, and the plan would ignore that. Pass the value as an "
                   "argument, or compile the function anew."});
}

}  // namespace skipgrad::detail
