#pragma once

#include <cstdint>

#include "skipgrad/runtime/closure.hpp"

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

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/graph/mode-inl.hpp"
#endif
