#pragma once

// The checks that CompileOptions::debug turns on.

#include <cmath>

#include "skipgrad/compile/plan.hpp"
#include "skipgrad/compile/reach.hpp"
#include "skipgrad/graph/mask_axes.hpp"

namespace skipgrad::detail {

/// Gives each computing node one more input, which its kernel ignores: which of its entries are live and needed.
[[gnu::cold]] inline void add_nan_probes(const List<Value>& roots, const List<Mask>& demand) {
  const NodeSet needed = needed_by(roots);
  for (Id id = 0; id < std::ssize(needed); ++id) {
    Node& node = graph().nodes[id];
    const Form& form = node.form();
    if (!needed[id] || form.role != Role::rowwise || !is_real(node.dtype) || form.constant ||
        node.inputs.size() == kMaxOperands)
      continue;
    node.inputs.push_back(spread(node.live & (id < std::ssize(demand) ? demand[id] : kAll), node.shape));
    node.is_probed = true;
  }
}

[[gnu::cold]] inline void check_for_nan(const Plan& plan, const Instruction& instruction, const Call& call) {
  const Node& node = plan.graph.nodes[instruction.node];
  const bool folds = node.role() == Role::fold;
  if (!node.is_probed && !(folds && is_real(node.dtype))) return;
  const bool* counts = folds ? nullptr : call.in<bool>(static_cast<int>(node.inputs.size()) - 1);
  const Index size = folds ? node.shape.size() : call.rows * instruction.inputs.back().row_bytes;
  for (Index i = 0; i < size; ++i) {
    if ((counts && !counts[i]) || !with_real(node.dtype, [&]<class T>(T) { return std::isnan(call.out<T>()[i]); }))
      continue;
    fail(node.form().name,
         {"it is the first op to give a NaN, in %", instruction.node, " ", node.shape, " of the ",
          instruction.node < plan.forward_end ? "forward" : "backward", " pass. explain() shows its inputs."});
  }
}

[[gnu::cold]] inline bool same_node(const Node& a, const Node& b) {
  const auto* first = dynamic_cast<const Leaf*>(a.op.get());
  const auto* second = dynamic_cast<const Leaf*>(b.op.get());
  const auto bytes = [](const Leaf& leaf) {
    return std::string_view(leaf.constant.as<char>(), static_cast<std::size_t>(leaf.constant.size()));
  };
  if (first && second && (first->slot != second->slot || bytes(*first) != bytes(*second))) return false;
  return std::string_view(a.form().name) == b.form().name && a.form().identity == b.form().identity &&
         a.form().settings == b.form().settings && a.inputs == b.inputs && a.shape == b.shape && a.dtype == b.dtype &&
         a.live == b.live && a.frame == b.frame && a.form().row_axes == b.form().row_axes;
}

[[gnu::cold]] inline void check_same_trace(const Graph& cached, const Graph& fresh) {
  const auto [old_node, new_node] =
      std::mismatch(cached.nodes.begin(), cached.nodes.end(), fresh.nodes.begin(), fresh.nodes.end(), same_node);
  const auto same_loop = [](const Frame& a, const Frame& b) { return a.steps == b.steps && a.reverse == b.reverse; };
  const auto same_update = [](const StateUpdate& a, const StateUpdate& b) {
    return a.slot == b.slot && a.value == b.value;
  };
  if (old_node == cached.nodes.end() && new_node == fresh.nodes.end() && cached.results == fresh.results &&
      std::equal(cached.frames.begin(), cached.frames.end(), fresh.frames.begin(), fresh.frames.end(), same_loop) &&
      std::equal(cached.updates.begin(), cached.updates.end(), fresh.updates.begin(), fresh.updates.end(), same_update))
    return;
  fail("retrace",
       {"the function no longer does what was traced",
        new_node == fresh.nodes.end() ? ""
                                      : join({", from its ", new_node->form().name, " of ", new_node->shape, " on"}),
        ". A C++ value that it captures has changed, and the plan would ignore that. Pass the value as an argument."});
}

}  // namespace skipgrad::detail
