#pragma once

// The gradients of `slice` and `gather` are mostly zeros. Where such a gradient is filled with zeros on more rows, to
// be added to another, it is made on all those rows at once. The two then share a layout and can fuse with their
// reader, so neither is ever stored whole.
//
// Before:
//   %2 = argument : float[4, 1]
//   %3 = argument{position=1} : bool[4]
//   %4 = constant{entries=float(0)} : float[]
//   %5 = pad{axis=1 parts=1}(%2) : float[4, 9] {rows=1 live=%3}
//   %6 = unmask(%3, whole %4, %5) : float[4, 9] {rows=1 is_backward=true}
//   outputs {results=[%6]}
// After:
//   %2 = argument : float[4, 1]
//   %3 = argument{position=1} : bool[4]
//   %7 = masked(%2) : float[4, 1] {live=%3 is_backward=true}
//   %8 = constant{entries=float(0)} : float[] {is_backward=true}
//   %9 = unmask(%3, whole %8, %7) : float[4, 1] {rows=1 is_backward=true}
//   %10 = pad{axis=1 parts=1}(%9) : float[4, 9] {rows=1 is_backward=true}
//   %6 = masked(%10) : float[4, 9] {is_backward=true}
//   outputs {results=[%6]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/indexing/gather.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

/// `sparse` on the rows `wider`, with zeros outside the rows `kept`. It is empty if there is no such op.
inline Value on_wider_rows(Value sparse, Mask kept, Mask wider) {
  const Node node = sparse.node();
  const bool are_whole_rows = std::max(shape_of(kept).rank(), shape_of(wider).rank()) <= node.row_axes;
  if (!are_whole_rows) return {};
  if (sparse.is<Unslice>() && node.read(0) == Read::rows) {
    const Value part = zero_fill(restrict(sparse.input(0), kept), wider);
    return emit(node.op, sparse.type(), {.operands = {part}, .live = wider, .row_axes = node.row_axes});
  }
  if (sparse.is<MoveByIndex>() && sparse.as<MoveByIndex>().scatters) {
    const Value index = sparse.input(0);
    const Value picks = spread(raw_mask(sparse.input(1)) & kept, index.shape());
    const Operands operands{zero_fill(restrict(index, kept), wider), picks,
                            zero_fill(restrict(sparse.input(2), kept), wider)};
    return emit(node.op, sparse.type(), {.operands = operands, .live = wider, .row_axes = node.row_axes});
  }
  return {};
}

inline void widen_zeros(Compilation& compilation) {
  rewrite(compilation, [&](Value value) {
    if (!value.is<ZeroFill>() || !is_real(value.dtype()) || !value.node().is_backward()) return;
    const Value filled = last_input(value);
    Value sparse = filled;
    while (sparse.is<MaskView>()) sparse = sparse.input(0);
    const bool may_be_sparse = sparse.is<Unslice>() || sparse.is<MoveByIndex>();
    if (!may_be_sparse || sparse.frame() != value.frame() || compilation.analyses.readers()[sparse.id] > 1) return;
    if (const Value widened = on_wider_rows(sparse, filled.live(), value.live())) replace(value, widened);
  });
}

}  // namespace skipgrad::detail
