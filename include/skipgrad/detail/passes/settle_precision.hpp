#pragma once

// Quantized weights pay only where they are cached between calls, so all other products go back to float. So does one
// with a constant, such as a Fourier matrix, which is no weight and is meant exactly.

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

inline void settle_precision(Compilation& compilation) {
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
