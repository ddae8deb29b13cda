#pragma once

// Folds a sum, and then an activation or its slope, into the matrix product before them. It applies a sum and a ReLU
// while its tile is in registers, and the others while that is in the cache.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/passes/fuse_gradients.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/entrywise/activations.hpp"

namespace skipgrad::detail {

/// Rewrites nodes in place, so it comes after the passes that call on an op's rules.
SKIPGRAD_FUNC void fuse(List<Value>& roots, const List<Mask>& demand) {
  Graph& g = graph();
  const ValueSet needed = needed_by(roots);
  List<int> readers(needed.size(), 0);
  for (const Value root : roots) ++readers[root.id];
  List<int> forward_readers = readers;
  for (Id id = 0; id < g.size(); ++id) {
    for (const Value source : sources_of({id}, Edges::data)) {
      readers[source.id] += needed[id];
      forward_readers[source.id] += Value{id}.node().is_backward() ? 0 : needed[id];
    }
  }
  // Of two products in a sum, the one that waits for a carry takes the sum, so that the other can still be hoisted.
  const ValueSet waits =
      descendants([](Value v) { return v.is<LoadCarry>(); }, Edges::data, [](Value v) { return v.frame() != kTopFrame; });
  const auto is_open = [](Value product, Value into) {
    return product.is<Matmul>() && !product.as<Matmul>().relu && !product.as<Matmul>().after &&
           product.shape() == into.shape() && product.frame() == into.frame();
  };
  const auto fusable = [&](Value product, Value into) { return is_open(product, into) && readers[product.id] == 1; };
  const auto absorb = [&](Value into, Value product, const Matmul& op, Value more = {}) {
    Node& node = g.node(into);
    node.operands = product.node().operands;
    node.row_axes = product.node().row_axes;
    node.precision = product.node().precision;
    if (more) node.operands.push_back(more);
    node.op = Op(op, op.relu ? "matmul_relu" : Matmul::kName);
  };
  const auto absorb_activation = [&](Value into, Value product) {
    const Unary& activation = into.as<Unary>();
    Matmul op = product.as<Matmul>();
    op.saves_product = readers[product.id] > 1;
    op.relu = activation.formula->is_relu && !op.saves_product;
    if (!op.relu) op.after = activation.formula, op.setting = activation.setting;
    absorb(into, product, op);
    if (op.saves_product) g.move_result(product, into);
  };
  const List<Value> order = sources_first();
  List<Index> places(needed.size(), 0);
  for (Index i = 0; i < std::ssize(order); ++i) places[order[i].id] = i;
  // A second derivative reads a cotangent again. The pair can run in the product's place if all it needs is there.
  const auto can_keep = [&](Value product, Value slope) {
    const Value saved = slope.input(1);
    return slope.is<Slope>() && is_open(product, slope) && slope.live() == product.live() &&
           shape_of(slope.live()).rank() < slope.rank() && slope.frame() == kTopFrame &&
           places[saved.id] < places[product.id] &&
           (demand.empty() || (std::ssize(demand) > slope.id && demand[slope.id] == demand[product.id]));
  };
  for (const Value value : order) {
    if (!needed[value.id]) continue;
    const Value first = value.input_count() > 0 ? value.input(0) : value;
    if (value.is<Unary>() && is_open(first, value) &&
        (readers[first.id] == 1 || (forward_readers[first.id] == 1 && !value.node().is_backward() &&
                                    value.live() == first.live() && shape_of(value.live()).rank() < value.rank())))
      absorb_activation(value, first);
    if ((value.is<Binary>() || value.is<Slope>()) && (fusable(first, value) || can_keep(first, value)) &&
        value.input(1).shape() == value.shape() && first.node().phase == value.node().phase) {
      Matmul op = first.as<Matmul>();
      op.after = value.as<Binary>().formula, op.setting = value.as<Binary>().setting, op.takes_saved = true;
      op.saves_product = readers[first.id] > 1;
      absorb(value, first, op, value.input(1));
      if (op.saves_product) g.move_result(first, value);
    }
    for (int side = 1; side >= 0 && value.is<Add>(); --side) {
      const Value product = value.input(side);
      const Value addend = value.input(1 - side);
      if (!fusable(product, value) || addend.shape() != value.shape() || waits[product.id] < waits[addend.id]) continue;
      Matmul op = product.as<Matmul>();
      if (std::exchange(op.addend, Matmul::Addend::rows) == Matmul::Addend::none) absorb(value, product, op, addend);
    }
  }
  const GradientFusion fusion(roots, readers);
}

}  // namespace skipgrad::detail
