#pragma once

// One call of a plan, with its effects on the model: random numbers drawn and states updated.

#include "skipgrad/detail/exec/draws.hpp"
#include "skipgrad/detail/exec/gradients.hpp"
#include "skipgrad/detail/exec/plan_cache.hpp"
#include "skipgrad/detail/exec/replay.hpp"
#include "skipgrad/detail/exec/updates.hpp"

namespace skipgrad::detail {

/// What a function keeps from call to call, besides its plans.
struct Caller {
  OwnDraws draws;
  std::shared_ptr<GradientSource> source = share(new GradientSource);
};

/// Runs the plan that `workspace` is bound to, and returns the number of state updates that were withheld.
SKIPGRAD_INLINE Index execute(Workspace& workspace, const Trace& trace, std::span<const Argument> arguments,
                              const Request& request, Caller& caller) {
  const Plan& plan = workspace.plan();
  check_gradients_fit(plan, request.weight);
  workspace.gradients_before.note(plan);
  const CallDraws draws(plan, trace, request, caller.draws);
  try {
    workspace.run(arguments, draws.key(), request.weight);
  } catch (...) {
    draws.give_back();
    workspace.gradients_before.restore(plan);
    throw;
  }
  workspace.gradients_before.record(plan, caller.source);
  for (std::size_t i = 0; i < workspace.destinations.size(); ++i) {
    workspace.read_result(i, workspace.destinations[i]);
  }
  if (plan.accumulates()) {
    double weight = 0;
    workspace.read_result(plan.results.size() - 1, &weight);
    for (Slot* slot : plan.trained) {
      slot->gradient.is_accumulating = true;
      slot->gradient.weight += weight;
    }
  }
  return commit_updates(workspace.memory(), workspace.spoiled_streams);
}

}  // namespace skipgrad::detail
