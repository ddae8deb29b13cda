#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/linear.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

SKIPGRAD_API void require_positive(const char* layer, std::initializer_list<Index> sizes) {
  for (const Index size : sizes) {
    if (size < 1) fail(layer, {"its sizes must be at least 1, but one is ", size, "."});
    static_cast<void>(Shape{size}.size());  // throws, before a multiple of it can overflow
  }
}

SKIPGRAD_API void require_features(const char* layer, const Shape& input, Index features) {
  if (input.rank() > 0 && input[-1] == features) return;
  fail(layer, {"the input is ", input, ", but the layer takes ", features, " features. Features go on the last axis."});
}

SKIPGRAD_API Value checked_linear(Value x, Value weight, Value bias) {
  if (weight.rank() != 2 || (bias && bias.shape() != weight.shape().before(1))) {
    fail("linear", {"it needs a weight of [out, in] and a bias of [out], not ", weight.shape(), " and ",
                    bias ? bias.shape() : Shape(), "."});
  }
  require_features("linear", x.shape(), weight.shape()[1]);
  return linear(x, weight, Stored::transposed, bias);
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
