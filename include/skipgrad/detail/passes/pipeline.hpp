#pragma once

// Runs the passes in order.

#include "skipgrad/detail/passes/bypass_aliases.hpp"
#include "skipgrad/detail/passes/weigh_part.hpp"
#include "skipgrad/detail/passes/expand_definitions.hpp"
#include "skipgrad/detail/passes/demand.hpp"
#include "skipgrad/detail/passes/add_backward.hpp"
#include "skipgrad/detail/passes/fuse_epilogues.hpp"
#include "skipgrad/detail/passes/fuse_rows.hpp"
#include "skipgrad/detail/passes/find_cached.hpp"
#include "skipgrad/detail/passes/loss_masks.hpp"
#include "skipgrad/detail/cpu/lower.hpp"
#include "skipgrad/detail/passes/mask_stops.hpp"
#include "skipgrad/detail/passes/nan_probes.hpp"
#include "skipgrad/detail/passes/pack_weights.hpp"
#include "skipgrad/detail/passes/prepare_outputs.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"

#if defined(SKIPGRAD_VERIFY)
#include "skipgrad/detail/cpu/verify.hpp"
#endif

namespace skipgrad::detail {

/// Builds the backward pass, adding what it needs to `results`, and returns its roots.
SKIPGRAD_FUNC List<Value> add_backward(Plan& plan, const Weighing& part, const ValueTest& wanted,
                                       List<Value>& results) {
  Graph& g = plan.graph;
  if (g.results.empty()) fail("backward", {"the function returns nothing to differentiate."});
  const Value loss = g.results[0];
  const Value seed = part.cotangent;
  if (part.weight) results.push_back(part.weight);
  g.weighs_cotangents = plan.accumulates();
  if (loss.shape().size() != 1 || !is_real(loss.dtype())) {
    fail("backward", {"the first result must be one float or double, but it is ", loss.dtype(), loss.shape(),
                      ". Reduce it with mean or sum."});
  }
  g.phase = Phase::backward;
  const bool of_arguments = plan.gradients == Gradients::of_arguments;
  const auto is_wanted = [&](Value v) {
    return wanted(v) || (of_arguments && is_real(v.dtype()) && v.is<ArgumentLeaf>());
  };
  const Cotangents cotangents = vjp(loss, expand(seed ? seed : scalar(loss.dtype(), 1), loss.shape()), is_wanted);
  List<Value> roots = add_deposits(cotangents);
  roots.append(cotangents.side_effects);
  if (seed) roots.push_back(seed);  // a forward value that only the backward pass reads
  for (const Value leaf : of_arguments ? g.arguments : List<Value>())
    results.push_back(dense_cotangent(cotangents, leaf));
  for (const Value leaf : g.slots) {
    if (cotangents.reached[leaf.id]) plan.trained.push_back(slot_of(leaf));
  }
  return roots;
}

/// What a call hands out must not be what it writes over.
SKIPGRAD_FUNC Value apart_from_leaves(Value result) {
  Value data = data_of(result);
  while (data.is<ByRows>() || data.is<ZeroFill>()) data = data_of(last_input(data));
  return data.is<ArgumentLeaf>() || (slot_of(data) && slot_of(data)->is_state) ? in_frame(result, kTopFrame) : result;
}

/// Works on a copy of a trace. `wanted` picks the leaves that get gradients.
SKIPGRAD_FUNC std::shared_ptr<const Plan> build_plan(const Graph& trace, Gradients gradients, Weigh weigh,
                                                     const ValueTest& wanted, const PlanOptions& options) {
  const auto plan = share(new Plan(trace));
  plan->gradients = gradients;
  plan->options = options;
  const Override<Graph*> open(open_graph, &plan->graph);
  warn_of_loss_masks(plan->graph.results);
  const bool weighs = plan->accumulates() && !trace.results.empty();
  const Weighing part = weighs ? weigh(trace.results[0], gradients == Gradients::by_given_weight) : Weighing{};
  bypass_aliases();
  List<Value> results;
  for (const Value result : plan->graph.results) results.push_back(apart_from_leaves(zero_fill(result)));
  List<List<Value>> updates;
  List<Value> effects = plan->graph.effects;
  for (const StateUpdate& update : plan->graph.updates) {
    for (Value& part : updates.push_back(update_results(update))) effects.push_back(part = apart_from_leaves(part));
  }
  List<Value> roots = results;
  roots.append(effects);
  const auto after = [&]([[maybe_unused]] const char* pass) {
#if defined(SKIPGRAD_VERIFY)
    verify_graph(pass, roots);
#endif
  };
  after("tracing");
  if (!options.fused_kernels) expand_definitions(roots), after("definitions");
  if (options.share_lookups) share_lookups(roots), after("sharing lookups");
  if (gradients != Gradients::none) {
    roots = add_backward(*plan, part, wanted, results);
    roots.append(results);
    roots.append(effects);
    after("vjp");
  }
  settle_narrow_weights(gradients != Gradients::none);
  if (options.skip_zeros) skip_zero_carries(), after("skipping zeros");
  if (options.share_panels) share_panels(roots), after("sharing panels");
  if (options.demand && options.pack) plan->demand = DemandWalk(roots).take();
#if defined(SKIPGRAD_VERIFY)
  verify_demand(roots, plan->demand);
#endif
  if (trace.repeat_blocks) trace.repeat_blocks(roots, plan->demand), after("repeating blocks");
  // The search for NaN looks at each op's own result.
  if (options.fuse && !options.find_nan) fuse(roots, plan->demand), after("fusion");
  if (options.find_nan) add_nan_probes(roots, plan->demand), after("adding probes");

  find_mask_stops(*plan);
  // Demand made masks of its own, and they need places too.
  List<Value> placed = roots;
  for (const Mask mask : plan->demand) placed.push_back(value_of(mask));
  const List<Placement> placements = place(placed, plan->demand, options.pack);
  List<Scheduled> order = Scheduler(roots, placements, options.hoist).take();
  note_padded_work(*plan, order, placements);
  if (options.fuse_rows && !options.find_nan) {
    const RowFusion fusion(roots, placements, order, options.recompute);
    order = Scheduler(roots, placements, options.hoist).take();
  }
  const ValueSet kept =
      options.keep && gradients != Gradients::plain ? find_kept(order, placements) : ValueSet(placements.size(), 0);
  const Lowering lowering(*plan, order, placements, results, updates, kept);
#if defined(SKIPGRAD_VERIFY)
  for (const Scheduled& each : order) each.node ? verify_node("layouts", each.node) : void();
  const MemoryVerifier verifier(*plan);
#endif
  for (const Placement& placement : placements) plan->sources.push_back(placement.source);

  for (Id id = 0; id < trace.size() && gradients != Gradients::none; ++id)
    plan->may_fail_late = plan->may_fail_late || options.find_nan || Value{id}.is<CustomGradient>();
  plan->graph.merged = {};
  plan->graph.provenances = {};
  return plan;
}

}  // namespace skipgrad::detail
