#pragma once

// Sums a weight's gradient straight into its parameter. A cotangent is too large for the cache, so the gradients of all
// the weights and biases that share one, as a recurrent cell's do, are made in one pass over it.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : float[4, 2]
//   %4 = parameter{of=@0"w"} : float[2, 3]
//   %5 = parameter{of=@1"b"} : float[1, 2]
//   %6 = weight_gradient(%3, %2) : float[2, 3] {rows=1 inner_frame=0 is_backward=true}
//   %7 = sum_rows(%3) : float[1, 2] {rows=1 inner_frame=0 is_backward=true}
//   %8 = add_to_gradient{to=@0"w"}(%6) : float[2, 3] {is_backward=true}
//   %9 = add_to_gradient{to=@1"b"}(%7) : float[1, 2] {is_backward=true}
//   outputs {effects=[%8, %9]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : float[4, 2]
//   %4 = parameter{of=@0"w"} : float[2, 3]
//   %5 = parameter{of=@1"b"} : float[1, 2]
//   %10 = add_weight_gradients{weights=[@0"w"] biases=[@1"b"]}(%3, %2) : float[4, 2] {rows=1}
//   outputs {effects=[%10]}

#include "skipgrad/detail/cpu/ops/weight_gradient.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/effects/accumulate.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

class GradientFusion {
 public:
  /// Returns the effects that are left. `readers` is by value.
  List<Value> run(const List<Value>& effects, const List<int>& readers) {
    List<Value> after_weights;
    for (const Value effect : effects) {
      const bool is_weight = effect.is<AccumulateGradient>() && effect.input(0).is<WeightGradient>();
      const Value left = is_weight && readers[effect.input(0).id] == 1 ? take_weight(effect) : effect;
      if (left) after_weights.push_back(left);
    }
    List<Value> after_biases;
    for (const Value effect : after_weights) {
      if (!effect.is<AccumulateGradient>() || !take_bias(effect)) after_biases.push_back(effect);
    }
    return after_biases;
  }

 private:
  /// The last sink over the same rows of the same left operand as a fold.
  Id& sink_for(Value fold) {
    const Node& node = fold.node();
    return sinks_.entry("", {data_of(fold.input(0)).id, node.exact_rows.id, node.inner_frame, node.row_axes});
  }

  /// Returns a new sink, unless an earlier one took the work.
  Value take_weight(Value addition) {
    const Value sum = addition.input(0);
    const SlotId slot = addition.as<AccumulateGradient>().to;
    Id& known = sink_for(sum);
    const Value sink{known};
    if (sink && precision_of(sink) == precision_of(sum) && has_room(sink, sum.input(1)) && !adds_to(sink, slot)) {
      AddWeightGradients op = sink.as<AddWeightGradients>();
      op.weights.push_back(slot);
      op.skips_zeros = op.skips_zeros || sum.as<WeightGradient>().skips_zeros;
      graph().node(sink).operands.push_back(sum.input(1));
      graph().node(sink).op = op;
      return {};
    }
    const Node& fold = sum.node();
    const Override<Id> priority(scope().priority, addition.node().priority);
    const Override<const MixedPrecision*> precision(scope().precision, fold.precision);
    const At at(fold.site);
    const AddWeightGradients op{.weights = {slot}, .skips_zeros = sum.as<WeightGradient>().skips_zeros};
    known = add_node(op, sum.input(0).type(),
                     {.operands = fold.operands,
                      .row_axes = fold.row_axes,
                      .frame = fold.inner_frame,
                      .exact_rows = fold.exact_rows})
                .id;
    return {known};
  }

  /// The kernel writes its targets side by side, so a parameter may be only one of them.
  static bool adds_to(Value sink, SlotId slot) {
    const auto is_same = [&](SlotId other) { return other.index == slot.index; };
    const AddWeightGradients& op = sink.as<AddWeightGradients>();
    return any_of(op.weights, is_same) || any_of(op.biases, is_same);
  }

  static bool has_room(Value sink, Value right) {
    Index width = outer_width(right);
    for (int i = 1; i < sink.input_count(); ++i) width += outer_width(sink.input(i));
    return sink.input_count() <= AddWeightGradients::kMostTargets && width <= kOuterBlock;
  }

  bool take_bias(Value addition) {
    Value sum = data_of(addition.input(0));
    while (sum.is<Reshape>() || sum.is<Copy>()) sum = data_of(sum.input(0));
    if (!sum.is<SumRows>() || sum.frame() != kTopFrame || sum.live() != addition.node().exact_rows) return false;
    const Value sink{sink_for(sum)};
    if (!sink || sum.shape().size() != sum.input(0).shape()[-1]) return false;
    AddWeightGradients op = sink.as<AddWeightGradients>();
    const SlotId slot = addition.as<AccumulateGradient>().to;
    if (op.biases.size() == AddWeightGradients::kMostTargets || adds_to(sink, slot)) return false;
    op.biases.push_back(slot);
    graph().node(sink).op = op;
    return true;
  }

  Table sinks_;
};

inline void fuse_gradients(Compilation& compilation) {
  List<Value>& effects = compilation.graph.effects;
  effects = GradientFusion().run(effects, compilation.analyses.readers());
}

}  // namespace skipgrad::detail
