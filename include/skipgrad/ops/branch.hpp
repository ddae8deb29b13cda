#pragma once

// Gates. Both sides of a branch are in the one graph, and the side that is off has no rows to run on.

#include <optional>

#include "skipgrad/graph/tree.hpp"
#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {

namespace detail {

Value gate_gradient(Value x, Value keep);
Value scale_gradient(Value x, Value factor);
List<Value> cond(Value flag, Callback<List<Value>()> then, Callback<List<Value>()> otherwise);
List<Value> gated(Value keep, const List<Value>& x, Callback<List<Value>(const List<Value>&)> branch);

/// A plain number or a Var, for a probability or a weight that may change between calls.
template <class T>
class NumberOrVar {
 public:
  NumberOrVar(double number) : number_(number) {}
  NumberOrVar(const Var<T>& var) : var_(var) {}

  Value value() const { return var_ ? Value(*var_) : scalar(dtype_of<T>, number_); }
  std::optional<double> known() const { return var_ ? std::nullopt : std::optional(number_); }

 private:
  double number_ = 0;
  std::optional<Var<T>> var_;
};

template <class T>
using Scalar = std::type_identity_t<NumberOrVar<T>>;

template <class Yes, class No>
constexpr void require_same_trees() {
  static_assert(std::same_as<Traced<std::remove_cvref_t<Yes>>, Traced<std::remove_cvref_t<No>>>,
                "skipgrad: both sides of a branch must give the same type");
}

}  // namespace detail

/// Runs one of two branches, chosen at run time. They take no arguments, and return the same tree of Vars.
template <class Then, class Otherwise>
auto cond(const Var<bool>& flag, Then&& then, Otherwise&& otherwise, Place place = caller()) {
  const detail::At at(place);
  detail::require_same_trees<decltype(then()), decltype(otherwise())>();
  std::optional<std::remove_cvref_t<decltype(then())>> tree;
  const auto leaves = detail::cond(
      flag, [&] { return detail::leaves_of(tree.emplace(then())); }, [&] { return detail::leaves_of(otherwise()); });
  return detail::with_leaves(*tree, leaves);
}

/// `branch(x)` for the rows that are kept, and `x` for the others. `keep` is a scalar or a mask; `x` may be a tree.
template <class Tree, class Branch>
auto gated(const Var<bool>& keep, const Tree& x, Branch&& branch, Place place = caller()) {
  const detail::At at(place);
  using Returned = std::remove_cvref_t<decltype(branch(detail::with_leaves(x, {})))>;
  detail::require_same_trees<Returned, Tree>();
  std::optional<Returned> tree;
  const auto leaves = detail::gated(keep, detail::leaves_of(x), [&](const detail::List<detail::Value>& kept) {
    return detail::leaves_of(tree.emplace(branch(detail::with_leaves(x, kept))));
  });
  return detail::with_leaves(*tree, leaves);
}

/// Returns `x` unchanged, but backpropagates only where `keep`, a scalar or a mask, is true. The backward pass skips
/// the other rows.
template <detail::Real T>
Var<T> gate_gradient(const Var<T>& x, const Var<bool>& keep, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::gate_gradient(x, keep));
}

/// Leaves `x` as it is, and multiplies its gradient. A negative factor reverses it.
template <detail::Real T>
Var<T> scale_gradient(const Var<T>& x, const detail::Scalar<T>& factor, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::scale_gradient(x, factor.value()));
}

}  // namespace skipgrad
