#pragma once

// Values as text, for people.

#include "skipgrad/detail/ir/graph.hpp"

namespace skipgrad::detail {

SKIPGRAD_FUNC std::string label_of(Value value) {
  return join({"%", value.id, " ", slot_of(value) ? slot_of(value)->name.c_str() : value.node().name(), " ",
               value.dtype(), value.shape()});
}

}  // namespace skipgrad::detail
