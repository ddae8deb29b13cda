#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/ctc.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

SKIPGRAD_API detail::Value detail::checked_count(const char* op, const char* what, Value count) {
  return checked(op, count, {what, 0, 0});
}

}  // namespace skipgrad

SKIPGRAD_END_COLD
