#pragma once

// The slope of an entry-wise formula, as an op that has a gradient in its turn.

#include <array>
#include <numbers>
#include <string_view>

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/exponentials.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/losses.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/rounding.hpp"
#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"

namespace skipgrad::detail {

/// The derivative of a formula's slope with respect to what that reads, `x`, which is the result if the formula says
/// so. It is empty for a formula that is linear between its kinks.
SKIPGRAD_FUNC Value curvature(std::string_view slope, Value x) {
  using namespace formula;
  struct Rule {
    std::string_view slope;
    Value (*curvature)(Value);
  };
  static constexpr auto kSquare = [](Value x) { return unary<Square>(x); };
  static constexpr auto kOverSquare = [](Value x) { return scalar(x.dtype(), -1) / kSquare(x); };
  static constexpr auto kBell = [](Value x) { return unary<Sigmoid>(x) * unary<Sigmoid>(-x); };
  static constexpr double kPeak = std::numbers::inv_sqrtpi;
  static constexpr std::array<Rule, 22> kRules{{
      {Relu::kSlopeName, nullptr},
      {LeakyRelu::kSlopeName, nullptr},
      {Abs::kSlopeName, nullptr},
      {Stepped::kSlopeName, nullptr},
      {LeastVariance::kSlopeName, nullptr},
      {Sigmoid::kSlopeName, [](Value y) { return 1 - y * 2; }},
      {Tanh::kSlopeName, [](Value y) { return y * -2; }},
      {Silu::kSlopeName, [](Value x) { return kBell(x) * (2 - x * unary<Tanh>(x * 0.5)); }},
      {Gelu::kSlopeName,
       [](Value x) { return unary<Exp>(kSquare(x) * -0.5) * (2 - kSquare(x)) * (kPeak / std::numbers::sqrt2); }},
      {Softplus::kSlopeName, kBell},
      {Square::kSlopeName, [](Value x) { return scalar(x.dtype(), 2); }},
      {Sqrt::kSlopeName, [](Value y) { return kOverSquare(y) * 0.5; }},
      {Deviation::kSlopeName, [](Value y) { return zero_where_zero(kOverSquare(y) * 0.5, y); }},
      {Rsqrt::kSlopeName, [](Value y) { return kSquare(y) * -1.5; }},
      {Exp::kSlopeName, [](Value y) { return scalar(y.dtype(), 1); }},
      {Expm1::kSlopeName, [](Value x) { return unary<Exp>(x); }},
      {Log::kSlopeName, kOverSquare},
      {Log1p::kSlopeName, [](Value x) { return kOverSquare(x + 1); }},
      {LogOfTotal::kSlopeName, [](Value x) { return zero_where_zero(kOverSquare(x), x); }},
      {Sin::kSlopeName, [](Value x) { return -unary<Sin>(x); }},
      {Cos::kSlopeName, [](Value x) { return -unary<Cos>(x); }},
      {Erf::kSlopeName, [](Value x) { return unary<Exp>(-kSquare(x)) * x * (-4 * kPeak); }},
  }};
  for (const Rule& rule : kRules) {
    if (rule.slope == slope) return rule.curvature ? rule.curvature(x) : Value{};
  }
  fail_for_no_gradient(slope.data());
}

/// Inputs: the cotangent, and what the formula saved.
struct Slope : Binary {
  static constexpr const char* kName = "slope";

  SKIPGRAD_COLD void gradient(Backward& back) const {
    back.give(
        0, [&] { return emit_binary(*back.result.node().op.kind, *formula, back.cotangent, back.input(1), setting); });
    back.give(1, [&] {
      const Value bend = curvature(formula->name, restrict(back.input(1), back.cotangent.live()));
      return bend ? back.cotangent * back.input(0) * bend : bend;
    });
  }
};

}  // namespace skipgrad::detail
