#pragma once

// Lets a batched product read a matrix as it is stored, so that its transposition is never computed.
//
// Before:
//   %2 = argument : float[2, 4, 3]
//   %3 = argument{position=1} : float[2, 5, 3]
//   %4 = permute{inverse=[0, 2, 1]}(%3) : float[2, 3, 5] {rows=1}
//   %5 = mask_spread(all) : bool[2, 3] {is_mask=true}
//   %6 = mask_spread(all) : bool[2, 1, 5] {is_mask=true}
//   %7 = batched_matmul(lookup %2, lookup %4, lookup %5, lookup %6) : float[2, 4, 5] {rows=2 remark={says=product
//       first=%2 second=%4}}
//   outputs {results=[%7]}
// After:
//   %2 = argument : float[2, 4, 3]
//   %3 = argument{position=1} : float[2, 5, 3]
//   %5 = mask_spread(all) : bool[2, 3] {is_mask=true}
//   %6 = mask_spread(all) : bool[2, 1, 5] {is_mask=true}
//   %8 = batched_matmul{transposes_right=true}(lookup %2, lookup %3, lookup %5, lookup %6) : float[2, 4, 5] {rows=2}
//   %7 = masked(%8) : float[2, 4, 5]
//   outputs {results=[%7]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"

namespace skipgrad::detail {

/// Looks through a transposition, which the product then never needs.
inline Matrices matrices_of(Value x) {
  Value made = x;
  while (made.is<MaskView>()) made = made.input(0);
  const int axes = x.rank() - 2;
  bool swaps = made.is<Permute>() && made.as<Permute>().inverse[axes] == axes + 1;
  for (int axis = 0; swaps && axis < axes; ++axis) swaps = made.as<Permute>().inverse[axis] == axis;
  return swaps ? Matrices{made.input(0), true}.within(x.live()) : Matrices{x, false};
}

inline void fold_transposes(Compilation& compilation) {
  rewrite(compilation, [](Value value) {
    const Node& node = value.node();
    if (node.remark.says != Remark::product) return;
    const Override<bool> inherited(scope().is_checkpointed, node.is_checkpointed);
    const Matrices left = matrices_of(node.remark.first);
    const Matrices right = matrices_of(node.remark.second);
    if (!left.transposed && !right.transposed) return;
    replace(value, batched_product(left, right));
    graph().node(value).is_checkpointed = node.is_checkpointed;
  });
}

}  // namespace skipgrad::detail
