#pragma once

#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// `current` with the live entries of `value` written over it at each step of the open loops inside `outside`.
inline Value overwritten(Value current, Value value, Id outside) {
  const Graph& g = graph();
  if (outside == scope().frame)
    return value.live() == kAll ? value : where(value.live(), value, current, current.shape());
  Id loop = scope().frame;
  while (g.frames[loop].parent != outside) loop = g.frames[loop].parent;
  const Carry latest(current, loop, g.frames[loop].reverse, kAll);
  return latest.close(overwritten(latest.load(), value, loop), kAll, kAll);
}

/// Whether the data of `x` is picked from two values by flags.
inline bool is_choice(Value x) { return data_of(x).is<Where>() || data_of(x).is<ReplaceWhere>(); }

/// A value that equals `x` on the entries `within`, without the choices that are known to go one way there.
inline Value chosen_within(Value x, Mask within) {
  while (is_choice(x)) {
    const Value choice = data_of(x);
    const Mask flags = raw_mask(choice.input(0));
    const bool is_taken = implies(within, flags);
    const bool is_settled = is_taken || implies(within, ~flags);
    const Value side = choice.input(is_taken ? 2 : 1);
    if (!is_settled || side.shape() != x.shape()) break;
    x = side;
  }
  return x;
}

/// A state with the updates made so far. Those of a branch's other side are left out, as they would cost a copy.
SKIPGRAD_API Value pending_state(const SlotPtr& slot) {
  for (const StateUpdate& update : graph().updates) {
    if (&graph().slot(update.slot) == slot.get()) return stop_gradient(chosen_within(update.value, scope().branch));
  }
  return leaf_of(slot);
}

SKIPGRAD_API void update_state(const SlotPtr& slot, Value value) {
  if (value.shape() != slot->shape) {
    fail("update", {"state \"", slot->name, "\" is ", slot->shape, ", but the new value is ", value.shape(),
                    ". An update never broadcasts."});
  }
  Graph& g = graph();
  if (tracer().in_gradient_rule) fail("update", {"a gradient rule cannot update state \"", slot->name, "\"."});
  value = restrict(value, scope().in_use);
  for (Id loop = scope().frame; loop != kTopFrame; loop = g.frames[loop].parent)
    value = restrict(value, g.frames[loop].running);
  const Override<Scope> everywhere(scope(), scope().outside_branches());
  const Value leaf = leaf_of(slot);
  const SlotId id = leaf.as<SlotLeaf>().of;
  auto update = std::find_if(g.updates.begin(), g.updates.end(),
                             [&](const StateUpdate& other) { return other.slot.index == id.index; });
  if (update == g.updates.end()) update = &g.updates.push_back({id, leaf});
  update->value = overwritten(update->value, value, kTopFrame);
}

}  // namespace skipgrad::detail
