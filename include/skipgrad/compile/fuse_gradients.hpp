#pragma once

// Sums a weight's gradient straight into its parameter. A cotangent is too large for the cache, so the gradients of all
// the weights and biases that share one, as a recurrent cell's do, are made in one pass over it.

#include "skipgrad/ops/deposit.hpp"
#include "skipgrad/ops/outer.hpp"
#include "skipgrad/ops/sum.hpp"

namespace skipgrad::detail {

class GradientFusion {
 public:
  /// `readers` is by node. Roots whose work goes to others are dropped.
  [[gnu::cold]] GradientFusion(List<Value>& roots, const List<int>& readers) {
    List<Value> others;
    for (const Value root : roots) {
      const auto* deposit = op_as<Deposit>(root);
      const bool is_weight = deposit && op_as<SumOfOuter>(root.input(0)) && readers[root.input(0).id] == 1;
      if (!is_weight || !take_weight(root, deposit->slot())) others.push_back(root);
    }
    roots.clear();
    for (const Value root : others) {
      if (!op_as<Deposit>(root) || !take_bias(root)) roots.push_back(root);
    }
  }

 private:
  /// The last sink over the same rows of the same left operand as a fold.
  [[gnu::cold]] Id& sink_for(const Node& fold) {
    const Form& form = fold.form();
    return sinks_.entry("", {data_of(fold.inputs[0]).id, fold.exact_rows.id, form.inner_frame, form.row_axes});
  }

  /// Returns true if another sink took the work; otherwise the deposit becomes one.
  [[gnu::cold]] bool take_weight(Value deposit, Slot* slot) {
    const Node& sum = deposit.input(0).node();
    Id& known = sink_for(sum);
    if (known != Table::kUnset) {
      Node& sink = graph().nodes[known];
      SumOfOuter::Sinks sinks = op_as<SumOfOuter>({known})->sinks();
      List<Value> inputs = sink.inputs;
      inputs.push_back(sum.inputs[1]);
      sinks.weights.push_back(slot);
      if (sinks.weights.size() <= SumOfOuter::kMostSinks && SumOfOuter::packed_width(inputs) <= kOuterBlock) {
        sink.op = make_op<SumOfOuter>(sink.form(), sink.inputs = inputs, sinks);
        return true;
      }
    }
    Node& node = graph().nodes[known = deposit.id];
    Form form = sum.form();
    form.role = Role::sink;
    form.unsplit = true;
    node.frame = std::exchange(form.inner_frame, kNoId);
    node.op = make_op<SumOfOuter>(form, sum.inputs, SumOfOuter::Sinks{.weights = {slot}});
    node.inputs = sum.inputs;
    node.exact_rows = sum.exact_rows;
    node.shape = sum.inputs[0].shape();
    return false;
  }

  [[gnu::cold]] bool take_bias(Value deposit) {
    Value sum = data_of(deposit.input(0));
    while (op_as<Copy>(sum) && sum.node().role() == Role::rowwise) sum = data_of(sum.input(0));
    if (!op_as<SumRows>(sum) || sum.frame() != kTopFrame || sum.live() != deposit.node().exact_rows) return false;
    const Id known = sink_for(sum.node());
    if (known == Table::kUnset || sum.shape().size() != sum.input(0).shape()[-1]) return false;
    Node& sink = graph().nodes[known];
    SumOfOuter::Sinks sinks = op_as<SumOfOuter>({known})->sinks();
    sinks.biases.push_back(op_as<Deposit>(deposit)->slot());
    if (sinks.biases.size() > SumOfOuter::kMostSinks) return false;
    sink.op = make_op<SumOfOuter>(sink.form(), sink.inputs, sinks);
    return true;
  }

  Table sinks_;
};

}  // namespace skipgrad::detail
