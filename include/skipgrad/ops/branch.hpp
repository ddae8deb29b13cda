#pragma once

// Gates. Both sides of a branch are in the one graph, and the side that is off has no rows to run on.

#include "skipgrad/graph/tree.hpp"
#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {
namespace detail {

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

/// A scalar that a branch hands out on the side is 0 when the branch is off, as a reduction over nothing is.
[[gnu::cold]] inline Value leave_branch(Value x) {
  const Mask taken = x.node().in_use;
  return implies(graph().in_use, taken) ? x : where(taken, x, scalar(x.dtype(), 0), x.shape());
}

/// A branch's tree, and the leaves of that as they are inside the branch.
template <class Tree>
struct Side {
  Tree tree;
  List<Value> leaves;
};

template <class F>
auto trace_branch(Mask taken, F&& branch, Mask keeps_live = kAll) {
  graph().leave_branch = leave_branch;
  const Override<Mask> scope(graph().branch, graph().branch & taken);
  const Override<Mask> use(graph().in_use, graph().in_use & taken & keeps_live);
  Side<std::remove_cvref_t<decltype(branch())>> side{branch(), {}};
  side.leaves = leaves_of(side.tree);
  return side;
}

[[gnu::cold]] inline Mask any_live(const List<Value>& values) {
  Mask any = kNone;
  for (const Value x : values) any = any | live_rows(x, 0);
  return any;
}

[[gnu::cold]] inline List<Value> join_branches(const char* op, Value flags, List<Value> yes, const List<Value>& no) {
  if (yes.size() != no.size()) fail(op, {"one side gives ", yes.size(), " values and the other ", no.size(), "."});
  for (std::size_t i = 0; i < yes.size(); ++i) {
    const Shape& shape = yes[i].shape();
    if (shape != no[i].shape())
      fail(op, {"one side gives ", shape, " and the other ", no[i].shape(), ". They must agree."});
    yes[i] = where(raw_mask(flags), yes[i], no[i], shape, flags.live());
  }
  return yes;
}

template <class Yes, class No>
auto join_trees(const char* op, Value flags, const Side<Yes>& yes, const Side<No>& no) {
  static_assert(std::same_as<Traced<Yes>, Traced<No>>, "skipgrad: both sides of a branch must give the same type");
  return with_leaves(yes.tree, join_branches(op, flags, yes.leaves, no.leaves));
}

}  // namespace detail

/// Runs one of two branches, chosen at run time. They take no arguments, and return the same tree of Vars.
template <class Then, class Otherwise>
auto cond(const Var<bool>& flag, Then&& then, Otherwise&& otherwise) {
  if (flag.shape().size() != 1)
    detail::fail("cond", {"the flag is ", flag.shape(), ", not a scalar. Use gated for a flag for each row."});
  const auto yes = detail::trace_branch(detail::as_mask(flag), then);
  const auto no = detail::trace_branch(~detail::raw_mask(flag) & detail::Value(flag).live(), otherwise);
  return detail::join_trees("cond", flag, yes, no);
}

/// `branch(x)` for the rows that are kept, and `x` for the others. `keep` is a scalar or a mask; `x` may be a tree.
template <class Tree, class Branch>
auto gated(const Var<bool>& keep, const Tree& x, Branch&& branch) {
  detail::List<detail::Value> kept = detail::leaves_of(x);
  for (detail::Value& leaf : kept) leaf = detail::restrict(leaf, detail::mask_for("gated", keep, leaf.shape()));

  const auto yes = detail::trace_branch(
      detail::any_over(detail::as_mask(keep), keep.shape(), {}), [&] { return branch(detail::with_leaves(x, kept)); },
      detail::any_live(kept));
  return detail::join_trees("gated", keep, yes, detail::Side<Tree>{x, detail::leaves_of(x)});
}

/// Leaves `x` whole. Its gradient passes only where `keep`, a scalar or a mask, is true; the other rows cost nothing.
template <detail::Real T>
Var<T> gate_gradient(const Var<T>& x, const Var<bool>& keep) {
  const detail::Mask open = detail::mask_for("gate_gradient", keep, x.shape());
  return Var<T>(
      detail::view_with_setting("gate_gradient", x, keep, [=](detail::Value g) { return detail::restrict(g, open); }));
}

/// Leaves `x` as it is, and multiplies its gradient. A negative factor reverses it.
template <detail::Real T>
Var<T> scale_gradient(const Var<T>& x, const detail::Scalar<T>& factor) {
  const detail::Value scale = detail::stop_gradient(factor.value());
  if (detail::broadcast("scale_gradient", x.shape(), scale.shape()) != x.shape()) {
    detail::fail("scale_gradient", {"a factor of ", scale.shape(), " does not fit ", x.shape(), "."});
  }
  return Var<T>(detail::view_with_setting("scale_gradient", x, scale, [=](detail::Value g) { return g * scale; }));
}

}  // namespace skipgrad
