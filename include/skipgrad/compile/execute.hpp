#pragma once

// One call of a plan, with its effects on the model: random numbers drawn and states updated.

#include "skipgrad/compile/plan_cache.hpp"
#include "skipgrad/kernels/finite.hpp"

namespace skipgrad::detail {

/// Returns the number of updates that were withheld.
[[gnu::noinline]] inline Index commit_updates(Workspace& workspace) {
  const Graph& g = workspace.plan().graph;
  std::byte* staged = workspace.staging.data();
  for (std::size_t i = 0; i < g.updates.size(); staged += round_up(g.updates[i++].slot->bytes(), kAlignment)) {
    workspace.read_result(g.results.size() + i, staged);
  }
  Index withheld = 0;
  staged = workspace.staging.data();
  for (const StateUpdate& update : g.updates) {
    Slot& slot = *update.slot;
    all_finite(slot.dtype, staged, slot.shape.size()) ? copy_bytes(slot.value.data(), staged, slot.bytes()) : void(++withheld);
    staged += round_up(slot.bytes(), kAlignment);
  }
  return withheld;
}

/// Runs the plan that `workspace` is bound to, and returns the number of state updates that were withheld.
[[gnu::noinline]] inline Index execute(Workspace& workspace, const Trace& trace, std::span<const Argument> arguments, Draws& own_draws) {
  Draws& draws = trace.slots.empty() ? own_draws : *trace.slots.front()->draws;
  const bool draws_numbers = trace.graph.random_ops > 0;
  const std::uint64_t number = draws_numbers ? draws.calls++ : 0;
  try {
    workspace.run(arguments, mix(mix(mix(1, draws.seed), draws.stream), number), nullptr);
  } catch (...) {
    std::uint64_t next = number + 1;  // a failed call did not draw, unless another thread has drawn since
    if (draws_numbers) draws.calls.compare_exchange_strong(next, number);
    throw;
  }
  for (std::size_t i = 0; i < workspace.destinations.size(); ++i) workspace.read_result(i, workspace.destinations[i]);
  return commit_updates(workspace);
}

}  // namespace skipgrad::detail
