#pragma once

#include "skipgrad/compile/batch_weight.hpp"
#include "skipgrad/compile/debug.hpp"
#include "skipgrad/compile/demand.hpp"
#include "skipgrad/compile/differentiate.hpp"
#include "skipgrad/compile/fuse.hpp"
#include "skipgrad/compile/lower.hpp"
#include "skipgrad/compile/mask_stops.hpp"
#include "skipgrad/compile/options.hpp"

namespace skipgrad::detail {

/// Builds the backward pass, adding what it needs to `results`, and returns its roots.
[[gnu::cold]] inline List<Value> add_backward(Plan& plan, const NodeTest& wanted, List<Value>& results) {
  const Graph& g = plan.graph;
  if (g.results.empty()) fail("backward", {"the function returns nothing to differentiate."});
  const Value loss = g.results[0];
  Value seed;
  if (plan.accumulates()) {
    const Value weight = results.push_back(batch_weight(loss, plan.gradients == Gradients::by_given_weight));
    seed = cast(weight, loss.dtype());
    if (plan.gradients == Gradients::by_given_weight)
      seed = restrict(seed, as_mask(compare<std::less<>>(scalar(DType::f64, 0), weight)));
  }
  const bool of_arguments = plan.gradients == Gradients::of_arguments;
  const auto is_wanted = [&](Value v) {
    return wanted(v) || (of_arguments && is_real(v.dtype()) && op_as<Leaf>(v) && op_as<Leaf>(v)->argument >= 0);
  };
  const GradientWalk walk(loss, is_wanted, seed);
  for (const Value leaf : of_arguments ? g.arguments : List<Value>()) {
    results.push_back(walk.gradient_of(leaf) ? zero_fill(walk.gradient_of(leaf)) : full(leaf.dtype(), leaf.shape(), 0));
  }
  for (const Value leaf : g.slots) {
    if (walk.reaches(leaf)) plan.trained.push_back(slot_of(leaf));
  }
  List<Value> roots = walk.sinks();
  if (seed) roots.push_back(seed);  // a forward value that only the backward pass reads
  return roots;
}

/// Runs the passes on a copy of a trace. `wanted` picks the leaves that get gradients.
[[gnu::cold]] inline std::shared_ptr<const Plan> build_plan(const Graph& trace, Gradients gradients,
                                                            const NodeTest& wanted, const CompileOptions& options) {
  const auto plan = share(new Plan(trace));
  Graph& g = plan->graph;
  const Override<Graph*> open(open_graph, &g);
  const Passes& passes = options.passes;

  List<Value> results = g.results;
  for (Value& result : results) result = zero_fill(result);
  for (const StateUpdate& update : g.updates) results.push_back(update.value);
  for (Value& result : results) {  // the caller may want another result written over that argument
    const auto* leaf = op_as<Leaf>(data_of(result));
    if (leaf && leaf->argument >= 0) result = in_frame(result, kTopFrame);
  }
  plan->gradients = gradients;
  List<Value> roots = gradients == Gradients::none ? List<Value>() : add_backward(*plan, wanted, results);
  roots.append(results);
  roots.append(g.effects);
  plan->forward_end = g.backward_begin > 0 ? g.backward_begin : g.size();
  plan->debug = options.debug;
  const List<Mask>& demand = plan->demand = passes.demand && passes.pack ? DemandWalk(roots).take() : List<Mask>();
  if (passes.fuse) fuse(roots, options.debug.find_nan);
  if (options.debug.find_nan) add_nan_probes(roots, demand);
  // Demand made masks of its own, and they need places too.
  List<Value> placed = roots;
  for (const Mask mask : demand) placed.push_back(node_of(mask));
  const List<Placement> placements = place(placed, demand, passes.pack);
  const List<Scheduled> order = Scheduler(roots, placements, passes.hoist).take();
  const Lowering lowering(*plan, order, placements, results, options.threads, passes.reuse_memory);
  for (const Placement& placement : placements) plan->sources.push_back(placement.source);
  find_mask_stops(*plan);
  g.merged = {};
  return plan;
}

}  // namespace skipgrad::detail
