#pragma once

// The passes that make products cheaper.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"

namespace skipgrad::detail {

/// Asks the op that made the rows of a product, if they have only been masked and taken into a loop since.
SKIPGRAD_FUNC Value cheaper_product(Value result) {
  const Matmul& op = result.as<Matmul>();
  const Value weight = result.input(1);
  const Value bias = op.addend == Matmul::Addend::none ? Value{} : result.input(2);
  const auto is_plain = [](Value v) { return v.frame() == kTopFrame && shape_of(v.live()).rank() == 0; };
  if (op.addend == Matmul::Addend::rows || !is_plain(weight) || (bias && !is_plain(bias)) ||
      shape_of(op.factors.right).rank() > 0 || varies_along(op.factors.left, result.rank() - 1))
    return {};
  const auto unmasked = [](Value v) {
    while (v.is<MaskView>()) v = v.input(0);
    return v;
  };
  Value rows = unmasked(result.input(0));
  ProductOfRows wanted{{}, rows.frame(), result.live(), weight, op.stored, bias};
  if (rows.is<MoveSteps>() && rows.as<MoveSteps>().inward) {
    wanted.axis = rows.as<MoveSteps>().axis;
    rows = unmasked(rows.input(0));
  }
  const Op& maker = rows.node().op;
  if (!maker.kind->product || rows.frame() != kTopFrame || wanted.axis.value_or(0) >= rows.rank() - 1) return {};
  return maker.kind->product(maker.attributes, rows, wanted);
}

/// Multiplies each distinct row of an embedding once: see primitives/indexing/embed.hpp.
SKIPGRAD_FUNC void share_lookups(const List<Value>& roots) {
  const ValueSet needed = needed_by(roots);
  for (Id id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id] || !Value{id}.is<Matmul>()) continue;
    const Override<const MixedPrecision*> precision(graph().precision, Value{id}.node().precision);
    if (const Value cheaper = cheaper_product({id})) replace({id}, cheaper);
  }
}

/// Narrow weights pay only where they are kept between calls, so all other products go back to float. So does
/// one with a constant, such as a Fourier matrix, which is no weight and is meant exactly.
SKIPGRAD_FUNC void settle_narrow_weights(bool has_gradients) {
  const ValueSet varying = descendants(
      [](Value v) { return v.is<ArgumentLeaf>() || v.frame() != kTopFrame || (slot_of(v) && slot_of(v)->is_state); },
      Edges::data);
  const ValueSet learned = descendants([](Value v) { return slot_of(v) != nullptr; }, Edges::data);
  for (Id id = 0; id < graph().size(); ++id) {
    const Value value{id};
    if (!precision_of(value) || !precision_of(value)->is_for_weights) continue;
    const bool has_weight = value.is<Matmul>() && learned[value.input(1).id] && !varying[value.input(1).id];
    if (has_gradients || !has_weight) graph().node(value).precision = nullptr;
  }
}

/// Lets a product with a carry, and its weight's gradient, skip the rows that are still zero.
SKIPGRAD_FUNC void skip_zero_carries() {
  for (Id id = 0; id < graph().size(); ++id) {
    const Value value{id};
    if (precision_of(value)) continue;
    if (value.is<WeightGradient>() && data_of(value.input(1)).is<LoadCarry>())
      graph().node(value).op = WeightGradient{{true}};
    if (!value.is<Matmul>() || !data_of(value.input(0)).is<LoadCarry>()) continue;
    Matmul op = value.as<Matmul>();
    op.skips_zeros = true;
    graph().node(value).op = op;
  }
}

/// Lays out each weight as panels once a call, however often it is used. Otherwise each use does so anew.
SKIPGRAD_FUNC void share_panels(const List<Value>& roots) {
  Graph& g = graph();
  const ValueSet needed = needed_by(roots);
  for (Id id = 0; id < std::ssize(needed); ++id) {
    Node& node = g.node({id});
    const Override<Phase> phase(g.phase, node.phase);
    const Override<Id> priority(g.priority, node.priority);
    const Override<const MixedPrecision*> precision(g.precision, precision_of({id}));
    for (Operand& operand : node.operands) {
      if (!needed[id] || !is_panels(operand.read)) continue;
      const Value weight = operand.value;
      const Stored stored = stored_for(operand.read);
      const PanelSizes panel = panel_sizes(weight.dtype());
      const Index columns = WeightSizes(weight.shape(), stored).columns;
      // A parameter of one panel, of whole vectors, is laid out so already.
      const bool is_panel = !g.precision && stored == Stored::plain && slot_of(weight) && columns <= panel.columns &&
                            columns % panel.lanes == 0;
      operand = whole(is_panel ? weight
                               : g.add(MakePanels{stored},
                                       {{panels_size(weight.type(), stored, g.precision)}, weight.dtype()},
                                       {.operands = {whole(weight)}}));
    }
  }
}

}  // namespace skipgrad::detail
