#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/graph/mode.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

SKIPGRAD_API bool& detail::training_flag() { return tracer().training; }

SKIPGRAD_API bool is_training() {
  detail::tracer().depends_on_mode = true;
  return detail::tracer().training;
}

}  // namespace skipgrad

SKIPGRAD_END_COLD
