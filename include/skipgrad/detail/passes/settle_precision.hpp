#pragma once

// Narrow weights pay only where they are cached between calls, and are large. So all other products go back to float.
// So does one with a constant, such as a Fourier matrix, which is no weight and is meant exactly. The choice never
// depends on the batch, as a row's result must not.
//
// Before:
//   %2 = argument : float[128, 128]
//   %3 = parameter{of=@0"w"} : float[128, 128]
//   %4 = matmul(%2, panels %3) : float[128, 128] {rows=1 precision="int8 weights"}
//   %5 = matmul(%4, panels %2) : float[128, 128] {rows=1 precision="int8 weights"}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[128, 128]
//   %3 = parameter{of=@0"w"} : float[128, 128]
//   %4 = matmul(%2, panels %3) : float[128, 128] {rows=1 precision="int8 weights"}
//   %5 = matmul(%4, panels %2) : float[128, 128] {rows=1}
//   outputs {results=[%5]}

#include "skipgrad/detail/cpu/ops/convolve.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/indexing/embed.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

/// A smaller matrix stays in the fastest caches, where widening it or quantizing its inputs only adds work.
inline bool is_worth_narrowing(Index depth, Index columns) {
  constexpr Index kShortestSide = 32;
  constexpr Index kFewestEntries = 16384;
  return std::min(depth, columns) >= kShortestSide && depth * columns >= kFewestEntries;
}

/// The input that would be narrowed, if that would make the op no slower.
inline Value weight_to_narrow(Value value) {
  if (value.is<Convolve>()) {
    const ConvolutionKernel op(value);
    // With few filters the float kernel unfolds nothing, which only integer products make up for.
    const bool has_integers = kernels_for(value.node().precision)->multiplies_integers;
    const bool gains = !op.is_narrow() || (has_integers && op.out >= 64);
    return gains && is_worth_narrowing(op.depth(), op.out) ? value.input(Convolve::kWeight) : Value{};
  }
  if (!value.is<Matmul>() && !is_embedding(value)) return {};
  const Shape& shape = value.input(1).shape();
  return shape.rank() == 2 && is_worth_narrowing(shape[0], shape[1]) ? value.input(1) : Value{};
}

inline void settle_precision(Compilation& compilation) {
  if (!any_value([](Value value) { return value.node().precision != nullptr; })) return;
  const ValueSet varying =
      descendants([](Value v) { return v.is<ArgumentLeaf>() || v.frame() != kTopFrame || is_state(v); }, Edges::data);
  const ValueSet learned = descendants([](Value v) { return v.is<SlotLeaf>(); }, Edges::data);
  const bool has_gradients = compilation.goal.gradients != Gradients::none;
  rewrite(compilation, [&](Value value) {
    const MixedPrecision* const precision = value.node().precision;
    if (!precision || !precision->is_for_weights || !(precision_of(value) || is_embedding(value))) return;
    const Value weight = has_gradients || value.dtype() != DType::f32 ? Value{} : weight_to_narrow(value);
    // A table is narrowed whole, which a call that looks up a few rows must not have to do.
    const bool is_cached = compilation.options.passes.keep || !is_embedding(value);
    if (!weight || !learned[weight.id] || varying[weight.id] || !is_cached) graph().node(value).precision = nullptr;
  });
}

}  // namespace skipgrad::detail
