#pragma once

// Gradients as values. They are taken while tracing, so their nodes are forward ones: demand reaches them and passes
// through them, and they are differentiated like any others. For that they are made of basic ops alone.

#include "skipgrad/detail/autodiff/row_flow.hpp"
#include "skipgrad/detail/autodiff/vjp.hpp"
#include "skipgrad/detail/ir/provenance.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"
#include "skipgrad/detail/primitives/entrywise/exponentials.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// A fused op's result must be made from its sibling, if that is a variable.
inline void link_siblings(const ValueTest& is_variable) {
  const Override<Scope> everywhere(scope(), scope().outside_branches());
  for (const Siblings& pair : std::exchange(tracer().siblings, {})) {
    if (!is_variable(pair.source)) {
      tracer().siblings.push_back(pair);
      continue;
    }
    const Override<const MixedPrecision*> precision(scope().precision, data_of(pair.result).node().precision);
    const Value remade = pair.remake();
    provenance(remade);  // while every value still follows its sources
    replace(pair.result, remade);
  }
}

/// The values in a loop's body or in a branch that `x` merely hands out. It flags the `exits` on their way.
inline List<Value> handed_out_as(Value x, ValueSet& exits) {
  List<Value> inner;
  for (List<Value> pending{x}; !pending.empty();) {
    const Value value = pending.back();
    const Remark& remark = value.node().remark;
    pending.pop_back();
    if (std::exchange(exits[value.id], 1) == 1) continue;
    if (remark.says == Remark::handed_out) {
      inner.push_back(data_of(remark.first));
      if (remark.second) inner.push_back(data_of(remark.second));
    } else if (value.node().is_view()) {
      pending.push_back(last_input(value));
    } else if (value.is<CloseCarry>()) {
      pending.push_back(value.input(1).input(2));
    } else if (value.is<Concat>()) {
      for (const Operand& part : value.node().operands) pending.push_back(part.value);
    } else if (value.node().op.traits().rearranges || (value.is<MoveSteps>() && !value.as<MoveSteps>().inward)) {
      pending.push_back(value.input(0));
    } else {
      exits[value.id] = 0;
      if (!graph().encloses(value.frame(), x.frame())) inner.push_back(value);
    }
  }
  return inner;
}

/// The results of a loop or a branch stand side by side, although its body makes one from another. That must not pass
/// for a gradient of 0.
inline void require_no_hidden_path(Value variable, const List<Value>& outputs) {
  ValueSet exits(graph().size(), 0);
  const List<Value> inner = handed_out_as(variable, exits);
  if (inner.empty()) return;
  const auto passes = [&](Value v) {
    const bool leaves_with_variable = exits[v.id] &&
                                      (!v.node().is_view() || v.node().remark.says == Remark::handed_out) &&
                                      v.frame() == variable.frame();
    return is_real(v.dtype()) && !v.node().is_constant() && !leaves_with_variable;
  };
  const ValueSet varies = descendants(
      [&](Value v) { return any_of(inner, [&](Value own) { return own.result(0) == v; }); }, Edges::data, passes);
  if (!any_of(outputs, [&](Value y) { return varies[y.id]; })) return;
  fail("grad", {"the variable of ", variable.shape(),
                " is one result of a loop, a step or a branch, and the function is made from another, so no path joins "
                "them. Make the function from "
                "the variable, as with last_live(outputs, 1), or take the gradient in the body."});
}

/// A step's carries and inputs count as given, which must not pass for a gradient of 0.
inline void require_reach_within_step(Value variable, const List<Value>& outputs) {
  const ValueSet varies = descendants([&](Value v) { return v == variable; }, Edges::data,
                                      [](Value v) { return is_real(v.dtype()) && !v.node().is_constant(); });
  if (!any_of(outputs, [&](Value y) { return varies[y.id]; })) return;
  fail("grad", {"it is taken in a scan's body, but a ", variable.shape(),
                " reaches that only as a carry or an input. Use the step's own Var."});
}

/// An empty cotangent stands for ones.
SKIPGRAD_API List<Value> pull_back(const List<Value>& outputs, const List<Value>& variables,
                                   const List<Value>& cotangents) {
  Graph& g = graph();
  ValueSet wanted(g.size(), 0);
  Id loop = kTopFrame;
  for (const List<Value>* values : {&outputs, &variables, &cotangents}) {
    for (const Value value : *values) {
      if (!is_real(value.dtype()))
        fail("grad", {"it needs float or double, but is given ", value.dtype(), value.shape(), "."});
      loop = g.deeper(loop, value.frame());
      if (values == &variables) wanted[value.id] = 1;
    }
  }
  const Override<Id> within(scope().frame, loop);
  const auto is_variable = [&](Value v) { return v.id < std::ssize(wanted) && wanted[v.id]; };
  link_siblings(is_variable);
  Seeds seeds;
  for (const Value y : outputs) {
    const Value seed = cotangents.empty() ? full(y.dtype(), y.shape(), 1) : cotangents[seeds.size()];
    seeds.push_back({y, seed.frame() == loop ? seed : in_frame(seed, loop)});
  }
  GradientWalk walk(seeds, is_variable, Derivatives::higher);
  const Cotangents found = walk.take();
  for (const Value effect : found.side_effects) {
    if (effect.node().is_sink()) g.effects.push_back(effect);
  }
  List<Value> gradients;
  for (const Value x : variables) {
    if (!found.reached[x.id] && x.frame() != loop) require_reach_within_step(x, outputs);
    if (!found.reached[x.id] && !x.node().is_leaf()) require_no_hidden_path(x, outputs);
    const Value total = x.node().is_leaf() ? total_cotangent(found, x) : walk.cotangent(x);
    const Value gradient = total ? zero_fill(total, x.live()) : restrict(full(x.dtype(), x.shape(), 0), x.live());
    gradients.push_back(alias(gradient, {.says = Remark::derivative, .first = x}));
  }
  return gradients;
}

