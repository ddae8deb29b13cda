#pragma once

// One call of a plan, with its effects on the model: random numbers drawn and states updated.

#include "skipgrad/detail/exec/plan_cache.hpp"
#include "skipgrad/detail/exec/replay.hpp"
#include "skipgrad/detail/exec/updates.hpp"

namespace skipgrad::detail {

/// A weighted sum of parts cannot take a plain gradient, nor the other way round.
SKIPGRAD_INLINE void check_gradients_fit(const Plan& plan, const double* given_weight) {
  const bool accumulates = plan.accumulates();
  if (given_weight && !(accumulates && *given_weight >= 0 && std::isfinite(*given_weight))) {
    fail("call", {"only accumulate takes a weight, and it must be finite and at least 0."});
  }
  for (const Slot* slot : plan.trained) {
    if (accumulates ? slot->gradient.present() && slot->gradient.weight == 0 : slot->gradient.weight > 0) {
      fail(accumulates ? "accumulate" : "backward",
           {"\"", slot->name, "\" is in the middle of a batch from ",
            accumulates ? "backward, or was clipped" : "accumulate", ". Step or clear the gradients first."});
    }
  }
}

/// Runs the plan that `workspace` is bound to, and returns the number of state updates that were withheld.
SKIPGRAD_INLINE Index execute(Workspace& workspace, const Trace& trace, std::span<const Argument> arguments,
                              const double* given_weight, Draws& own_draws) {
  const Plan& plan = workspace.plan();
  check_gradients_fit(plan, given_weight);
  Draws& draws = trace.slots.empty() ? own_draws : *trace.slots.front()->draws;
  const bool draws_numbers = trace.graph.random_ops > 0;
  const std::uint64_t number = draws_numbers ? draws.calls++ : 0;
  try {
    workspace.run(arguments, mix(mix(mix(1, draws.seed), draws.stream), number), given_weight);
  } catch (...) {
    std::uint64_t next = number + 1;  // a failed call did not draw, unless another thread has drawn since
    if (draws_numbers) draws.calls.compare_exchange_strong(next, number);
    throw;
  }
  for (std::size_t i = 0; i < workspace.destinations.size(); ++i) {
    workspace.read_result(i, workspace.destinations[i]);
  }
  if (plan.accumulates()) {
    double weight = 0;
    workspace.read_result(plan.results.size() - 1, &weight);
    for (Slot* slot : plan.trained) slot->gradient.weight += weight;
  }
  return commit_updates(workspace.memory());
}

}  // namespace skipgrad::detail
