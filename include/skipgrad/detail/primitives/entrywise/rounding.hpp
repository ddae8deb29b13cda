#pragma once

#include "skipgrad/detail/primitives/entrywise/unary.hpp"

namespace skipgrad::detail {

struct Round : PiecewiseLinear<Round> {
  static constexpr const char* kName = "round";
  static constexpr const char* kDerivativeName = "round_gradient";
  static constexpr bool kSavesResult = true;
};

SKIPGRAD_API Value round(Value x) { return unary<Round>(x); }

struct Floor : PiecewiseLinear<Floor> {
  static constexpr const char* kName = "floor";
  static constexpr const char* kDerivativeName = "floor_gradient";
  static constexpr bool kSavesResult = true;
};

SKIPGRAD_API Value floor(Value x) { return unary<Floor>(x); }

struct Ceil : PiecewiseLinear<Ceil> {
  static constexpr const char* kName = "ceil";
  static constexpr const char* kDerivativeName = "ceil_gradient";
  static constexpr bool kSavesResult = true;
};

SKIPGRAD_API Value ceil(Value x) { return unary<Ceil>(x); }

struct Sign : PiecewiseLinear<Sign> {
  static constexpr const char* kName = "sign";
  static constexpr const char* kDerivativeName = "sign_gradient";
  static constexpr bool kSavesResult = true;
};

SKIPGRAD_API Value sign(Value x) { return unary<Sign>(x); }

struct Remainder : Binary {
  static constexpr const char* kName = "remainder";

  static void gradient(Backward& back) {
    back.gradients[0] = back.cotangent;
    back.give(1, [&] { return back.cotangent * round((back.result - back.input(0)) / back.input(1)); });
  }
};

SKIPGRAD_API Value remainder(Value a, Value b) { return arithmetic<Remainder>(a, b); }

}  // namespace skipgrad::detail
