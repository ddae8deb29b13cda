#pragma once

// Formulas of one operand. A kind `F` derives from Unary<F>, and has:
//
//   kName and kDerivativeName
//   kSavesResult, if its derivative is found from the result and not from the operand
//   second_derivative(saved), the derivative of its derivative by what was saved. It may be empty for 0.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"

namespace skipgrad::detail {

/// The cotangent of the operand of `F`. Inputs: the cotangent of its result, and what was saved.
template <class F>
struct Derivative : Binary {
  static constexpr const char* kName = F::kDerivativeName;
  static constexpr Traits kTraits{.entrywise = true, .formula = Takes::cotangent};

  static void gradient(Backward& back);
};

inline void differentiate_derivative(Backward& back, Value (*second_derivative)(Value)) {
  const Op& op = back.result.node().op;
  back.give(0, [&] { return emit_pair(op, op.name, back.cotangent, back.input(1), back.result.dtype()); });
  back.give(1, [&] {
    const Value bend = second_derivative(restrict(back.input(1), back.cotangent.live()));
    return bend ? back.cotangent * back.input(0) * bend : bend;
  });
}

template <class F>
void Derivative<F>::gradient(Backward& back) {
  differentiate_derivative(back, F::second_derivative);
}

template <class F>
struct Unary : WithSetting {
  static constexpr Traits kTraits{.entrywise = true, .formula = Takes::one};
  static constexpr bool kSavesResult = false;

  void gradient(Backward& back) const {
    back.gradients[0] = binary<Derivative<F>>(back.cotangent, F::kSavesResult ? back.result : back.input(0), setting);
  }
};

/// The base of the formulas that are linear between their kinks and jumps.
template <class F>
struct PiecewiseLinear : Unary<F> {
  static Value second_derivative(Value /*saved*/) { return {}; }
};

inline Value emit_unary(const Op& op, Value x) {
  return emit(op, x.type(), {.operands = {x}, .live = x.live(), .row_axes = row_axes_of(x.shape())});
}

template <class F>
Value unary(Value x, double setting = 0) {
  return emit_unary(formula_op<F>(setting), x);
}

}  // namespace skipgrad::detail
