#pragma once

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/ops/register.hpp"

namespace skipgrad {
namespace detail {

/// `current` with the live entries of `value` written over it at each step of the open loops inside `outside`.
[[gnu::cold]] inline Value overwritten(Value current, Value value, Id outside) {
  const Graph& g = graph();
  if (outside == g.frame) return where(value.live(), value, current, current.shape());
  Id loop = g.frame;
  while (g.frames[loop].parent != outside) loop = g.frames[loop].parent;
  const Register latest(current, loop, g.frames[loop].reverse, kAll);
  return latest.close(overwritten(latest.load(), value, loop), kAll, kAll);
}

/// A state with the updates made so far.
[[gnu::cold]] inline Value pending_state(const SlotPtr& slot) {
  for (const StateUpdate& update : graph().updates) {
    if (update.slot == slot) return stop_gradient(update.value);
  }
  return leaf_of(slot);
}

[[gnu::cold]] inline void update_state(const SlotPtr& slot, Value value) {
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

}  // namespace detail

/// A handle to a tensor that lives with the parameters and is not trained. In a traced function it is a constant Var.
template <class T>
class State : public detail::Resident<T> {
 public:
  using detail::Resident<T>::Resident;

  /// Takes effect when the call succeeds. Dead entries keep their value, and of several updates the last live one wins.
  void update(const Var<T>& value) const { detail::update_state(this->slot(), value); }
};

}  // namespace skipgrad
