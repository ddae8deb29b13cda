#pragma once

#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// `current` with the live entries of `value` written over it at each step of the open loops inside `outside`.
SKIPGRAD_FUNC Value overwritten(Value current, Value value, Id outside) {
  const Graph& g = graph();
  if (outside == g.frame) return value.live() == kAll ? value : where(value.live(), value, current, current.shape());
  Id loop = g.frame;
  while (g.frames[loop].parent != outside) loop = g.frames[loop].parent;
  const Carry latest(current, loop, g.frames[loop].reverse, kAll);
  return latest.close(overwritten(latest.load(), value, loop), kAll, kAll);
}

/// A state with the updates made so far.
SKIPGRAD_FUNC Value pending_state(const SlotPtr& slot) {
  for (const StateUpdate& update : graph().updates) {
    if (update.slot == slot) return stop_gradient(update.value);
  }
  return leaf_of(slot);
}

SKIPGRAD_FUNC void update_state(const SlotPtr& slot, Value value) {
  if (value.shape() != slot->shape) {
    fail("update", {"state \"", slot->name, "\" is ", slot->shape, ", but the new value is ", value.shape(),
                    ". An update never broadcasts."});
  }
  Graph& g = graph();
  if (g.in_gradient_rule) fail("update", {"a gradient rule cannot update state \"", slot->name, "\"."});
  value = restrict(value, g.in_use);
  for (Id loop = g.frame; loop != kTopFrame; loop = g.frames[loop].parent)
    value = restrict(value, g.frames[loop].running);
  const Override<Mask> everywhere(g.branch, kAll);
  const Override<Mask> always(g.in_use, kAll);
  auto update = std::find_if(g.updates.begin(), g.updates.end(), [&](const StateUpdate& u) { return u.slot == slot; });
  if (update == g.updates.end()) update = &g.updates.push_back({slot, leaf_of(slot)});
  update->value = overwritten(update->value, value, kTopFrame);
}

}  // namespace skipgrad::detail
