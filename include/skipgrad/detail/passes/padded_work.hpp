#pragma once

// Notes for explain() the ops that cannot skip all the padding, as it lies within their rows.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4, 3]
//   %4 = masked(%2) : float[4, 3] {live=%3}
//   %5 = tanh(%4) : float[4, 3] {rows=1 live=%3}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4, 3]
//   %4 = masked(%2) : float[4, 3] {live=%3}
//   %5 = tanh(%4) : float[4, 3] {rows=1 live=%3}  # on %7
//   %6 = mask_any(%3) : bool[4] {is_mask=true}
//   %7 = layout(%6) : bool[4] {is_mask=true}
//   outputs {results=[%5]}
//   # order: %6 %7 %5
//   # note: %5 tanh float[4, 3] works on dead entries too, as its mask varies within its rows.

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// The mask that a value had before the library filled it for a kernel.
inline Mask unfilled_mask(Value value) {
  while (value.is<ZeroFill>()) value = last_input(value);
  return value.live();
}

inline void note_padded_work(Compilation& compilation) {
  const ValueSet is_data = descendants([](Value v) { return v.is<ArgumentLeaf>(); }, Edges::data);
  for (const Scheduled& each : compilation.schedule) {
    if (each.is_loop() || each.node.node().is_mask || each.node.node().is_backward() || each.node.is<ZeroFill>())
      continue;
    const Node& node = each.node.node();
    const int axes = node.is_entrywise() ? std::min(node.row_axes, row_axes_of(each.node.shape())) : node.row_axes;
    const auto is_finer = [&](Value value) {
      return is_data[unfilled_mask(value).id] && shape_of(unfilled_mask(value)).rank() > axes;
    };
    const auto is_padded = [&](const Operand& operand) {
      return operand.read == Read::rows && !compilation.placements[operand.value.id].source.node().is_mask &&
             is_finer(operand.value);
    };
    if (is_finer(each.node) || any_of(node.operands, is_padded))
      compilation.notes.push_back(
          join({label_of(each.node), " works on dead entries too, as its mask varies within its rows."}));
  }
}

}  // namespace skipgrad::detail