SKIPGRAD_API void require_like(const char* op, const char* what, const List<Value>& given, const List<Value>& model) {
  if (given.size() != model.size()) fail(op, {"it needs ", model.size(), " ", what, "s, not ", given.size(), "."});
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].shape() != model[i].shape() || given[i].dtype() != model[i].dtype())
      fail(op, {"a ", what, " of ", given[i].dtype(), given[i].shape(), " does not fit ", model[i].dtype(),
                model[i].shape(), ". It never broadcasts."});
  }
}

/// Pulling back is linear in the cotangent, so its own gradient pushes forward, and never reads that cotangent.
SKIPGRAD_API List<Value> push_forward(const List<Value>& outputs, const List<Value>& variables,
                                      const List<Value>& tangents) {
  require_like("jvp", "tangent", tangents, variables);
  List<Value> stand_ins;
  for (const Value y : outputs) {
    const Value zeros = in_frame(restrict(full(y.dtype(), y.shape(), 0), y.live()), y.frame());
    stand_ins.push_back(alias(zeros, {.says = Remark::derivative, .first = y}));
  }
  return pull_back(pull_back(outputs, variables, stand_ins), stand_ins, tangents);
}

/// How many of the first `most` axes of `x` are rows: each entry along them reaches only the same one of `y`.
inline int independent_axes(Value y, Value x, int most) {
  const ValueSet varies = descendants([&](Value v) { return v == x; }, Edges::data,
                                      [](Value v) { return GradientWalk::passes_gradient(v); });
  const ValueSet between =
      ancestors([&](Value v) { return v == y; }, Edges::data, [&](Value v) { return varies[v.id]; });
  for (int axis = 0; axis < most && varies[y.id] && y != x; ++axis) {
    const RowFlow flow(x, axis, between);
    const bool arrives = x.shape()[axis] < 2 || flow.place(y) == RowFlow::Place{axis, 1};
    if (!arrives || !flow.mixers().empty()) return axis;
  }
  return most;
}

/// One gradient for each feature of `y`, which serves all the rows at once.
SKIPGRAD_API Value jacobian(Value y, Value x, std::optional<int> row_axes) {
  const int shared = common_axes(y.shape(), x.shape());
  const int most = row_axes.value_or(is_parameter(x) ? 0 : std::max(0, std::min(shared, x.rank() - 1)));
  if (most < 0 || most > shared)
    fail("jacobian", {y.shape(), " and ", x.shape(), " do not share their first ", most, " axes."});
  link_siblings([&](Value v) { return v == x; });
  const int axes = independent_axes(y, x, most);
  if (row_axes && axes < most) {
    fail("jacobian",
         {"axis ", axes, " of ", x.shape(), " holds no independent rows, as the function mixes its entries. Say ", axes,
          " row axes, or leave the number out."});
  }
  const Shape shape = y.shape() + x.shape().from(axes);
  const Index count = y.shape().from(axes).size();
  if (count == 0) return full(x.dtype(), shape, 0);
  const Value flat = reshape(y, y.shape().before(axes) + Shape{count});
  List<Value> parts;
  for (Index i = 0; i < count; ++i) parts.push_back(unsqueeze(pull_back({slice(flat, axes, i, 1)}, {x}, {})[0], axes));
  return restrict(reshape(concat(parts, axes), shape), y.live());
}

/// The slope of `y` along a fixed direction that has a share of every real entry of the variables.
SKIPGRAD_API Value slope_along_all(Value y, const List<Value>& variables) {
  List<Value> reals;
  for (const Value x : variables) {
    if (is_real(x.dtype())) reals.push_back(x);
  }
  Value total = scalar(y.dtype(), 0);
  for (const Value gradient : pull_back({y}, reals, {})) {
    const Value places = reshape(cast(numbered(gradient.shape().size()), gradient.dtype()), gradient.shape());
    total = total + cast(sum(gradient * cos(places * 2.3 + gradient.id)), y.dtype());
  }
  return total;
}

/// The values of Vars as they were made. Outside its branch a Var otherwise reads as a new view, which nothing depends
/// on.
SKIPGRAD_API List<Value> as_made(Callback<List<Value>()> leaves) {
  const Override<Mask> anywhere(scope().in_use, kNone);
  return leaves();
}

}  // namespace skipgrad::detail
