#pragma once

// Finds where a mask on rows stops on its way upstream, because an op mixes those rows.

#include "skipgrad/detail/ir/printer.hpp"
#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/passes/schedule.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// The mask that a value had before the library filled it for a kernel.
SKIPGRAD_FUNC Mask unfilled_mask(Value value) {
  while (value.is<ZeroFill>()) value = last_input(value);
  return value.live();
}

/// Notes each stop for `explain`.
SKIPGRAD_FUNC void find_mask_stops(Plan& plan) {
  const ValueSet is_data = descendants([](Value v) { return v.is<ArgumentLeaf>(); }, Edges::data);
  // Counting flags reads no padding.
  const auto is_number = [](Value v) { return v.dtype() != DType::boolean; };
  const ValueSet has_numbers =
      descendants([&](Value v) { return v.is<ArgumentLeaf>() && is_number(v); }, Edges::data, is_number);
  // The entries that a slice leaves out are no padding.
  const auto skips_rows = [&](Mask demand) {
    return varies_along(
        ignoring(demand, [&](Value atom) { return atom.id < std::ssize(is_data) && !is_data[atom.id]; }), 0);
  };
  List<List<Index>> masked_rows(plan.demand.size());  // the sizes of the masks that have come this far
  const auto has = [&](Id id, Index rows) {
    return std::count(masked_rows[id].begin(), masked_rows[id].end(), rows) > 0;
  };
  const auto add = [&](Id id, Index rows) {
    if (!has(id, rows)) masked_rows[id].push_back(rows);
  };
  for (List<Value> order = sources_first(); !order.empty(); order.pop_back()) {
    const Value value = order.back();
    const Id id = value.id;
    const Node& node = value.node();
    if (id >= std::ssize(plan.demand) || node.is_backward() || !is_real(value.dtype())) continue;
    if (skips_rows(plan.demand[id])) add(id, value.shape()[0]);
    const auto pass_on = [&](Value to) {
      for (const Index size : masked_rows[id]) add(to.id, size);
    };
    if (value.index() > 0) pass_on(value.result(0));
    for (int i = 0; value.index() == 0 && i < value.input_count() - (node.is_probed ? 1 : 0); ++i) {
      const Value input = value.input(i);
      if (!has_numbers[input.id] || node.read(i) == Read::none) continue;
      const bool mixes = node.is_fold() || (!node.is_entrywise() && node.is_rowwise() && !is_carry_node(value) &&
                                            (node.row_axes == 0 || is_whole(node.read(i))));
      const Index rows = extent(input.shape(), 0);
      const auto passes = [&] {  // an op that only moves entries takes the mask along
        const auto needed = node.own_needs(i, plan.demand[id]);
        return (needed && node.cost().flops == 0) || varies_along(needed.value_or(plan.demand[input.id]), 0);
      };
      if (!mixes || !has(id, rows) || !is_real(input.dtype()) || (!node.is_fold() && passes())) {
        pass_on(input);
        continue;
      }
      plan.notes.push_back(join({"a mask on ", rows, " rows stops at ", label_of(value), ", which mixes the rows of ",
                                 label_of(input), "."}));
    }
  }
}

/// Notes the ops that cannot skip all the padding, as it lies within their rows.
SKIPGRAD_FUNC void note_padded_work(Plan& plan, const List<Scheduled>& order, const List<Placement>& placements) {
  const ValueSet is_data = descendants([](Value v) { return v.is<ArgumentLeaf>(); }, Edges::data);
  for (const Scheduled& each : order) {
    if (!each.node || each.node.node().is_mask || each.node.node().is_backward() || each.node.is<ZeroFill>()) continue;
    const Node& node = each.node.node();
    const int axes = node.is_entrywise() ? std::min(node.row_axes, row_axes_of(each.node.shape())) : node.row_axes;
    const auto is_finer = [&](Value value) {
      return is_data[unfilled_mask(value).id] && shape_of(unfilled_mask(value)).rank() > axes;
    };
    const auto is_padded = [&](const Operand& operand) {
      return operand.read == Read::rows && !placements[operand.value.id].source.node().is_mask &&
             is_finer(operand.value);
    };
    if (is_finer(each.node) || std::any_of(node.operands.begin(), node.operands.end(), is_padded))
      plan.notes.push_back(
          join({label_of(each.node), " works on dead entries too, as its mask varies within its rows."}));
  }
}

}  // namespace skipgrad::detail
