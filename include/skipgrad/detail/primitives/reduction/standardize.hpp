#pragma once

#include "skipgrad/detail/primitives/entrywise/powers.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// The weight and the bias may be absent.
inline Value basic_standardize(Value x, Value weight, Value bias, double eps, bool centres) {
  if (centres) x = centred(x, {-1});
  x = x / sqrt(mean(square(x), {-1}, true) + eps);
  if (weight) x = x * weight;
  return bias ? x + bias : x;
}

/// The base of the kinds whose first inputs are the rows and the weight, which is not read if there is none.
struct Standardizing {
  double eps;
  bool centres;
  SKIPGRAD_ATTRIBUTES(eps, centres)
};

/// More inputs: each row's scaling, and the cotangent. Results: the rows' gradient, and the terms of the weight's.
struct StandardizeGradient : Standardizing {
  static constexpr const char* kName = "standardize_gradient";
  static constexpr Traits kTraits{.fuses = true};
};

/// One more input: the bias. Results: the rows, and the scaling of each.
struct Standardize : Standardizing {
  static constexpr const char* kName = "standardize";
  static constexpr Index kScalingSize = 3;
  static constexpr Traits kTraits{.fuses = true};

  List<Value> definition(Value result) const {
    const auto given = [&](int i) { return result.node().read(i) == Read::none ? Value{} : result.input(i); };
    return {basic_standardize(result.input(0), given(1), given(2), eps, centres)};
  }

  void gradient(Backward& back) const {
    const Value y = back.result;
    const Value g = fill_rows(back.cotangent, y.rank() - 1);
    back.gradients[0] = emit(StandardizeGradient{*this}, y.type(),
                             {.operands = {back.input(0), y.node().operands[1], y.result(1), g},
                              .live = g.live(),
                              .row_axes = y.rank() - 1});
    back.gradients[1] = with_mask(emit_result(back.gradients[0], y.type()), back.cotangent.live());
    back.gradients[2] = back.cotangent;
  }
};

/// Gives the live features of each row a mean square of 1, and if it `centres` a mean of 0. The weight and the bias are
/// parameters, or absent.
SKIPGRAD_API Value standardize(Value x, Value weight, Value bias, double eps, bool centres) {
  if (varies_along(x.live(), x.rank() - 1)) return basic_standardize(x, weight, bias, eps, centres);
  const auto if_given = [](Value v) { return v ? whole(v) : unread(value_of(kAll)); };
  const Value y = emit(Standardize{{eps, centres}}, x.type(),
                       {.operands = {x, if_given(weight), if_given(bias)}, .live = x.live(), .row_axes = x.rank() - 1});
  emit_result(y, {x.shape().with(-1, Standardize::kScalingSize), x.dtype()});
  return y;
}

}  // namespace skipgrad::detail
