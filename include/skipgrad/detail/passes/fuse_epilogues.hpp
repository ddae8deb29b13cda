#pragma once

// Folds a sum, and then an activation or its derivative, into the matrix product before them: its epilogue. The kernel
// applies that to each part of the product while it is still in registers or in the cache. This edits nodes in place,
// so it comes after the passes that call on an op's rules.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = parameter{of=@0"w"} : float[3, 3]
//   %4 = matmul(%2, panels %3) : float[4, 3] {rows=1}
//   %5 = add(%4, %2) : float[4, 3] {rows=1}
//   %6 = tanh(%5) : float[4, 3] {rows=1}
//   outputs {results=[%6]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = parameter{of=@0"w"} : float[3, 3]
//   %6 = matmul{addend=rows epilogue=tanh}(%2, panels %3, %2) : float[4, 3] {rows=1}
//   outputs {results=[%6]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

class EpilogueFusion {
 public:
  explicit EpilogueFusion(Compilation& compilation)
      : compilation_(compilation),
        readers_(compilation.analyses.readers()),
        backward_readers_(readers_.size(), 0),
        places_(readers_.size(), 0),
        waits_for_carry_(descendants([](Value v) { return v.is<LoadCarry>(); }, Edges::data,
                                     [](Value v) { return v.frame() != kTopFrame; })) {
    int place = 0;
    for (const Value value : compilation.analyses.order()) {
      places_[value.id] = place++;
      if (!compilation.analyses.needed()[value.id] || !value.node().is_backward()) continue;
      for (const Value source : sources_of(value, Edges::data)) ++backward_readers_[source.id];
    }
  }

  /// Values must be visited after their sources, as one that has taken in a product may be taken in itself.
  void visit(Value value) {
    const Takes formula = value.node().op.traits().formula;
    if (formula == Takes::one && can_fuse_activation(value)) return add_epilogue(value);
    if (formula == Takes::cotangent && can_fuse_derivative(value)) return add_epilogue(value);
    for (const int side : {1, 0}) {
      if (value.is<Add>() && can_fuse_sum(value, side)) add_addend(value, side);
    }
  }

 private:
  static bool has_room(Value product, Value reader) {
    const bool lines_up = product.shape() == reader.shape() && product.frame() == reader.frame();
    return product.is<Matmul>() && !product.as<Matmul>().epilogue && lines_up;
  }

  /// The two can be results of one node only if they have the same rows.
  static bool can_save(Value product, Value reader) {
    return reader.live() == product.live() && shape_of(reader.live()).rank() < reader.rank();
  }

  /// The backward pass may read the product too, which is then saved.
  bool can_fuse_activation(Value activation) const {
    const Value product = activation.input(0);
    if (!has_room(product, activation)) return false;
    const int forward_readers = readers_[product.id] - backward_readers_[product.id];
    const bool is_alone_in_forward = forward_readers == 1 && !activation.node().is_backward();
    return readers_[product.id] == 1 || (is_alone_in_forward && can_save(product, activation));
  }

  bool can_fuse_derivative(Value derivative) const {
    const Value product = derivative.input(0);
    const Value saved = derivative.input(1);
    const bool is_one_phase = product.node().phase == derivative.node().phase;
    if (!has_room(product, derivative) || !is_one_phase || saved.shape() != derivative.shape()) return false;
    if (readers_[product.id] == 1) return true;
    // A second derivative reads the cotangent again. The pair can run in the product's place if all it needs is there.
    const bool is_ready = derivative.frame() == kTopFrame && places_[saved.id] < places_[product.id];
    return is_ready && can_save(product, derivative) &&
           compilation_.demand_on(derivative) == compilation_.demand_on(product);
  }

  /// Of two products in a sum, the one that waits for a carry takes the sum, so that the other can still be hoisted.
  bool can_fuse_sum(Value sum, int side) const {
    const Value product = sum.input(side);
    const Value addend = sum.input(1 - side);
    if (!has_room(product, sum) || readers_[product.id] > 1) return false;
    const bool stays_hoisted = waits_for_carry_[product.id] < waits_for_carry_[addend.id];
    return product.as<Matmul>().addend == Matmul::Addend::none && addend.shape() == sum.shape() && !stays_hoisted;
  }

  /// Turns the node of `reader` into a product like `product`, with one `more` operand if that is given.
  static void become_product(Value reader, Value product, const Matmul& op, Value more) {
    Node& node = graph().node(reader);
    node.operands = product.node().operands;
    node.row_axes = product.node().row_axes;
    node.precision = product.node().precision;
    node.site = product.node().site;
    if (more) node.operands.push_back(more);
    const bool is_relu = op.epilogue && op.epilogue->is<Relu>();
    node.op = Op(op, is_relu ? "matmul_relu" : Matmul::kName);
  }

  void add_epilogue(Value formula) const {
    const Value product = formula.input(0);
    Matmul op = product.as<Matmul>();
    op.epilogue = formula.node().op;
    op.saves_product = readers_[product.id] > 1;
    become_product(formula, product, op, formula.input_count() > 1 ? formula.input(1) : Value{});
    if (op.saves_product) graph().move_result(product, formula);
  }

  static void add_addend(Value sum, int side) {
    Matmul op = sum.input(side).as<Matmul>();
    op.addend = Matmul::Addend::rows;
    become_product(sum, sum.input(side), op, sum.input(1 - side));
  }

  const Compilation& compilation_;
  const List<int>& readers_;  // these four are by value
  List<int> backward_readers_;
  List<int> places_;  // in the order of the visits
  ValueSet waits_for_carry_;
};

inline void fuse_epilogues(Compilation& compilation) {
  EpilogueFusion fusion(compilation);
  for (const Value value : compilation.analyses.order()) {
    if (compilation.analyses.needed()[value.id]) fusion.visit(value);
  }
}

}  // namespace skipgrad::detail
