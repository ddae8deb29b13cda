#pragma once

// Ops that refuse some values: casts to int, and checks of a range. Only a live entry can be at fault.

#include <cmath>

#include "skipgrad/detail/primitives/entrywise/entrywise.hpp"

namespace skipgrad::detail {

/// The input of a kernel that may throw: 0 in dead entries, and in a branch that is off.
inline Value for_checking(Value x) {
  return zero_fill(
      emit(MaskView{}, x.type(), {.operands = {x}, .live = x.live()}));  // a new node takes the branches' mask
}

/// Such a kernel needs whole rows, so that it never judges an entry that was left uncomputed.
inline Mask whole_rows(Value result, Mask demand) {
  return any_over(demand, result.shape(), result.shape().before(result.node().row_axes));
}

struct Allowed {
  const char* what;
  double low;
  double high;
  bool nan = false;  // passes, to stay visible in the result
  SKIPGRAD_ATTRIBUTES(what, low, high, nan)
};

struct CheckRange {
  static constexpr const char* kName = "check_range";
  static constexpr Traits kTraits{.entrywise = true};
  Allowed allowed;
  SKIPGRAD_ATTRIBUTES(allowed)

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
  static Mask needs(Value result, int /*input*/, Mask demand) { return whole_rows(result, demand); }
};

/// `x` as it is. The range must include 0.
inline Value checked(const char* op, Value x, const Allowed& allowed) {
  return emit(Op(CheckRange{allowed}, op), x.type(),
              {.operands = {for_checking(x)}, .live = x.live(), .row_axes = row_axes_of(x.shape())});
}

/// An error is reported under the name `op`.
Value cast(Value x, DType to, const char* op = "cast");

struct Cast {
  static constexpr const char* kName = "cast";
  static constexpr Traits kTraits{.entrywise = true};

  static bool may_fail(DType from, DType to) { return to == DType::i32 && is_real(from); }

  static void gradient(Backward& back) { back.gradients[0] = cast(back.cotangent, back.input(0).dtype()); }

  static std::optional<Mask> needs(Value result, int /*input*/, Mask demand) {
    return may_fail(result.input(0).dtype(), result.dtype()) ? std::optional(whole_rows(result, demand)) : std::nullopt;
  }
};

SKIPGRAD_API Value cast(Value x, DType to, const char* op) {
  if (x.dtype() == to) return x;
  return emit(Op(Cast{}, op), {x.shape(), to},
              {.operands = {Cast::may_fail(x.dtype(), to) ? for_checking(x) : x},
               .live = x.live(),
               .row_axes = row_axes_of(x.shape())});
}

/// Ints are added and multiplied as doubles, in which a result that fits an int is exact. The cast back finds overflow.
inline Value widened(Value x) { return cast(x, DType::f64); }

}  // namespace skipgrad::detail
