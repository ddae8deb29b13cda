#pragma once

#include <iterator>

#include "skipgrad/compile/execute.hpp"

namespace skipgrad {
namespace detail {

/// The caller's memory: a Tensor, span, array or vector, or one number.
template <class Void>
struct CallerBuffer {
  DType dtype;
  Void* data;
  Index size;

  template <class Range>
    requires requires(Range& range) { std::data(range); }
  CallerBuffer(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): it is constrained

      : dtype(dtype_of<std::remove_cvref_t<decltype(*std::data(range))>>),
        data(std::data(range)),
        size(std::ssize(range)) {}

  template <class Number>
    requires Element<std::remove_cvref_t<Number>>
  CallerBuffer(Number&& number)  // NOLINT(bugprone-forwarding-reference-overload)
      : dtype(dtype_of<std::remove_cvref_t<Number>>), data(&number), size(1) {}
};

}  // namespace detail

/// A forward plan with memory of its own, for a control loop. A call allocates nothing, takes no lock and stays on
/// the calling thread. It reads the parameters as they are then. One thread at a time may use it.
class Pinned {
 public:
  using Input = detail::CallerBuffer<const void>;
  using Output = detail::CallerBuffer<void>;

  Pinned(const detail::Variant& variant, std::span<const detail::Argument> arguments)
      : memory_(std::make_unique<Memory>()), trace_(variant.trace) {
    for (const detail::Argument& argument : arguments)
      arguments_.push_back(
          {argument.dtype, &trace_->graph.nodes[trace_->graph.arguments[arguments_.size()].id].shape, nullptr});
    memory_->workspace.bind(variant.plan);
    memory_->workspace.touch_memory();
  }

  /// The outputs are the leaves of the function's result, in order. Returns the number of withheld state updates.
  Index operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
    if (!memory_) detail::fail("Pinned", {"it has been moved from. Use the one that it was moved to, or pin again."});
    const detail::Graph& graph = trace_->graph;
    if (inputs.size() != arguments_.size() || outputs.size() != graph.results.size()) {
      detail::fail("Pinned", {"it takes ", arguments_.size(), " inputs and ", graph.results.size(), " outputs, not ",
                              inputs.size(), " and ", outputs.size(), "."});
    }
    if (!trace_->fits_states())
      detail::fail("Pinned", {"a state has been resized since the plan was pinned. Pin it again."});
    memory_->workspace.destinations.clear();
    for (std::size_t i = 0; i < inputs.size(); ++i)
      arguments_[i].data = checked("input ", i, inputs.begin()[i], trace_->graph.arguments[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      memory_->workspace.destinations.push_back(checked("output ", i, outputs.begin()[i], graph.results[i]));
    return detail::execute(memory_->workspace, *trace_, arguments_, nullptr, memory_->draws);
  }

 private:
  struct Memory {
    detail::Workspace workspace{1};
    detail::Draws draws;
  };

  template <class Void>
  Void* checked(const char* side, std::size_t index, const detail::CallerBuffer<Void>& buffer,
                detail::Value value) const {
    const detail::Node& node = trace_->graph.nodes[value.id];
    if (buffer.dtype == node.dtype && buffer.size == node.shape.size()) return buffer.data;
    detail::fail("Pinned", {side, index, " is ", node.dtype, node.shape, ", but its buffer has ", buffer.size, " of ",
                            buffer.dtype, "."});
  }

  std::unique_ptr<Memory> memory_;
  std::shared_ptr<const detail::Trace> trace_;
  detail::List<detail::Argument> arguments_;
};

}  // namespace skipgrad
