#pragma once

// From a traced graph to a plan.

#include "skipgrad/detail/cpu/lower.hpp"
#include "skipgrad/detail/passes/pipeline.hpp"

#if defined(SKIPGRAD_VERIFY)
#include "skipgrad/detail/cpu/verify.hpp"
#endif

namespace skipgrad::detail {

/// Works on a copy of the graph.
inline std::shared_ptr<Plan> build_plan(const Graph& traced, const Goal& goal, const PlanOptions& options) {
  auto plan = share(new Plan(traced));
  plan->gradients = goal.gradients;
  plan->options = options;
  const OpenGraph open(plan->graph);
  for (Id id = 0; id < traced.size() && goal.gradients != Gradients::none; ++id)
    plan->may_fail_late = plan->may_fail_late || options.debug.find_nan || Value{id}.is<CustomGradient>();

  Compilation compilation{plan->graph, options, goal};
  run_passes(compilation);
  Lowering(compilation, *plan).run();
#if defined(SKIPGRAD_VERIFY)
  MemoryVerifier(*plan).run();
#endif

  for (const Placement& placement : compilation.placements) plan->sources.push_back(placement.source);
  plan->trained = std::move(compilation.trained);
  plan->notes = std::move(compilation.notes);
  plan->warnings = std::move(compilation.warnings);
  return plan;
}

}  // namespace skipgrad::detail
