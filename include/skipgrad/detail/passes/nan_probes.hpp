#pragma once

// For Debug::find_nan, gives each computing node one more operand, which its kernel ignores: which of its entries are
// live and needed. The replay looks for NaN in those.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = masked(%2) : float[4, 3] {live=%3}
//   %5 = sqrt(%4) : float[4, 3] {rows=1 live=%3}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = masked(%2) : float[4, 3] {live=%3}
//   %6 = mask_spread(%3) : bool[4, 3] {is_mask=true}
//   %5 = sqrt(%4, %6) : float[4, 3] {rows=1 live=%3 is_probed=true}
//   outputs {results=[%5]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

inline void add_nan_probes(Compilation& compilation) {
  rewrite(compilation, [&](Value value) {
    Node& node = graph().node(value);
    const bool only_hands_on = is_carry_node(value) || value.is<ZeroFill>();
    const bool computes = node.is_rowwise() && is_real(value.dtype()) && !node.is_constant() && !only_hands_on;
    if (!computes || node.operands.size() == kMaxOperands) return;
    node.operands.push_back(spread(node.live & compilation.demand_on(value), value.shape()));
    node.is_probed = true;
  });
}

}  // namespace skipgrad::detail
