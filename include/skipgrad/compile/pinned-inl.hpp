#pragma once

#include "skipgrad/compile/pinned.hpp"
#include "skipgrad/detail/definitions.hpp"

namespace skipgrad {

struct detail::PinnedPlan {
  Workspace workspace{1};
  Caller caller;
  std::shared_ptr<const Trace> trace;
  List<Argument> arguments;

  /// What a caller's buffer must hold.
  struct Expected {
    int argument;
    Type type;
    Index size = type.shape.size();

    template <class Void>
    Void* checked(const char* side, std::size_t index, const CallerBuffer<Void>& buffer) const {
      if (buffer.dtype == type.dtype && buffer.size == size) return buffer.data;
      fail("Pinned", {side, index, " is ", type.dtype, type.shape, ", but its buffer has ", buffer.size, " of ",
                      buffer.dtype, "."});
    }
  };
  List<Expected> inputs;
  List<Expected> outputs;
};

SKIPGRAD_API Pinned::Pinned(detail::Engine& engine, std::span<const detail::Argument> arguments,
                            const detail::Traceable& traceable)
    : plan_(detail::share(new detail::PinnedPlan)) {
  const detail::Variant variant = engine.variant(arguments, {}, traceable);
  plan_->trace = variant.trace;
  for (const detail::Value leaf : variant.trace->graph.arguments) {
    const detail::Type& type = variant.trace->graph.type(leaf);
    if (!arguments[plan_->arguments.size()].is_length)
      plan_->inputs.push_back({static_cast<int>(plan_->arguments.size()), type});
    plan_->arguments.push_back({type.dtype, &type.shape, nullptr});
  }
  for (const detail::Value result : variant.trace->graph.results)
    plan_->outputs.push_back({0, variant.trace->graph.type(result)});
  plan_->workspace.bind(variant.plan);
  plan_->workspace.touch_memory();
}

SKIPGRAD_API Index Pinned::operator()(std::span<const Input> inputs, std::span<const Output> outputs) {
  if (!plan_) detail::fail("Pinned", {"it has been moved from. Use the one that it was moved to, or pin again."});
  if (inputs.size() != plan_->inputs.size() || outputs.size() != plan_->outputs.size()) {
    detail::fail("Pinned", {"it takes ", plan_->inputs.size(), " inputs and ", plan_->outputs.size(), " outputs, not ",
                            inputs.size(), " and ", outputs.size(), "."});
  }
  if (!plan_->trace->fits_states())
    detail::fail("Pinned", {"a state has been resized since the plan was pinned. Pin it again."});
  plan_->workspace.destinations.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i)
    plan_->arguments[plan_->inputs[i].argument].data = plan_->inputs[i].checked("input ", i, inputs[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    plan_->workspace.destinations.push_back(plan_->outputs[i].checked("output ", i, outputs[i]));
  return detail::execute(plan_->workspace, *plan_->trace, plan_->arguments, {}, plan_->caller);
}

}  // namespace skipgrad
