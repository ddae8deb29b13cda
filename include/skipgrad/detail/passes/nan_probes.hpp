#pragma once

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// For Debug::find_nan, gives each computing node one more operand, which its kernel ignores: which of its entries are
/// live and needed.
SKIPGRAD_FUNC void add_nan_probes(const List<Value>& roots, const List<Mask>& demand) {
  const ValueSet needed = needed_by(roots);
  for (Id id = 0; id < std::ssize(needed); ++id) {
    const Value value{id};
    Node& node = graph().node(value);
    if (!needed[id] || value.index() > 0 || !node.is_rowwise() || is_carry_node(value) || value.is<ZeroFill>() ||
        !is_real(value.dtype()) || node.is_constant() || node.operands.size() == kMaxOperands)
      continue;
    node.operands.push_back(spread(node.live & (id < std::ssize(demand) ? demand[id] : kAll), value.shape()));
    node.is_probed = true;
  }
}

}  // namespace skipgrad::detail
