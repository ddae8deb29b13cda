#pragma once

#include "skipgrad/graph/graph.hpp"

namespace skipgrad {

enum class Mode : std::uint8_t { evaluation, training };

/// The mode of the trace. A function that asks is traced once for each mode in which it is called.
inline bool is_training() {
  detail::graph().depends_on_mode = true;
  return detail::graph().training;
}

/// Traces a part of a model in a mode of its own, as a target network needs.
template <class F>
auto in_mode(Mode mode, F&& part) {
  const detail::Override<bool> training(detail::graph().training, mode == Mode::training);
  return part();
}

}  // namespace skipgrad
