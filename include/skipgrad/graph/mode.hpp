#pragma once

#include <cstdint>

#include "skipgrad/runtime/closure.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/ir/graph.hpp"
#endif

namespace skipgrad {

/// What dropout, BatchNorm and State do differently goes by this. `backward` trains, and a plain call evaluates.
enum class Mode : std::uint8_t { evaluation, training };

/// The mode of the trace. A function that asks is traced once for each mode in which it is called.
bool is_training();

namespace detail {

bool& training_flag();

}  // namespace detail

/// Traces a part of a model in a mode of its own, as a target network needs.
template <class F>
auto in_mode(Mode mode, F&& part) {
  const detail::Override<bool> training(detail::training_flag(), mode == Mode::training);
  return part();
}

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_FUNC bool& detail::training_flag() { return graph().training; }

SKIPGRAD_FUNC bool is_training() {
  detail::graph().depends_on_mode = true;
  return detail::graph().training;
}

#endif

}  // namespace skipgrad
