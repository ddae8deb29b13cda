#pragma once

// Folds a sum, and then a ReLU, into the matrix product before them, which applies them while its tile is in registers.

#include "skipgrad/compile/fuse_gradients.hpp"
#include "skipgrad/compile/reach.hpp"
#include "skipgrad/ops/activations.hpp"
#include "skipgrad/ops/product.hpp"

namespace skipgrad::detail {

/// Rewrites nodes in place, so it comes after the passes that call on an op's rules. The search for NaN looks only at
/// results, so it needs `keep_gradients`.
[[gnu::cold]] inline void fuse(List<Value>& roots, bool keep_gradients) {
  Graph& g = graph();
  const NodeSet needed = needed_by(roots);
  List<int> readers(needed.size(), 0);
  for (const Value root : roots) ++readers[root.id];
  for (Id id = 0; id < g.size(); ++id) {
    for (const Value input : g.nodes[id].inputs) readers[input.id] += needed[id];
  }
  // Of two products in a sum, the one that waits for a carry takes the sum, so that the other can still be hoisted.
  const NodeSet waits = descendants([](Value v) { return v.node().role() == Role::load; }, Edges::data,
                                    [](Value v) { return v.frame() != kTopFrame; });

  const auto fusable = [&](Value product, const Node& into) {
    const auto* op = op_as<Matmul>(product);
    return op && !op->has_relu() && readers[product.id] == 1 && product.shape() == into.shape &&
           product.frame() == into.frame;
  };
  const auto absorb = [](Node& node, Value product, Value addend, bool relu) {
    node.inputs = product.node().inputs;
    if (addend) node.inputs.push_back(addend);
    node.op = make_op<Matmul>(node.inputs, op_as<Matmul>(product)->stored(), relu);
  };
  for (Id id = 0; id < std::ssize(needed); ++id) {
    Node& node = g.nodes[id];
    if (op_as<Unary<Relu>>({id}) && fusable(node.inputs[0], node)) absorb(node, node.inputs[0], {}, true);
    for (int side = 1; side >= 0 && op_as<Binary<Add>>({id}); --side) {
      const Value product = node.inputs[side];
      const Value addend = node.inputs[1 - side];
      if (fusable(product, node) && product.node().inputs.size() == 3 && addend.shape() == node.shape &&
          waits[product.id] >= waits[addend.id]) {
        absorb(node, product, addend, false);
      }
    }
  }
  if (!keep_gradients) const GradientFusion fusion(roots, readers);
}

}  // namespace skipgrad::detail
