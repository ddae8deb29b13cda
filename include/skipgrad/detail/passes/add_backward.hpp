#pragma once

// Adds the backward pass of the first result, and the sinks that add each parameter's cotangent to its gradient.
//
// Before:
//   %2 = parameter{of=@0"w"} : float[]
//   %3 = tanh(%2) : float[]
//   outputs {results=[%3]}
// After:
//   %2 = parameter{of=@0"w"} : float[]
//   %3 = tanh(%2) : float[]
//   %4 = constant{entries=float(1)} : float[] {is_backward=true}
//   %5 = tanh_gradient(%4, %3) : float[] {is_backward=true}
//   %6 = add_to_gradient{to=@0"w"}(%5) : float[] {is_backward=true}
//   outputs {results=[%3] effects=[%6]}

#include "skipgrad/detail/autodiff/vjp.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/effects/accumulate.hpp"
#include "skipgrad/detail/primitives/effects/watch.hpp"

namespace skipgrad::detail {

inline Value add_to_gradient(Value leaf, Value term) {
  const Override<Id> priority(scope().priority, term.node().priority);
  const At at(term.node().site);
  const Mask present = live_rows(term, 0);
  return emit(AccumulateGradient{leaf.as<SlotLeaf>().of}, leaf.type(),
              {.operands = {zero_fill(term, present)}, .live = present, .exact_rows = present});
}

/// Each use of a parameter adds to its gradient as soon as it can, so that its term need not be stored, and may be
/// summed right into the gradient. Only terms that cover a part of a parameter, as those of slices do, are joined
/// first.
inline List<Value> accumulate_gradients(const Cotangents& cotangents) {
  Graph& g = graph();
  List<Value> sinks;
  List<Value> joined(g.size());
  for (const auto [leaf, term] : cotangents.terms) {
    if (!leaf.is<SlotLeaf>()) continue;
    const Override<Id> priority(scope().priority, term.node().priority);
    const At at(term.node().site);
    if (term.is<LookUpGradient>()) {  // an optimizer may go by the rows that it touched, so this is no option
      const Value rows = term.input(0);
      sinks.push_back(emit(AddToRows{leaf.as<SlotLeaf>().of}, rows.type(),
                           {.operands = term.node().operands,
                            .live = rows.live(),
                            .row_axes = term.node().row_axes,
                            .exact_rows = rows.live()}));
    } else if (shape_of(term.live()).rank() == 0) {
      sinks.push_back(add_to_gradient(leaf, term));
    } else {
      joined[leaf.id] = add_cotangents(joined[leaf.id], term);
    }
  }
  for (const Value leaf : g.slot_leaves) {
    if (joined[leaf.id]) sinks.push_back(add_to_gradient(leaf, joined[leaf.id]));
  }
  return sinks;
}

/// The sum of a leaf's terms, with 0 where there is none.
inline Value dense_cotangent(const Cotangents& cotangents, Value leaf) {
  const Value total = total_cotangent(cotangents, leaf);
  return total ? zero_fill(total) : full(leaf.dtype(), leaf.shape(), 0);
}

/// A cotangent that is the same at every step may lie outside its value's loop.
inline Value watched_gradient(Value watch, Value cotangent) { return as_watched(in_frame(cotangent, watch.frame())); }

inline void add_backward(Compilation& compilation) {
  Graph& g = compilation.graph;
  if (g.results.empty()) fail("backward", {"the function returns nothing to differentiate."});
  const Value loss = g.results[0];
  if (loss.shape().size() != 1 || !is_real(loss.dtype())) {
    const At at(loss.node().site);
    fail("backward", {"the first result must be one float or double, but it is ", loss.dtype(), loss.shape(),
                      ". Reduce it with mean or sum."});
  }
  // This holds for the later passes too, so that the masks that they add take no place in the forward pass.
  scope().phase = Phase::backward;

  const Goal& goal = compilation.goal;
  const bool of_arguments = goal.gradients == Gradients::of_arguments;
  const auto is_wanted = [&](Value v) {
    if (v.is<Watch>()) return is_real(v.dtype());
    return v.is<SlotLeaf>() ? goal.is_trained(v) : of_arguments && v.is<ArgumentLeaf>() && is_real(v.dtype());
  };
  const Value given = compilation.loss_cotangent;
  const Value seed = expand(given ? given : scalar(loss.dtype(), 1), loss.shape());
  GradientWalk walk({{loss, seed}}, is_wanted, given ? Derivatives::weighted : Derivatives::first);
  for (WatchedValue& each : g.watched) {
    if (const Value cotangent = walk.cotangent(each.watch)) each.gradient = watched_gradient(each.watch, cotangent);
  }
  const Cotangents cotangents = walk.take();

  g.effects.append(accumulate_gradients(cotangents));
  g.effects.append(cotangents.side_effects);
  if (given) g.effects.push_back(given);  // a forward value that only the backward pass reads
  if (compilation.part_weight) g.results.push_back(compilation.part_weight);
  for (const Value leaf : of_arguments ? g.arguments : List<Value>())
    g.results.push_back(dense_cotangent(cotangents, leaf));
  for (const Value leaf : g.slot_leaves) {
    if (cotangents.reached[leaf.id]) compilation.trained.push_back(slot_of(leaf));
  }
}

}  // namespace skipgrad::detail
