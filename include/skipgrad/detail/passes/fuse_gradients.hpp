#pragma once

// Sums a weight's gradient straight into its parameter. A cotangent is too large for the cache, so the gradients of all
// the weights and biases that share one, as a recurrent cell's do, are made in one pass over it.

#include "skipgrad/detail/primitives/effects/accumulate.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

class GradientFusion {
 public:
  /// `readers` is by value. Roots whose work goes to others are dropped.
  SKIPGRAD_COLD GradientFusion(List<Value>& roots, const List<int>& readers) {
    List<Value> others;
    for (const Value root : roots) {
      const bool is_weight = root.is<AccumulateGradient>() && root.input(0).is<WeightGradient>() && readers[root.input(0).id] == 1;
      if (const Value left = is_weight ? take_weight(root) : root) others.push_back(left);
    }
    roots.clear();
    for (const Value root : others) {
      if (!root.is<AccumulateGradient>() || !take_bias(root)) roots.push_back(root);
    }
  }

 private:
  /// The last sink over the same rows of the same left operand as a fold.
  SKIPGRAD_COLD Id& sink_for(Value fold) {
    const Node& node = fold.node();
    return sinks_.entry("", {data_of(fold.input(0)).id, node.exact_rows.id, node.inner_frame, node.row_axes});
  }

  /// Returns a new sink, unless an earlier one took the work.
  SKIPGRAD_COLD Value take_weight(Value deposit) {
    const Value sum = deposit.input(0);
    Slot* slot = deposit.as<AccumulateGradient>().slot;
    Id& known = sink_for(sum);
    if (const Value sink{known}; sink && precision_of(sink) == precision_of(sum) && has_room(sink, sum.input(1))) {
      AddWeightGradients op = sink.as<AddWeightGradients>();
      op.weights.push_back(slot);
      op.skips_zeros = op.skips_zeros || sum.as<WeightGradient>().skips_zeros;
      graph().node(sink).operands.push_back(sum.input(1));
      graph().node(sink).op = op;
      return {};
    }
    const Node& fold = sum.node();
    const Override<Id> priority(graph().priority, deposit.node().priority);
    const Override<const MixedPrecision*> precision(graph().precision, fold.precision);
    const AddWeightGradients op{sum.as<WeightGradient>(), {slot}};
    known = graph()
                .add(op, sum.input(0).type(),
                     {.operands = fold.operands,
                      .row_axes = fold.row_axes,
                      .frame = fold.inner_frame,
                      .exact_rows = fold.exact_rows})
                .id;
    return {known};
  }

  SKIPGRAD_COLD static bool has_room(Value sink, Value right) {
    Index width = outer_width(right);
    for (int i = 1; i < sink.input_count(); ++i) width += outer_width(sink.input(i));
    return sink.input_count() <= SumOfOuter::kMostTargets && width <= kOuterBlock;
  }

  SKIPGRAD_COLD bool take_bias(Value deposit) {
    Value sum = data_of(deposit.input(0));
    while (sum.is<Reshape>() || sum.is<Copy>()) sum = data_of(sum.input(0));
    if (!sum.is<SumRows>() || sum.frame() != kTopFrame || sum.live() != deposit.node().exact_rows) return false;
    const Value sink{sink_for(sum)};
    if (!sink || sum.shape().size() != sum.input(0).shape()[-1]) return false;
    AddWeightGradients op = sink.as<AddWeightGradients>();
    if (op.biases.size() == SumOfOuter::kMostTargets) return false;
    op.biases.push_back(deposit.as<AccumulateGradient>().slot);
    graph().node(sink).op = op;
    return true;
  }

  Table sinks_;
};

}  // namespace skipgrad::detail
