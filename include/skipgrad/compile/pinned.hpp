#pragma once

#include "skipgrad/compile/engine.hpp"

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

struct PinnedPlan;

}  // namespace detail

/// A forward plan with memory of its own, for a control loop. A call allocates nothing, takes no lock and stays on
/// the calling thread. It reads the parameters as they are then. One thread at a time may use it.
class Pinned {
 public:
  /// A tensor's or span's memory, which a call reads.
  using Input = detail::CallerBuffer<const void>;
  /// A tensor's or span's memory, which a call fills.
  using Output = detail::CallerBuffer<void>;
  /// `Function::pin` makes these.
  Pinned(detail::Engine& engine, std::span<const detail::Argument> arguments, const detail::Traceable& traceable);
  Pinned(Pinned&&) noexcept = default;
  Pinned& operator=(Pinned&&) noexcept = default;

  /// The inputs and outputs are the leaves of the function's arguments and result, in order. Returns the number of
  /// withheld state updates.
  Index operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs);

 private:
  std::shared_ptr<detail::PinnedPlan> plan_;
};

#if SKIPGRAD_DEFINITIONS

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

SKIPGRAD_INLINE Pinned::Pinned(detail::Engine& engine, std::span<const detail::Argument> arguments,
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

SKIPGRAD_INLINE Index Pinned::operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
  if (!plan_) detail::fail("Pinned", {"it has been moved from. Use the one that it was moved to, or pin again."});
  if (inputs.size() != plan_->inputs.size() || outputs.size() != plan_->outputs.size()) {
    detail::fail("Pinned", {"it takes ", plan_->inputs.size(), " inputs and ", plan_->outputs.size(), " outputs, not ",
                            inputs.size(), " and ", outputs.size(), "."});
  }
  if (!plan_->trace->fits_states())
    detail::fail("Pinned", {"a state has been resized since the plan was pinned. Pin it again."});
  plan_->workspace.destinations.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i)
    plan_->arguments[plan_->inputs[i].argument].data = plan_->inputs[i].checked("input ", i, inputs.begin()[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    plan_->workspace.destinations.push_back(plan_->outputs[i].checked("output ", i, outputs.begin()[i]));
  return detail::execute(plan_->workspace, *plan_->trace, plan_->arguments, {}, plan_->caller);
}

#endif

}  // namespace skipgrad
