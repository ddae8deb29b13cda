#pragma once

// Packs each weight as panels once a call, however often it is used. With `Passes::share_panels` off, only
// convolutions' weights are packed here, and each other product packs its own as it runs.
//
// Before:
//   %2 = argument : float[4, 16]
//   %3 = parameter{of=@0"w"} : float[16, 16]
//   %4 = matmul{stored=transposed}(%2, transposed_panels %3) : float[4, 16] {rows=1}
//   %5 = matmul{stored=transposed}(%4, transposed_panels %3) : float[4, 16] {rows=1}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 16]
//   %3 = parameter{of=@0"w"} : float[16, 16]
//   %6 = panels{stored=transposed}(whole %3) : float[256]
//   %4 = matmul{stored=transposed}(%2, whole %6) : float[4, 16] {rows=1}
//   %5 = matmul{stored=transposed}(%4, whole %6) : float[4, 16] {rows=1}
//   outputs {results=[%5]}

#include "skipgrad/detail/cpu/ops/narrow_tables.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/indexing/embed.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/product/small_matmul.hpp"
#include "skipgrad/detail/primitives/window/convolve.hpp"

namespace skipgrad::detail {

inline Value packed_for_product(Value weight, Stored stored, bool has_backward) {
  const MixedPrecision* precision = scope().precision;
  const PanelSizes panel = panel_sizes(weight.dtype());
  const Index columns = WeightSizes(weight.shape(), stored).columns;
  const bool is_one_panel = stored == Stored::plain && columns <= panel.columns && columns % panel.lanes == 0;
  if (is_one_panel && weight.is<SlotLeaf>() && !precision) return weight;
  const Type panels{{panels_size(weight.type(), stored, precision)}, weight.dtype()};
  // A slice, as of attention's stacked projections, is packed from where it lies. But a small product may yet read the
  // slice itself, and a backward pass would, which finds only what the forward pass has demanded.
  const bool takes_rows = weight.is<Slice>() && weight.as<Slice>().axis == 0 && weight.input(0).is<SlotLeaf>();
  const bool needs_slice = has_backward || (!precision && weight.shape().size() <= kLargestSmallMatrix);
  if (takes_rows && stored == Stored::transposed && !needs_slice)
    return add_node(MakePanels{stored, weight.as<Slice>().start, columns}, panels,
                    {.operands = {whole(weight.input(0))}});
  return add_node(MakePanels{stored}, panels, {.operands = {whole(weight)}});
}

inline void narrow_embedding(Value value) {
  const Value table = value.input(1);
  const Index words = kernels_for(scope().precision)->row_words(table.shape()[1]);
  const Value narrow =
      add_node(NarrowTable{}, {table.shape().with(1, words), table.dtype()}, {.operands = {whole(table)}});
  graph().node(value).op = Op(LookUpNarrow{}, Embed::kName);
  graph().node(value).operands[1] = whole(narrow);
}

inline Value packed_for_convolution(Value weight, const Convolution& op) {
  const Index size = op.is_depthwise() ? weight.shape().size()
                                       : op.groups * panels_size({{op.out, op.depth()}, weight.dtype()},
                                                                 Stored::transposed, scope().precision);
  return add_node(ConvPanels{op.groups, op.is_depthwise()}, {{size}, weight.dtype()}, {.operands = {whole(weight)}});
}

inline void pack_weights(Compilation& compilation) {
  const bool has_backward = compilation.goal.gradients != Gradients::none;
  rewrite(compilation, [&](Value value) {
    if (is_embedding(value) && scope().precision && scope().precision->is_for_weights) return narrow_embedding(value);
    scope().precision = precision_of(value);
    Operands& operands = graph().node(value).operands;
    if (value.is<Convolve>())
      operands[Convolve::kOwn] = whole(packed_for_convolution(value.input(Convolve::kWeight), value.as<Convolve>()));
    for (Operand& operand : operands) {
      if (is_panels(operand.read) && compilation.options.passes.share_panels)
        operand = whole(packed_for_product(operand.value, stored_for(operand.read), has_backward));
    }
  });
}

}  // namespace skipgrad::detail
