#pragma once

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/exponentials.hpp"
#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"

namespace skipgrad::detail {

struct Atan2 : Binary {
  static constexpr const char* kName = "atan2";

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value squares = unary<formula::Square>(back.input(0)) + unary<formula::Square>(back.input(1));
    const Value scaled = zero_where_zero(back.cotangent / squares, squares);
    back.give(0, [&] { return scaled * back.input(1); });
    back.give(1, [&] { return -(scaled * back.input(0)); });
  }
};

SKIPGRAD_FUNC Value atan2(Value y, Value x) { return binary<formula::Atan2, Atan2>(y, x); }

struct LogAddExp : Binary {
  static constexpr const char* kName = "logaddexp";

  SKIPGRAD_COLD static void gradient(Backward& back) {
    for (const int i : {0, 1})
      back.give(i, [&] {
        return back.cotangent *
               unary<formula::Sigmoid>(binary<formula::Gap, Subtract>(back.input(i), back.input(1 - i)));
      });
  }
};

SKIPGRAD_FUNC Value logaddexp(Value a, Value b) { return binary<formula::LogAddExp, LogAddExp>(a, b); }

Value pow(Value base, Value exponent);

struct Pow : Binary {
  static constexpr const char* kName = "pow";

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value base = back.input(0);
    const Value exponent = back.input(1);
    back.give(0, [&] { return zero_where_zero(back.cotangent * exponent * pow(base, exponent + -1), exponent); });
    back.give(1, [&] { return zero_where_zero(back.cotangent * back.result * unary<formula::Log>(base), base); });
  }
};

SKIPGRAD_FUNC Value pow(Value base, Value exponent) { return binary<formula::Pow, Pow>(base, exponent); }

}  // namespace skipgrad::detail
