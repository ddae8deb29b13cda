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

#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/window/convolve.hpp"

namespace skipgrad::detail {

inline Value packed_for_product(Value weight, Stored stored) {
  const MixedPrecision* precision = scope().precision;
  const PanelSizes panel = panel_sizes(weight.dtype());
  const Index columns = WeightSizes(weight.shape(), stored).columns;
  const bool is_one_panel = stored == Stored::plain && columns <= panel.columns && columns % panel.lanes == 0;
  if (is_one_panel && weight.is<SlotLeaf>() && !precision) return weight;
  return add_node(MakePanels{stored}, {{panels_size(weight.type(), stored, precision)}, weight.dtype()},
                  {.operands = {whole(weight)}});
}

inline Value packed_for_convolution(Value weight, const Convolution& op) {
  const Index size =
      op.is_depthwise() ? weight.shape().size() : op.groups * panel_sizes(weight.dtype()).size(op.depth(), op.out);
  return add_node(ConvPanels{op.groups, op.is_depthwise()}, {{size}, weight.dtype()}, {.operands = {whole(weight)}});
}

inline void pack_weights(Compilation& compilation) {
  rewrite(compilation, [&](Value value) {
    scope().precision = precision_of(value);
    Operands& operands = graph().node(value).operands;
    if (value.is<Convolve>())
      operands[Convolve::kOwn] = whole(packed_for_convolution(value.input(Convolve::kWeight), value.as<Convolve>()));
    for (Operand& operand : operands) {
      if (is_panels(operand.read) && compilation.options.passes.share_panels)
        operand = whole(packed_for_product(operand.value, stored_for(operand.read)));
    }
  });
}

}  // namespace skipgrad::detail
