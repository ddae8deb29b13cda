#pragma once

// Replaces each fused op by its definition in basic ops. Their kernels are only a faster way, so turning them off
// shows whether one is at fault.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

SKIPGRAD_FUNC void expand_definitions(const List<Value>& roots) {
  const ValueSet needed = needed_by(roots);
  for (Id id = 0; id < std::ssize(needed); ++id) {
    const Value value{id};
    const Node& node = value.node();
    if (!needed[id] || value.index() > 0 || !node.op.kind->definition) continue;
    const Override<const MixedPrecision*> precision(graph().precision, node.precision);
    const List<Value> results = node.op.kind->definition(node.op.attributes, value);
    // A reader may count on a kernel's result to be stored, where a fill leaves its zeros out.
    for (int i = 0; i < std::ssize(results); ++i)
      replace(node.results[i], in_frame(restrict(results[i], node.live), node.frame));
  }
}

}  // namespace skipgrad::detail
