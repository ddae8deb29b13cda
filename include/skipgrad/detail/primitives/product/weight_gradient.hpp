#pragma once

// A weight's gradient: one tall product over the live rows of every step.

#include "skipgrad/detail/primitives/movement/view.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

Value linear(Value x, Value weight, Stored stored, Value addend);

/// The sum of left[i]' x right[i] over the rows of its two inputs.
struct WeightGradient {
  static constexpr const char* kName = "weight_gradient";
  static constexpr Traits kTraits{.role = Role::fold, .multiplies = true};
  bool skips_zeros = false;  // that the right operand starts with, as a carry may
  SKIPGRAD_ATTRIBUTES(skips_zeros)

  static int source_axis(Value result, int input, int axis) {
    return input == axis ? result.input(input).rank() - 1 : -1;
  }
  static bool mixes(Value result, int input, int axis) { return axis < result.input(input).rank() - 1; }

  static void gradient(Backward& back) {
    const auto rows = [&](int input) { return restrict(back.input(input), back.result.node().exact_rows); };
    const Value g = fill_rows(back.cotangent, 0);
    back.give(0, [&] { return linear(rows(1), g, Stored::transposed, {}); });
    back.give(1, [&] { return linear(rows(0), g, Stored::plain, {}); });
  }
};

/// What fusion makes of those: it has a right operand for each of the `weights`, and adds to their gradients. It adds
/// the sum of the left operand's rows to those of the `biases`.
struct AddWeightGradients {
  static constexpr const char* kName = "add_weight_gradients";
  static constexpr Traits kTraits{.role = Role::sink, .multiplies = true};
  static constexpr int kMostTargets = kMaxOperands - 1;  // of each kind
  ShortList<SlotId, kMostTargets> weights{};
  ShortList<SlotId, kMostTargets> biases{};
  bool skips_zeros = false;
  SKIPGRAD_ATTRIBUTES(weights, biases, skips_zeros)
};

/// Adds the fold that sums the gradient of a weight, out to `frame`. The cotangent `g` is one of the `operands`, and is
/// live on whole rows of `row_axes` axes.
inline Value emit_weight_fold(const Op& op, const Type& weight, const Operands& operands, Value g, int row_axes,
                              Id frame) {
  return emit(op, weight,
              {.operands = operands,
               .live = any_step(live_rows(g, 0), g.frame(), frame),
               .row_axes = row_axes,
               .frame = frame,
               .exact_rows = g.live(),
               .inner_frame = g.frame()});
}

inline Value weight_gradient(const Op& op, const Operands& operands, Value g, Value weight) {
  return emit_weight_fold(op, weight.type(), operands, g, g.rank() - 1,
                          partial_frame(g.frame(), gradient_frame(weight)));
}

}  // namespace skipgrad::detail
