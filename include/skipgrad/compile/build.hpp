#pragma once

#include "skipgrad/compile/demand.hpp"
#include "skipgrad/compile/differentiate.hpp"
#include "skipgrad/compile/fuse.hpp"
#include "skipgrad/compile/lower.hpp"
#include "skipgrad/compile/options.hpp"

namespace skipgrad::detail {

/// Runs the passes on a copy of a trace. With `wanted`, the plan also finds the gradients of the leaves that it picks.
[[gnu::cold]] inline std::shared_ptr<const Plan> build_plan(const Graph& trace, const NodeTest& wanted, const CompileOptions& options) {
  const auto plan = std::make_shared<Plan>();
  Graph& g = plan->graph = trace;
  const Override<Graph*> open(open_graph, &g);
  const Passes& passes = options.passes;

  std::vector<Value> results;
  for (const Value result : g.results) results.push_back(zero_fill(result));
  for (const StateUpdate& update : g.updates) results.push_back(update.value);
  std::vector<Value> roots = results;
  if (wanted) {
    if (g.results.empty()) fail("backward", {"the function returns nothing to differentiate."});
    const GradientWalk gradients(g.results[0], wanted);
    roots.insert(roots.end(), gradients.sinks().begin(), gradients.sinks().end());
  }
  const std::vector<Mask> demand = passes.demand && passes.pack ? DemandWalk(roots).take() : std::vector<Mask>();
  if (passes.fuse) fuse(roots);
  // Demand made masks of its own, and they need places too.
  std::vector<Value> placed = roots;
  for (const Mask mask : demand) placed.push_back(node_of(mask));
  const std::vector<Placement> placements = place(placed, demand, passes.pack);
  const std::vector<Scheduled> order = Scheduler(roots, placements, passes.hoist).take();
  Lowering(*plan, order, placements, results, options.threads, passes.reuse_memory);
  g.merged = {};
  return plan;
}

}  // namespace skipgrad::detail
