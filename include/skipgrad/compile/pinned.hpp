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
  Index operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
    return (*this)(std::span(inputs.begin(), inputs.size()), std::span(outputs.begin(), outputs.size()));
  }

  /// The same, if their number is not known when the program is compiled.
  Index operator()(std::span<const Input> inputs, std::span<const Output> outputs);

 private:
  std::shared_ptr<detail::PinnedPlan> plan_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/compile/pinned-inl.hpp"
#endif
