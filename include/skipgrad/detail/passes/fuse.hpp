#pragma once

// Folds a sum, and then a ReLU, into the matrix product before them, which applies them while its tile is in registers.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/passes/fuse_gradients.hpp"
#include "skipgrad/detail/primitives/product.hpp"
#include "skipgrad/detail/primitives/register.hpp"

namespace skipgrad::detail {

/// Rewrites nodes in place, so it comes after the passes that call on an op's rules. The search for NaN looks only at
/// results, so it needs `keep_gradients`.
SKIPGRAD_FUNC void fuse(List<Value>& roots, bool keep_gradients) {
  Graph& g = graph();
  const ValueSet needed = needed_by(roots);
  List<int> readers(needed.size(), 0);
  for (const Value root : roots) ++readers[root.id];
  for (Id id = 0; id < g.size(); ++id) {
    for (const Value source : sources_of({id}, Edges::data)) readers[source.id] += needed[id];
  }
  // Of two products in a sum, the one that waits for a carry takes the sum, so that the other can still be hoisted.
  const ValueSet waits =
      descendants([](Value v) { return v.is<Load>(); }, Edges::data, [](Value v) { return v.frame() != kTopFrame; });
  const auto fusable = [&](Value product, Value into) {
    return product.is<Matmul>() && !product.as<Matmul>().relu && readers[product.id] == 1 &&
           product.shape() == into.shape() && product.frame() == into.frame();
  };
  const auto absorb = [&](Value into, Value product, Value addend) {
    Node& node = g.node(into);
    Matmul op = product.as<Matmul>();
    node.operands = product.node().operands;
    node.row_axes = product.node().row_axes;
    addend ? (node.operands.push_back(addend), void(op.addend = Matmul::Addend::rows)) : void(op.relu = true);
    node.op = Op(op, op.relu ? "matmul_relu" : Matmul::kName);
  };
  for (const Value value : sources_first()) {
    if (value.is<Unary>() && value.as<Unary>().formula->is_relu && fusable(value.input(0), value))
      absorb(value, value.input(0), {});
    for (int side = 1; side >= 0 && value.is<Add>(); --side) {
      const Value product = value.input(side);
      const Value addend = value.input(1 - side);
      if (fusable(product, value) && product.as<Matmul>().addend == Matmul::Addend::none &&
          addend.shape() == value.shape() && waits[product.id] >= waits[addend.id])
        absorb(value, product, addend);
    }
  }
  if (!keep_gradients) const GradientFusion fusion(roots, readers);
}

}  // namespace skipgrad::detail
