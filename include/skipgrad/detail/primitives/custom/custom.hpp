#pragma once

// Ops and gradients of the user's own.

#include "skipgrad/detail/primitives/custom/traced_rule.hpp"

namespace skipgrad::detail {

struct CustomKernel {
  static constexpr const char* kName = "custom";
  Closure<void(Index, const std::byte* const*, std::byte*)> kernel;  // of rows, inputs and the result

  static std::string describe() { return {}; }  // code cannot be compared
  static Cost cost(Value result) { return {.effort = 20 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.varies = true}; }
  void run(const Call& call) const { kernel(call.rows, call.inputs.data(), call.outputs[0]); }
};

/// Inputs: the rule's, and then the result that it is for.
struct CustomGradient {
  static constexpr const char* kName = "custom_gradient";
  static constexpr Traits kTraits{.role = Role::view};
  TracedRule rule;

  static std::string describe() { return {}; }  // the rule's own nodes are in the graph
  void gradient(Backward& back) const { rule.apply(back); }
};

SKIPGRAD_FUNC Mask common_rows(const std::string& op, const List<Value>& inputs, int axes) {
  if (inputs.empty() || inputs.size() > kMostCustomInputs)
    fail(op, {"it takes from 1 to ", kMostCustomInputs, " inputs."});
  Mask live = kAll;
  for (const Value x : inputs) {
    if (axes < 0 || x.rank() < axes || x.shape().before(axes) != inputs[0].shape().before(axes)) {
      fail(op, {inputs[0].shape(), " and ", x.shape(), " do not share their first ", axes, " axes."});
    }
    live = live & live_rows(x, axes);
  }
  return live;
}

/// From the inputs, the result and its cotangent to the inputs' gradients. It may be null.
using UntypedRule = Callback<List<Value>(const List<Value>&, Value, Value)>;

/// `result` with a user's rule. It belongs to the open loop, as the rule applies to each step's own cotangent.
SKIPGRAD_FUNC Value with_rule(const char* op, const List<Value>& inputs, Value result, int row_axes, UntypedRule rule) {
  result = emit(StopGradient{}, result.type(), {.operands = {result}, .live = result.live(), .frame = graph().frame});
  const TracedRule traced(result, row_axes, [&](Value cotangent) {
    if (!rule) fail(op, {"has no gradient. Give it one, or wrap its result in stop_gradient."});
    List<Value> gradients = rule(inputs, result, cotangent);
    if (gradients.size() != inputs.size())
      fail(op, {"its gradient rule returned ", gradients.size(), " values for ", inputs.size(), " inputs."});
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (gradients[i].shape() != inputs[i].shape())
        fail(op, {"the gradient of input ", i, " is ", gradients[i].shape(), ", not ", inputs[i].shape(), "."});
    }
    return gradients;
  });
  Node node{.live = result.live(), .row_axes = row_axes, .frame = graph().frame};
  for (const Value input : inputs) node.operands.push_back(input);
  node.operands.push_back(result);
  return emit(Op(CustomGradient{traced}, op), result.type(), node);
}

SKIPGRAD_FUNC Value custom_op(const std::string& name, List<Value> inputs, int row_axes, const Shape& features,
                              const Closure<void(Index, const std::byte* const*, std::byte*)>& kernel,
                              UntypedRule rule) {
  Node node{.live = common_rows(name, inputs, row_axes), .row_axes = row_axes};
  for (Value& x : inputs) node.operands.push_back(x = zero_fill(x, node.live));
  const auto* kept_name = static_cast<const char*>(keep_copy(name.c_str(), name.size() + 1));
  const Value result = emit(Op(CustomKernel{kernel}, kept_name),
                            {inputs[0].shape().before(row_axes) + features, inputs[0].dtype()}, node);
  return with_rule(kept_name, inputs, result, row_axes, rule);
}

SKIPGRAD_FUNC Value custom_gradient(Value result, const List<Value>& inputs, int row_axes, UntypedRule rule) {
  List<Value> all = inputs;
  all.push_back(result);
  common_rows(CustomGradient::kName, all, row_axes);
  return with_rule(CustomGradient::kName, inputs, result, row_axes, rule);
}

}  // namespace skipgrad::detail
