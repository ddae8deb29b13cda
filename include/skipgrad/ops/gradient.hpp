#pragma once

// Gradients as values: they add nothing to any Parameter::grad(), and can be differentiated again. Inside a scan's
// body they are those of one step, whose carries and inputs count as given.

#include <optional>

#include "skipgrad/graph/tree.hpp"

namespace skipgrad {
namespace detail {

List<Value> pull_back(const List<Value>& outputs, const List<Value>& variables, const List<Value>& cotangents);
List<Value> push_forward(const List<Value>& outputs, const List<Value>& variables, const List<Value>& tangents);
void require_like(const char* op, const char* what, const List<Value>& given, const List<Value>& model);
Value jacobian(Value y, Value x, std::optional<int> row_axes);
Value slope_along_all(Value y, const List<Value>& variables);
List<Value> as_made(Callback<List<Value>()> leaves);

template <class Tree>
List<Value> variables_of(const Tree& tree) {
  return as_made([&] { return leaves_of(tree); });
}

}  // namespace detail

/// The gradient of the sum of the live entries of `y` with respect to `x`: an earlier Var, a parameter, or a tree of
/// them. It has the shape and the mask of `x`, and is 0 where `y` does not reach.
template <class Y, class X>
auto grad(const Y& y, const X& x, Place place = caller()) {
  const detail::At at(place);
  return detail::with_leaves(x, detail::pull_back(detail::leaves_of(y), detail::variables_of(x), {}));
}

/// A cotangent, which is shaped like `y`, times the Jacobian. Its dead entries add nothing. The result is like `x`.
template <class Y, class X, class Cotangent>
auto vjp(const Y& y, const X& x, const Cotangent& cotangent, Place place = caller()) {
  const detail::At at(place);
  const auto outputs = detail::leaves_of(y);
  const auto cotangents = detail::leaves_of(cotangent);
  detail::require_like("vjp", "cotangent", cotangents, outputs);
  return detail::with_leaves(x, detail::pull_back(outputs, detail::variables_of(x), cotangents));
}

/// The Jacobian times a tangent, which is shaped like `x`. Its dead entries add nothing. The result is like `y`.
template <class Y, class X, class Tangent>
auto jvp(const Y& y, const X& x, const Tangent& tangent, Place place = caller()) {
  const detail::At at(place);
  return detail::with_leaves(
      y, detail::push_forward(detail::leaves_of(y), detail::variables_of(x), detail::leaves_of(tangent)));
}

/// The Hessian of the sum of the live entries of `y`, times a vector that is shaped like `x`. The result is like `x`.
template <class Y, class X, class Vector>
auto hvp(const Y& y, const X& x, const Vector& vector, Place place = caller()) {
  const detail::At at(place);
  return skipgrad::jvp(skipgrad::grad(y, x), x, vector);
}

/// For each row: from y of [rows..., outputs...] and x of [rows..., inputs...] to [rows..., outputs..., inputs...],
/// live where both are. The rows are the leading axes of `x`, short of its last, along which the function mixes
/// nothing; a parameter has none. `row_axes` may ask for fewer, or for the last too. The plan holds one gradient for
/// each output.
template <detail::Real T>
Var<T> jacobian(const Var<T>& y, const Var<T>& x, std::optional<int> row_axes = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::jacobian(y, detail::variables_of(x)[0], row_axes));
}

/// For each row of x, [rows..., inputs...], the second derivatives of the sum of `y`: [rows..., inputs..., inputs...].
/// The rows are those of `jacobian`.
template <detail::Real T>
Var<T> hessian(const Var<T>& y, const Var<T>& x, std::optional<int> row_axes = {}, Place place = caller()) {
  const detail::At at(place);
  return skipgrad::jacobian(skipgrad::grad(y, x), x, row_axes);
}

}  // namespace skipgrad
