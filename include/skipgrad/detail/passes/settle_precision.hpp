#pragma once

// Quantized weights pay only where they are cached between calls, so all other products go back to float. So does one
// with a constant, such as a Fourier matrix, which is no weight and is meant exactly.
//
// Before:
//   %2 = argument : float[3, 3]
//   %3 = parameter{of=@0"w"} : float[3, 3]
//   %4 = matmul(%2, panels %3) : float[3, 3] {rows=1 precision="int8 weights"}
//   %5 = matmul(%4, panels %2) : float[3, 3] {rows=1 precision="int8 weights"}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[3, 3]
//   %3 = parameter{of=@0"w"} : float[3, 3]
//   %4 = matmul(%2, panels %3) : float[3, 3] {rows=1 precision="int8 weights"}
//   %5 = matmul(%4, panels %2) : float[3, 3] {rows=1}
//   outputs {results=[%5]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

inline void settle_precision(Compilation& compilation) {
  if (!any_value([](Value value) { return value.node().precision != nullptr; })) return;
  const ValueSet varying =
      descendants([](Value v) { return v.is<ArgumentLeaf>() || v.frame() != kTopFrame || is_state(v); }, Edges::data);
  const ValueSet learned = descendants([](Value v) { return v.is<SlotLeaf>(); }, Edges::data);
  const bool has_gradients = compilation.goal.gradients != Gradients::none;
  rewrite(compilation, [&](Value value) {
    if (!precision_of(value) || !precision_of(value)->is_for_weights) return;
    const bool has_weight = value.is<Matmul>() && learned[value.input(1).id] && !varying[value.input(1).id];
    if (has_gradients || !has_weight) graph().node(value).precision = nullptr;
  });
}

}  // namespace skipgrad::detail
