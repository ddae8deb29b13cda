#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/cells.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

SKIPGRAD_API detail::Value detail::project_parts(const char* cell, const List<Value>& parts, Value weight, Value bias,
                                                 std::initializer_list<StateLeaf> states) {
  Index features = 0;
  for (const Value part : parts) {
    for (const auto& [state, units] : states) {
      if (part.rank() == 0 || state != part.shape().with(-1, units))
        fail(cell, {"an input of ", part.shape(), " and ", units, " units do not fit a state of ", state, "."});
    }
    features += part.shape()[-1];
  }
  require_features(cell, states.begin()->shape.with(-1, features), weight.shape()[1]);
  Value total = bias;
  for (Index i = 0, first = 0; i < std::ssize(parts); first += parts[i++].shape()[-1]) {
    total = linear(parts[i], slice(weight, 1, first, parts[i].shape()[-1]), Stored::transposed, total);
  }
  return total;
}

}  // namespace skipgrad

SKIPGRAD_END_COLD
