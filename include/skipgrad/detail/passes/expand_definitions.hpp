#pragma once

// Replaces each fused op by its definition in basic ops. Their kernels are only a faster way, so turning them off
// shows whether one is at fault.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = softmax(%2) : float[4, 3] {rows=1}
//   outputs {results=[%3]}
// After:
//   %2 = argument : float[4, 3]
//   %4 = extreme{largest=true length=3}(%2, unread all) : float[4, 1] {name="max" rows=1}
//   %5 = subtract(%2, %4) : float[4, 3] {rows=1}
//   %6 = exp(%5) : float[4, 3] {rows=1}
//   %7 = sum(%6) : float[4, 1] {rows=1}
//   %8 = divide(%6, %7) : float[4, 3] {rows=1}
//   %9 = copy(%8) : float[4, 3] {rows=1}
//   %3 = masked(%9) : float[4, 3]
//   outputs {results=[%3]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

inline void expand_definition(Value value) {
  const Node& node = value.node();
  if (!node.op.kind->definition) return;
  const List<Value> results = node.op.kind->definition(node.op.attributes, value);
  // A reader may count on a kernel's result to be stored, where a fill leaves its zeros out.
  for (int i = 0; i < std::ssize(results); ++i)
    replace(node.results[i], in_frame(restrict(results[i], node.live), node.frame));
}

inline void expand_definitions(Compilation& compilation) {
  rewrite(compilation, [](Value value) { expand_definition(value); });
}

}  // namespace skipgrad::detail
