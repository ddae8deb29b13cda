#pragma once

// One matrix times a batch of column vectors is a layer's product: the vectors are its rows, and the matrix its weight.
// In that form neither the matrix nor its gradient is repeated for each vector.
//
// Before:
//   %2 = argument : float[2, 9, 1]
//   %3 = parameter{of=@0"w"} : float[1, 8, 9]
//   %4 = expand(lookup %3) : float[2, 8, 9] {rows=2}
//   %5 = mask_spread(all) : bool[2, 9] {is_mask=true}
//   %6 = mask_spread(all) : bool[2, 1, 1] {is_mask=true}
//   %7 = batched_matmul(lookup %4, lookup %2, lookup %5, lookup %6) : float[2, 8, 1] {rows=2 remark={says=product
//       first=%4 second=%2}}
//   outputs {results=[%7]}
// After:
//   %2 = argument : float[2, 9, 1]
//   %3 = parameter{of=@0"w"} : float[1, 8, 9]
//   %8 = reshape(%3) : float[8, 9]
//   %9 = reshape(%2) : float[2, 9] {rows=2}
//   %10 = matmul{stored=transposed}(%9, transposed_panels %8) : float[2, 8] {rows=1}
//   %11 = reshape(%10) : float[2, 8, 1] {rows=2}
//   %7 = masked(%11) : float[2, 8, 1]
//   outputs {results=[%7]}

#include "skipgrad/detail/cpu/kernels/gemm/small_products.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"

namespace skipgrad::detail {

inline void share_matrices(Compilation& compilation) {
  rewrite(compilation, [](Value value) {
    const Node& node = value.node();
    if (node.remark.says != Remark::product) return;
    const Value matrices = node.remark.first;
    const Value columns = node.remark.second;
    const int axes = value.rank() - 2;
    const Shape matrix = matrices.shape().from(axes);
    const bool is_shared = matrices.is<Expand>() && matrices.input(0).shape() == padded({}, axes) + matrix;
    // Tiny products are faster with one in each lane: see passes/find_small_products.hpp.
    if (!is_shared || columns.shape()[-1] != 1 || matrix.size() <= kTinyEntries) return;
    const bool has_every_term = shape_of(matrices.live()).rank() == 0 && shape_of(columns.live()).rank() <= axes;
    if (!has_every_term) return;

    const Override<bool> inherited(scope().is_checkpointed, node.is_checkpointed);
    const Value weight = restrict(reshape(matrices.input(0), matrix), matrices.live());
    const Value rows = linear(reshape(columns, columns.shape().without(-1)), weight, Stored::transposed);
    replace(value, reshape(rows, value.shape()));
    graph().node(value).is_checkpointed = scope().is_checkpointed;
  });
}

}  // namespace skipgrad::detail
