#pragma once

// Finds where a mask on rows stops on its way upstream, because an op mixes those rows.

#include "skipgrad/compile/plan.hpp"
#include "skipgrad/compile/reach.hpp"
#include "skipgrad/graph/mask_axes.hpp"

namespace skipgrad::detail {

[[gnu::cold]] inline std::string label_of(Value value) {
  return join({"%", value.id, " ", slot_of(value) ? slot_of(value)->name : value.node().form().name, " ", value.dtype(),
               value.shape()});
}

/// The mask that a value had before the library filled it for a kernel.
inline Mask unfilled_mask(Value value) {
  while (value.node().role() == Role::zero_fill) value = value.node().inputs.back();
  return value.live();
}

/// A stop that reads padding is a warning, and any other a note.
[[gnu::cold]] inline void find_mask_stops(Plan& plan) {
  const NodeSet is_data =
      descendants([](Value v) { return op_as<Leaf>(v) && op_as<Leaf>(v)->argument >= 0; }, Edges::data);
  // The entries that a slice leaves out are no padding.
  const auto skips_rows = [&](Mask demand) {
    return varies_along(
        ignoring(demand, [&](Value atom) { return atom.id < std::ssize(is_data) && !is_data[atom.id]; }), 0);
  };
  List<List<Index>> masked_rows(plan.demand.size());  // the sizes of the masks that have come this far
  const auto has = [&](Id id, Index rows) {
    return std::count(masked_rows[id].begin(), masked_rows[id].end(), rows) > 0;
  };
  const auto add = [&](Id id, Index rows) { has(id, rows) ? void() : void(masked_rows[id].push_back(rows)); };
  for (Id id = std::min<Id>(plan.forward_end, static_cast<Id>(plan.demand.size())) - 1; id >= 0; --id) {
    const Value value{id};
    const Form& form = value.node().form();
    if (!is_real(value.dtype())) continue;
    if (skips_rows(plan.demand[id])) add(id, value.shape()[0]);
    for (int i = 0; i < value.input_count() - (value.node().is_probed ? 1 : 0); ++i) {
      const Value input = value.input(i);
      if (!is_data[input.id] || form.read(i) == Read::none) continue;
      const bool mixes = form.role == Role::fold || (!form.aligned && form.role == Role::rowwise &&
                                                     (form.row_axes == 0 || form.read(i) == Read::whole));
      const Index rows = extent(input.shape(), 0);
      const auto passes = [&] {  // an op that only moves entries takes the mask along
        const auto needed = value.node().op->needs(value, i, plan.demand[id]);
        return (needed && form.flops == 0) || varies_along(needed.value_or(plan.demand[input.id]), 0);
      };
      if (!mixes || !has(id, rows) || !is_real(input.dtype()) || (form.role != Role::fold && passes())) {
        for (const Index size : masked_rows[id]) add(input.id, size);
        continue;
      }
      const std::string stop = join(
          {"a mask on ", rows, " rows stops at ", label_of(value), ", which mixes the rows of ", label_of(input), "."});
      varies_along(unfilled_mask(input), 0)
          ? plan.notes.push_back(stop)
          : plan.graph.warnings.push_back(
                stop + " These are not masked, so it reads the padding: mask the input, not only the loss.");
    }
  }
}

}  // namespace skipgrad::detail
