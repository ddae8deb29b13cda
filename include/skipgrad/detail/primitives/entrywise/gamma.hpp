#pragma once

#include "skipgrad/detail/primitives/entrywise/unary.hpp"

namespace skipgrad::detail {

Value polygamma(Value x, int order);

/// Order -1 is the logarithm of the gamma function, and each order is the derivative of the one before.
struct Polygamma {
  static constexpr const char* kName = "polygamma";
  static constexpr Traits kTraits{.entrywise = true};
  int order;
  SKIPGRAD_ATTRIBUTES(order)

  void gradient(Backward& back) const {
    back.gradients[0] = back.cotangent * polygamma(restrict(back.input(0), back.cotangent.live()), order + 1);
  }
};

SKIPGRAD_API Value polygamma(Value x, int order) {
  constexpr int kHighestOrder = 12;
  if (order > kHighestOrder) fail("lgamma", {"it has only ", kHighestOrder + 1, " derivatives."});
  return emit_unary(Op(Polygamma{order}, order < 0 ? "lgamma" : Polygamma::kName), x);
}

}  // namespace skipgrad::detail
