#pragma once

#include "skipgrad/compile/pinned.hpp"
#include "skipgrad/detail/definitions.hpp"
// The line above must come first, as it decides what is optimised for size.
#include "skipgrad/detail/cpu/straight/straight_plan.hpp"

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
    Index bytes = size * bytes_of(type.dtype);
    Bytes copy{};  // of an input, where a straight plan reads it

    template <class Void>
    void check(const char* side, std::size_t index, const CallerBuffer<Void>& buffer) const {
      if (buffer.dtype == type.dtype && buffer.size == size) return;
      fail("Pinned", {side, index, " is ", type.dtype, type.shape, ", but its buffer has ", buffer.size, " of ",
                      buffer.dtype, "."});
    }
  };
  List<Expected> inputs;
  List<Expected> outputs;

  /// Only the first axis of a state can change.
  struct Sized {
    const Slot* slot;
    Index streams;
  };
  List<Sized> states;

  std::optional<StraightPlan> straight;
  std::optional<std::uint64_t> versions;  // of the parameters, when the workspace last made its cached results

  void record() {
    for (Expected& input : inputs) arguments[input.argument].data = input.copy.data();
    straight->record(workspace, arguments);
    versions.reset();
  }

  Index replay(std::span<const Pinned::Input> given, std::span<const Pinned::Output> wanted) {
    versions.reset();
    workspace.destinations.clear();
    for (const Pinned::Output& output : wanted) workspace.destinations.push_back(output.data);
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (straight) copy_bytes(inputs[i].copy.data(), given[i].data, inputs[i].bytes);
      if (!straight) arguments[inputs[i].argument].data = given[i].data;
    }
    const Index withheld = execute(workspace, *trace, arguments, {}, caller);
    versions = workspace.versions();
    return withheld;
  }

  Index run_straight(std::span<const Pinned::Input> given, std::span<const Pinned::Output> wanted) {
    for (std::size_t i = 0; i < given.size(); ++i) copy_bytes(inputs[i].copy.data(), given[i].data, inputs[i].bytes);
    straight->run();
    for (std::size_t i = 0; i < wanted.size(); ++i) workspace.read_result(i, wanted[i].data);
    return commit_updates(workspace.memory(), workspace.spoiled_streams);
  }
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
  for (const detail::Slot* slot : variant.trace->slots) {
    if (slot->is_state) plan_->states.push_back({slot, detail::extent(slot->shape, 0)});
  }
  plan_->workspace.bind(variant.plan);
  plan_->workspace.warm_up(plan_->arguments);
  if (variant.trace->tracer.random_ops > 0 || !detail::StraightPlan::can_serve(*variant.plan)) return;
  for (detail::PinnedPlan::Expected& input : plan_->inputs) input.copy = detail::Bytes(input.bytes);
  plan_->straight.emplace();
  plan_->record();
}

SKIPGRAD_API Index Pinned::operator()(std::span<const Input> inputs, std::span<const Output> outputs) {
  if (!plan_) detail::fail("Pinned", {"it has been moved from. Use the one that it was moved to, or pin again."});
  if (inputs.size() != plan_->inputs.size() || outputs.size() != plan_->outputs.size()) {
    detail::fail("Pinned", {"it takes ", plan_->inputs.size(), " inputs and ", plan_->outputs.size(), " outputs, not ",
                            inputs.size(), " and ", outputs.size(), "."});
  }
  for (const auto [slot, streams] : plan_->states) {
    if (detail::extent(slot->shape, 0) != streams)
      detail::fail("Pinned", {"a state has been resized since the plan was pinned. Pin it again."});
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) plan_->inputs[i].check("input ", i, inputs[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i) plan_->outputs[i].check("output ", i, outputs[i]);
  if (plan_->straight && !plan_->straight->is_current()) plan_->record();
  // Only a replay makes the cached results, such as packed weights.
  const bool can_run_straight = plan_->straight && plan_->versions == plan_->workspace.versions();
  return can_run_straight ? plan_->run_straight(inputs, outputs) : plan_->replay(inputs, outputs);
}

}  // namespace skipgrad
