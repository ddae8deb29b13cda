#pragma once

// Where only the data can tell whether a result would be wrong, the forward pass checks it.

#include "skipgrad/detail/ir/mask_reductions.hpp"

namespace skipgrad::detail {

/// It has a row to run on only in a call that is at fault.
struct Refusal {
  static constexpr const char* kName = "refusal";
  static constexpr Traits kTraits{.role = Role::sink};
  std::string reason;
  SKIPGRAD_ATTRIBUTES(reason)
};

/// Makes a call throw if any flag of `faults` is true, unless that is in a branch that is off.
SKIPGRAD_API void refuse_where(Mask faults, const char* op, std::initializer_list<MessagePart> reason) {
  Graph& g = graph();
  faults = faults & ignoring(scope().in_use, [&](Value atom) { return !g.encloses(atom.frame(), frame_of(faults)); });
  const Shape rows = trimmed(shape_of(faults).before(1));
  faults = any_over(faults, shape_of(faults), rows);
  const auto is_same = [&](Value effect) { return effect.is<Refusal>() && effect.node().exact_rows == faults; };
  if (faults == kNone || any_of(g.effects, is_same)) return;
  g.effects.push_back(add_node(Op(Refusal{join(reason)}, op), {rows},
                               {.operands = {spread(faults, rows)}, .row_axes = rows.rank(), .exact_rows = faults}));
}

}  // namespace skipgrad::detail
