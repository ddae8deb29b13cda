#pragma once

#include "skipgrad/detail/cpu/kernels/formulas/rounding.hpp"
#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"

namespace skipgrad::detail {

struct Remainder : Binary {
  static constexpr const char* kName = "remainder";

  SKIPGRAD_COLD static void gradient(Backward& back) {
    back.gradients[0] = back.cotangent;
    back.give(1, [&] { return back.cotangent * unary<formula::Round>((back.result - back.input(0)) / back.input(1)); });
  }
};

SKIPGRAD_FUNC Value remainder(Value a, Value b) { return arithmetic<formula::Remainder, Remainder>(a, b); }

}  // namespace skipgrad::detail
