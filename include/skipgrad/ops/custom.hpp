#pragma once

// Ops and gradients of the user's own.

#include <functional>
#include <span>

#include "skipgrad/ops/row_kernel.hpp"
#include "skipgrad/ops/traced_rule.hpp"

namespace skipgrad {

/// Gives the gradient of each input, from the inputs, the result and its cotangent, written with ops.
template <class T>
using GradientRule = std::function<std::vector<Var<T>>(const std::vector<Var<T>>& inputs, const Var<T>& result,
                                                       const Var<T>& cotangent)>;

/// Some live rows, side by side. Each is the features of an input, or of the result.
template <class T>
struct Rows {
  Index count;
  std::span<const T* const> inputs;
  T* result;
};

template <class T>
struct CustomOp {
  std::string name = "custom";
  int row_axes = 0;  // leading axes that the inputs and the result share, and along which rows are independent
  Shape features{};  // the result's other axes
  std::function<void(const Rows<T>&)> kernel{};  // may run on several threads at once, each with its own rows
  GradientRule<T> gradient{};                    // may be left out
};

namespace detail {

/// `result`, but with `gradient` in place of its own. The inputs are needed wherever they line up with a needed entry.
[[gnu::cold]] inline Value with_gradient(const char* name, List<Value> inputs, Value result,
                                         const Closure<void(Backward&)>& gradient, std::optional<int> row_axes = {},
                                         Id frame = kNoId) {
  if (inputs.size() >= kMaxOperands) fail(name, {"it takes at most ", kMaxOperands - 1, " inputs."});
  const Form form{.name = name, .role = Role::view, .row_axes = row_axes.value_or(0), .aligned = !row_axes};
  inputs.push_back(stop_gradient(result));
  return emit(real_op(
                  form, result.dtype(), [](auto, const Call&) {}, gradient),
              inputs, result.shape(), result.dtype(), result.live(), frame);
}

[[gnu::cold]] inline Mask common_rows(const std::string& op, const List<Value>& inputs, int axes) {
  if (inputs.empty() || inputs.size() >= kMaxOperands) fail(op, {"it takes from 1 to ", kMaxOperands - 1, " inputs."});
  Mask live = kAll;
  for (const Value x : inputs) {
    if (axes < 0 || x.rank() < axes || x.shape().before(axes) != inputs[0].shape().before(axes)) {
      fail(op, {inputs[0].shape(), " and ", x.shape(), " do not share their first ", axes, " axes."});
    }
    live = live & live_rows(x, axes);
  }
  return live;
}

/// `result` with a user's rule. It belongs to the open loop, as the rule applies to each step's own cotangent.
template <class T>
Value with_rule(const char* op, const List<Value>& inputs, Value result, int row_axes, const GradientRule<T>& rule) {
  const TracedRule traced(result, row_axes, [&](Value cotangent) {
    if (!rule) fail(op, {"has no gradient. Give it one, or wrap its result in stop_gradient."});
    const std::vector<Var<T>> gradients = rule({inputs.begin(), inputs.end()}, Var<T>(result), Var<T>(cotangent));
    if (gradients.size() != inputs.size())
      fail(op, {"its gradient rule returned ", gradients.size(), " values for ", inputs.size(), " inputs."});
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (gradients[i].shape() != inputs[i].shape())
        fail(op, {"the gradient of input ", i, " is ", gradients[i].shape(), ", not ", inputs[i].shape(), "."});
    }
    return List<Value>(gradients.begin(), gradients.end());
  });
  return with_gradient(
      op, inputs, result, [traced](Backward& back) { traced.apply(back); }, row_axes, graph().frame);
}

/// Keeps a name alive for as long as the graph.
inline const char* intern(const std::string& name) {
  const auto* kept = new std::string(name);
  graph().names.push_back(own(kept));
  return kept->c_str();
}

}  // namespace detail

/// Runs a kernel of your own on the live rows. A row is live if it is in every input; dead entries within it read as 0.
template <detail::Real T>
Var<T> apply(const CustomOp<T>& op, const std::type_identity_t<std::vector<Var<T>>>& inputs) {
  if (!op.kernel) detail::fail(op.name, {"it has no kernel."});
  detail::List<detail::Value> values(inputs.begin(), inputs.end());
  const detail::Mask live = detail::common_rows(op.name, values, op.row_axes);
  for (detail::Value& x : values) x = detail::zero_fill(x, live);
  const auto kernel = [run = op.kernel, count = inputs.size()](auto, const detail::Call& call) {
    std::array<const T*, detail::kMaxOperands> pointers{};
    for (std::size_t i = 0; i < count; ++i) pointers[i] = call.in<T>(static_cast<int>(i));
    run({call.rows, std::span(pointers).first(count), call.out<T>()});
  };
  const detail::Form form{.name = detail::intern(op.name), .row_axes = op.row_axes, .effort = 20 * op.features.size()};
  const detail::Value result =
      detail::emit(detail::real_op(form, detail::dtype_of<T>, kernel), values,
                   inputs[0].shape().before(op.row_axes) + op.features, detail::dtype_of<T>, live);
  return Var<T>(detail::with_rule(form.name, values, result, op.row_axes, op.gradient));
}

/// `result` as it is, but its gradient goes to `inputs` by `rule` and nowhere else. They share `row_axes` axes of
/// independent rows with it; 0 is always right, but stops masks.
template <detail::Real T>
Var<T> custom_gradient(const Var<T>& result, const std::type_identity_t<std::vector<Var<T>>>& inputs, int row_axes,
                       const std::type_identity_t<GradientRule<T>>& rule) {
  detail::List<detail::Value> values(inputs.begin(), inputs.end());
  values.push_back(result);
  detail::common_rows("custom_gradient", values, row_axes);
  values.pop_back();
  return Var<T>(detail::with_rule("custom_gradient", values, result, row_axes, rule));
}

}  // namespace skipgrad
