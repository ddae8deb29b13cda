#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/graph/var.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

SKIPGRAD_API Handle::Handle(Value value)
    : trace_(tracer().token), value_(value_for_var(value)), shape_(value.shape()) {}

SKIPGRAD_API Value Handle::value() const {
  if (slot_) return leaf_of(slot_);
  if (!trace_) fail("Var", {"it is used before anything was assigned to it."});
  const Tracer* const open = innermost_graph ? innermost_graph->tracer : nullptr;
  if (!open || trace_ != open->token) {
    fail("Var",
         {"a ", shape_, " is used outside the trace that made it. Return it from the function to get a Tensor."});
  }
  if (!graph().encloses(value_.frame(), scope().frame)) {
    fail("Var", {"a ", shape_, " made in a scan's body is used outside it. Return it as a carry or an output."});
  }
  return value_.node().in_use != kAll ? leave_branch(value_) : value_;
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
