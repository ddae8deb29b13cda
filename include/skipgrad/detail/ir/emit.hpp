#pragma once

// Adding ops on values to the open graph.

#include "skipgrad/detail/ir/mask.hpp"

namespace skipgrad::detail {

/// Adds the node of an op on values, and returns its first result. Inside a branch it is live only when the branch is
/// taken, unless that is decided anew at each step of a loop in which the node is invariant.
inline Value emit(const Op& op, const Type& type, Node node) {
  const Graph& g = graph();
  if (node.frame == kNoId) {
    node.frame = frame_of(node.live);
    for (const Operand& operand : node.operands) node.frame = g.deeper(node.frame, operand.value.frame());
  }
  const auto outside = [&](Mask flags) {
    return ignoring(flags, [&](Value atom) { return !g.encloses(atom.frame(), node.frame); });
  };
  node.live = node.live & outside(scope().branch);
  // If such a node is handed out on the side, it is still dead at the steps that skip the branch. But one that merges
  // may be made again outside it.
  node.in_use = op.traits().merges ? outside(scope().in_use) : scope().in_use;
  return add_node(op, type, node);
}

/// Gives the op just emitted one more result.
inline Value emit_result(Value first, const Type& type) { return graph().add_result(first, type); }

/// Where the gradient of `x` belongs. One that is taken inside a loop is not summed over that loop's steps.
inline Id gradient_frame(Value x) { return graph().deeper(x.frame(), scope().frame); }

/// How far out a sum over the steps of `inner` goes at once, on its way to `outer`: no further than one chunk.
inline Id partial_frame(Id inner, Id outer) {
  const Graph& g = graph();
  while (!g.encloses(inner, outer) && !g.frames[inner].is_chunked) inner = g.frames[inner].parent;
  return inner;
}

/// The axes that entry-wise ops take as rows: all but the features.
inline int row_axes_of(const Shape& shape) { return shape.rank() > 1 ? shape.rank() - 1 : shape.rank(); }

}  // namespace skipgrad::detail
