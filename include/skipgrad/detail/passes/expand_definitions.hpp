#pragma once

// Replaces each fused op by its definition in basic ops. Their kernels are only a faster way, so turning them off
// shows whether one is at fault.

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

inline void expand_definitions(Compilation& compilation) {
  rewrite(compilation, [](Value value) {
    const Node& node = value.node();
    if (!node.op.kind->definition) return;
    const List<Value> results = node.op.kind->definition(node.op.attributes, value);
    // A reader may count on a kernel's result to be stored, where a fill leaves its zeros out.
    for (int i = 0; i < std::ssize(results); ++i)
      replace(node.results[i], in_frame(restrict(results[i], node.live), node.frame));
  });
}

}  // namespace skipgrad::detail
