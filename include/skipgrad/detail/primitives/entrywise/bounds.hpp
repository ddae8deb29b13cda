#pragma once

// Entry-wise minimum and maximum. They keep NaN. The setting is the first operand's share of the gradient in a tie.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"

namespace skipgrad::detail {

template <bool Largest>
struct Bound : Binary {
  static constexpr const char* kName = Largest ? "maximum" : "minimum";

  SKIPGRAD_COLD void gradient(Backward& back) const {
    for (const int i : {0, 1}) {
      back.give(i, [&] {
        const Value share = stop_gradient(
            binary<formula::Share<Largest>>(back.input(i), back.input(1 - i), i == 0 ? setting : 1 - setting));
        return zero_where_zero(back.cotangent * share, share);
      });
    }
  }
};

template <bool Largest>
Value bound(Value a, Value b, double tie) {
  using F = formula::Bound<Largest>;
  return emit_binary(kKind<Bound<Largest>>, a.dtype() == DType::i32 ? formula_of<F, int>() : formula_for<F>(a.dtype()),
                     a, b, tie);
}

SKIPGRAD_FUNC Value maximum(Value a, Value b, double tie) { return bound<true>(a, b, tie); }
SKIPGRAD_FUNC Value minimum(Value a, Value b, double tie) { return bound<false>(a, b, tie); }

}  // namespace skipgrad::detail
