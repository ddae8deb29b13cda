#pragma once

// Gates. Both sides of a branch are in the one graph, and the side that is off has no rows to run on.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/padding/joins.hpp"

namespace skipgrad::detail {

/// What a branch hands out on the side is dead when the branch is off. A scalar is 0, as a reduction over nothing is.
inline Value leave_branch(Value x) {
  const auto is_in_closed_loop = [](Value atom) { return !graph().encloses(atom.frame(), scope().frame); };
  Mask taken = ignoring(x.node().in_use, is_in_closed_loop);
  // A later gate that keeps nothing live still hands on what it returns, so there the scalar must be 0 too.
  const bool is_side_scalar = x.rank() == 0 && tracer().notes_on(x).has_left_branch && scope().in_use != kNone;
  const auto [rule_branch, rule_in_use] = tracer().around_rule;
  if (implies(is_side_scalar ? scope().branch & rule_branch : scope().in_use & rule_in_use, taken)) {
    // A gradient rule has not left its own branches. But what it reads there is not needed when their flags are off.
    if (implies(scope().in_use, rule_branch)) return x;
    taken = rule_branch;
  }
  return x.rank() == 0 ? where(taken, x, scalar(x.dtype(), 0), x.shape()) : restrict(x, taken);
}

/// Returns what `branch` does, which it traces under the flag `taken`. A gate gives the values that it keeps.
inline List<Value> trace_branch(Mask taken, Callback<List<Value>()> branch, const List<Value>* kept = nullptr) {
  Mask keeps_live = kept ? kNone : kAll;
  for (const Value x : kept ? *kept : List<Value>()) keeps_live = keeps_live | live_rows(x, 0);
  const Mask outside = scope().in_use;
  const Id first = graph().size();
  const Override<Mask> flags(scope().branch, scope().branch & taken);
  const Override<Mask> use(scope().in_use, scope().in_use & taken & keeps_live);
  List<Value> results = branch();
  for (Id id = first; id < graph().size(); ++id)
    tracer().notes_on({id}).has_left_branch |= Value{id}.node().in_use != outside;
  return results;
}

inline List<Value> join_branches(const char* op, Value flags, List<Value> yes, const List<Value>& no) {
  if (yes.size() != no.size()) fail(op, {"one side gives ", yes.size(), " values and the other ", no.size(), "."});
  for (std::size_t i = 0; i < yes.size(); ++i) {
    const Shape& shape = yes[i].shape();
    if (shape != no[i].shape())
      fail(op, {"one side gives ", shape, " and the other ", no[i].shape(), ". They must agree."});
    const auto if_made = [](Value x) { return data_of(x).node().in_use == scope().in_use ? Value{} : x; };
    Remark remark{.says = Remark::handed_out, .first = if_made(yes[i]), .second = if_made(no[i]), .op = op};
    if (!remark.first) std::swap(remark.first, remark.second);
    const Value chosen = choose_by(op, flags, yes[i], no[i], shape, Strict::no);
    yes[i] = remark.first ? alias(chosen, remark) : chosen;
  }
  return yes;
}

SKIPGRAD_API List<Value> cond(Value flag, Callback<List<Value>()> then, Callback<List<Value>()> otherwise) {
  if (flag.shape().size() != 1)
    fail("cond", {"the flag is ", flag.shape(), ", not a scalar. Use gated for a flag for each row."});
  const List<Value> yes = trace_branch(as_mask(flag), then);
  return join_branches("cond", flag, yes, trace_branch(~raw_mask(flag) & flag.live(), otherwise));
}

SKIPGRAD_API List<Value> gated(Value keep, const List<Value>& x, Callback<List<Value>(const List<Value>&)> branch) {
  List<Value> kept = x;
  for (Value& leaf : kept) leaf = masked("gated", leaf, keep);
  const List<Value> yes = trace_branch(
      any_over(as_mask(keep), keep.shape(), {}), [&] { return branch(kept); }, &kept);
  return join_branches("gated", keep, yes, x);
}

struct GateGradient : ViewWithSetting {
  static constexpr const char* kName = "gate_gradient";

  static void gradient(Backward& back) { back.gradients[1] = restrict(back.cotangent, as_mask(back.input(0))); }
};

SKIPGRAD_API Value gate_gradient(Value x, Value keep) {
  mask_for(GateGradient::kName, keep, x.shape());
  return emit(GateGradient{}, x.type(), {.operands = {unread(keep), x}, .live = x.live()});
}

struct ScaleGradient : ViewWithSetting {
  static constexpr const char* kName = "scale_gradient";

  static void gradient(Backward& back) { back.gradients[1] = back.cotangent * back.input(0); }
};

SKIPGRAD_API Value scale_gradient(Value x, Value factor) {
  if (broadcast("scale_gradient", x.shape(), factor.shape()) != x.shape())
    fail("scale_gradient", {"a factor of ", factor.shape(), " does not fit ", x.shape(), "."});
  return emit(ScaleGradient{}, x.type(), {.operands = {unread(stop_gradient(factor)), x}, .live = x.live()});
}

}  // namespace skipgrad::detail
