#pragma once

// Turns the cotangents of parameters into additions to their gradients.

#include "skipgrad/detail/autodiff/vjp.hpp"
#include "skipgrad/detail/primitives/effects/accumulate.hpp"

namespace skipgrad::detail {

/// Each addition takes its turn as soon as its terms exist, so that they need not be kept.
SKIPGRAD_FUNC List<Value> add_deposits(const Cotangents& cotangents) {
  Graph& g = graph();
  List<Value> sinks;
  List<Value> totals(g.size());
  for (const auto [leaf, term] : cotangents.terms) {
    Slot* slot = slot_of(leaf);
    const Override<Id> priority(g.priority, term.node().priority);
    if (slot && term.is<LookUpGradient>()) {  // an optimizer may go by the rows that it touched, so this is no option
      const Value rows = term.input(0);
      sinks.push_back(emit(AddToRows{{}, slot}, rows.type(),
                           {.operands = term.node().operands,
                            .live = rows.live(),
                            .row_axes = term.node().row_axes,
                            .exact_rows = rows.live()}));
    } else if (slot) {
      totals[leaf.id] = add_cotangents(totals[leaf.id], term);
    }
  }
  for (Index i = std::ssize(g.slots); i-- > 0;) {
    const Value leaf = g.slots[i];
    const Value total = totals[leaf.id];
    if (!total) continue;
    const Override<Id> priority(g.priority, total.node().priority);
    const Mask present = live_rows(total, 0);
    sinks.push_back(emit(AccumulateGradient{slot_of(leaf)}, leaf.type(),
                         {.operands = {zero_fill(total, present)}, .live = present, .exact_rows = present}));
  }
  return sinks;
}

/// The sum of a leaf's terms. It is empty if there is none.
SKIPGRAD_FUNC Value total_cotangent(const Cotangents& cotangents, Value leaf) {
  Value total;
  for (const Cotangents::Term& term : cotangents.terms)
    total = term.leaf == leaf ? add_cotangents(total, term.value) : total;
  return total;
}

/// The same with 0 where there is none.
SKIPGRAD_FUNC Value dense_cotangent(const Cotangents& cotangents, Value leaf) {
  const Value total = total_cotangent(cotangents, leaf);
  return total ? zero_fill(total) : full(leaf.dtype(), leaf.shape(), 0);
}

}  // namespace skipgrad::detail
