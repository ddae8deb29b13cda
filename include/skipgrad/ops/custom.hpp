#pragma once

// Ops and gradients of the user's own.

#include <functional>
#include <span>

#include "skipgrad/ops/where.hpp"

namespace skipgrad {

/// Gives the gradient of each input, from the inputs, the result and its cotangent, written with ops.
template <class T>
using GradientRule = std::function<std::vector<Var<T>>(const std::vector<Var<T>>& inputs, const Var<T>& result,
                                                       const Var<T>& cotangent)>;

/// What a CustomOp's kernel is given: some of the live rows, packed one after another. A row holds the entries along
/// all the axes after `row_axes`, so the rows of different inputs, and of the result, may differ in size.
template <class T>
struct Rows {
  Index count;                       ///< the number of rows, not of entries
  std::span<const T* const> inputs;  ///< for each input, `count` rows of that input's size
  T* result;                         ///< `count` rows of `features.size()` entries each, all to be written
};

/// An op with a kernel of your own, for `apply`. The kernel computes each row of the result from the same row of every
/// input. Within a row it may mix entries freely, as a softmax or a dot product does.
template <class T>
struct CustomOp {
  std::string name = "custom";  ///< for errors and plans
  int row_axes = 0;             ///< how many leading axes index the rows. With 0, each whole input is one row.
  Shape features{};             ///< the shape of one row of the result
  std::function<void(const Rows<T>&)> kernel{};  ///< may run on several threads at once, each with its own rows
  GradientRule<T> gradient{};                    ///< without one, differentiating the op is an error
};
namespace detail {

using UntypedRule = Callback<List<Value>(const List<Value>&, Value, Value)>;
using UntypedKernel = Closure<void(Index, const std::byte* const*, std::byte*)>;

Value custom_op(const std::string& name, List<Value> inputs, int row_axes, const Shape& features,
                const UntypedKernel& kernel, UntypedRule rule);
Value custom_gradient(Value result, const List<Value>& inputs, int row_axes, UntypedRule rule);

template <class T>
struct TypedRule {
  const GradientRule<T>& rule;

  List<Value> operator()(const List<Value>& inputs, Value result, Value cotangent) const {
    const std::vector<Var<T>> gradients = rule({inputs.begin(), inputs.end()}, Var<T>(result), Var<T>(cotangent));
    return {gradients.begin(), gradients.end()};
  }

  UntypedRule or_none() const { return rule ? UntypedRule(*this) : nullptr; }
};

}  // namespace detail

/// Runs a kernel of your own on the live rows. A row is live if it is in every input; dead entries within it read as 0.
template <detail::Real T>
Var<T> apply(const CustomOp<T>& op, const std::type_identity_t<std::vector<Var<T>>>& inputs, Place place = caller()) {
  const detail::At at(place);
  if (!op.kernel) detail::fail(op.name, {"it has no kernel."});
  const auto kernel = [run = op.kernel, count = inputs.size()](Index rows, const std::byte* const* in, std::byte* out) {
    std::array<const T*, detail::kMostCustomInputs> pointers{};
    for (std::size_t i = 0; i < count; ++i) pointers[i] = reinterpret_cast<const T*>(in[i]);
    run({rows, std::span(pointers).first(count), reinterpret_cast<T*>(out)});
  };
  return Var<T>(detail::custom_op(op.name, {inputs.begin(), inputs.end()}, op.row_axes, op.features, kernel,
                                  detail::TypedRule<T>{op.gradient}.or_none()));
}

/// Returns `result`, but replaces its backward pass: `rule` gives the gradients of `inputs`, and nothing else gets one.
/// `row_axes` is the number of leading axes along which the rows of `inputs` and `result` are independent. 0 is always
/// correct, but the backward pass can then skip no dead rows here.
template <detail::Real T>
Var<T> custom_gradient(const Var<T>& result, const std::type_identity_t<std::vector<Var<T>>>& inputs, int row_axes,
                       const std::type_identity_t<GradientRule<T>>& rule, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(
      detail::custom_gradient(result, {inputs.begin(), inputs.end()}, row_axes, detail::TypedRule<T>{rule}.or_none()));
}

}  // namespace skipgrad
