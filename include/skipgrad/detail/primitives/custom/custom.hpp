#pragma once

// Ops and gradients of the user's own.

#include "skipgrad/detail/primitives/custom/traced_rule.hpp"

namespace skipgrad::detail {

/// Takes the number of rows, the inputs and the result.
using UntypedKernel = Closure<void(Index, const std::byte* const*, std::byte*)>;

struct UserCode {
  static constexpr const char* kName = "custom";
  Id kernel;  // in Graph::code
  SKIPGRAD_ATTRIBUTES(kernel)

  static bool varies() { return true; }
};

/// Inputs: the rule's, and then the result that it is for.
struct CustomGradient {
  static constexpr const char* kName = "custom_gradient";
  static constexpr Traits kTraits{.role = Role::view};
  TracedRule rule;
  SKIPGRAD_ATTRIBUTES(rule)
  void gradient(Backward& back) const { rule.apply(back); }
};

inline Mask common_rows(const std::string& op, const List<Value>& inputs, int axes) {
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
inline Value with_rule(const char* op, const List<Value>& inputs, Value result, int row_axes, UntypedRule rule) {
  result = emit(StopGradient{}, result.type(), {.operands = {result}, .live = result.live(), .frame = scope().frame});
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
  Node node{.live = result.live(), .row_axes = row_axes, .frame = scope().frame};
  for (const Value input : inputs) node.operands.push_back(input);
  node.operands.push_back(result);
  return emit(Op(CustomGradient{traced}, op), result.type(), node);
}

SKIPGRAD_API Value custom_op(const std::string& name, List<Value> inputs, int row_axes, const Shape& features,
                             const UntypedKernel& kernel, UntypedRule rule) {
  Node node{.live = common_rows(name, inputs, row_axes), .row_axes = row_axes};
  for (Value& x : inputs) node.operands.push_back(x = zero_fill(x, node.live));
  const char* const label = copy_to_graph(name);
  const Value result = emit(Op(UserCode{add_code(own(new UntypedKernel(kernel)))}, label),
                            {inputs[0].shape().before(row_axes) + features, inputs[0].dtype()}, node);
  return with_rule(label, inputs, result, row_axes, rule);
}

SKIPGRAD_API Value custom_gradient(Value result, const List<Value>& inputs, int row_axes, UntypedRule rule) {
  List<Value> all = inputs;
  all.push_back(result);
  common_rows(CustomGradient::kName, all, row_axes);
  return with_rule(CustomGradient::kName, inputs, result, row_axes, rule);
}

}  // namespace skipgrad::detail
