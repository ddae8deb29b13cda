#pragma once

// One call of a plan, with its effects on the model: random numbers drawn and states updated.

#include "skipgrad/detail/cpu/draws.hpp"
#include "skipgrad/detail/cpu/gradients.hpp"
#include "skipgrad/detail/cpu/plan_cache.hpp"
#include "skipgrad/detail/cpu/updates.hpp"
#include "skipgrad/detail/cpu/workspace.hpp"

namespace skipgrad::detail {

/// What a function keeps from call to call, besides its plans.
struct Caller {
  OwnDraws draws;
  std::shared_ptr<GradientSource> source = share(new GradientSource);
};

/// Apart from `execute`, as a call of a tiny model takes well under a microsecond, and most draw nothing.
SKIPGRAD_NOINLINE inline void run_with_draws(Workspace& workspace, const Trace& trace,
                                             std::span<const Argument> arguments, const Request& request,
                                             OwnDraws& own) {
  const CallDraws draws(workspace.plan(), trace, request, own);
  try {
    workspace.run(arguments, draws.key(), request.weight, request.listener);
  } catch (...) {
    draws.give_back();
    throw;
  }
}

/// Runs the plan that `workspace` is bound to, and returns the number of state updates that were withheld.
SKIPGRAD_NOINLINE inline Index execute(Workspace& workspace, const Trace& trace, std::span<const Argument> arguments,
                                       const Request& request, Caller& caller) {
  const Plan& plan = workspace.plan();
  check_gradients_fit(plan, request.weight);
  const bool trains = !plan.trained.empty();
  if (trains) workspace.gradients_before.note(plan);
  try {
    if (trace.tracer.random_ops > 0) {
      run_with_draws(workspace, trace, arguments, request, caller.draws);
    } else {
      workspace.run(arguments, 0, request.weight, request.listener);
    }
  } catch (...) {
    if (trains) workspace.gradients_before.restore(plan);
    throw;
  }
  if (trains) workspace.gradients_before.record(plan, caller.source);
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
