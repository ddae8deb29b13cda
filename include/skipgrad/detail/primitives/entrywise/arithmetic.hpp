#pragma once

#include "skipgrad/detail/primitives/entrywise/checked.hpp"
#include "skipgrad/detail/primitives/entrywise/logic.hpp"

namespace skipgrad::detail {

Value operator*(Value a, Value b);
Value operator/(Value a, Value b);

/// A Value, and nothing that only converts to one. Operators on it do not compete with those of Vars.
struct OnlyValue : Value {
  OnlyValue(Value value) : Value(value) {}
};

SKIPGRAD_API Value operator*(OnlyValue a, double b) { return a * scalar(a.dtype(), b); }
SKIPGRAD_API Value operator-(OnlyValue x) { return x * -1; }

struct Add : Binary {
  static constexpr const char* kName = "add";

  static void gradient(Backward& back) { back.gradients[0] = back.gradients[1] = back.cotangent; }
};

struct Subtract : Binary {
  static constexpr const char* kName = "subtract";

  static void gradient(Backward& back) {
    back.gradients[0] = back.cotangent;
    back.give(1, [&] { return -back.cotangent; });
  }
};

struct Multiply : Binary {
  static constexpr const char* kName = "multiply";

  static void gradient(Backward& back) {
    for (const int i : {0, 1}) back.give(i, [&] { return back.cotangent * back.input(1 - i); });
  }
};

struct Divide : Binary {
  static constexpr const char* kName = "divide";

  static void gradient(Backward& back) {
    const Value scaled = back.gradients[0] = back.cotangent / back.input(1);
    back.give(1, [&] { return -(scaled * back.result); });
  }
};

/// On reals or ints.
template <class K>
Value arithmetic(Value a, Value b) {
  if (a.dtype() != DType::i32) return binary<K>(a, b);
  const Value left = widened(a);
  return cast(binary<K>(left, widened(b)), DType::i32, K::kName);
}

SKIPGRAD_API Value operator+(Value a, Value b) { return arithmetic<Add>(a, b); }
SKIPGRAD_API Value operator-(Value a, Value b) { return arithmetic<Subtract>(a, b); }
SKIPGRAD_API Value operator*(Value a, Value b) { return arithmetic<Multiply>(a, b); }
SKIPGRAD_API Value operator/(Value a, Value b) { return binary<Divide>(a, b); }
SKIPGRAD_API Value operator+(OnlyValue a, double b) { return a + scalar(a.dtype(), b); }
SKIPGRAD_API Value operator-(double a, OnlyValue b) { return scalar(b.dtype(), a) - b; }

struct ZeroWhereZero : Binary {
  static constexpr const char* kName = "zero_where_zero";

  /// There is none where the formula was left out, so that its NaN does not come back.
  static void gradient(Backward& back) {
    back.give(0, [&] {
      return restrict(back.cotangent, raw_mask(not_equal(back.input(1), scalar(back.result.dtype(), 0))));
    });
  }
};

/// For gradients whose formula gives NaN at a point where their limit, or convention, is 0.
inline Value zero_where_zero(Value x, Value test) { return binary<ZeroWhereZero>(x, test); }

/// `a | b`. A wide mask takes a pass to compute, so it is worth a search for one of the two that covers the other.
inline Mask live_in_either(Mask a, Mask b) {
  const bool are_wide = is_wide(shape_of(a)) && is_wide(shape_of(b));
  if (are_wide && implies(a, b)) return b;
  if (are_wide && implies(b, a)) return a;
  return a | b;
}

/// Values meet where both are live; cotangents add wherever either is. Either may be absent.
inline Value add_cotangents(Value a, Value b) {
  if (!a || a.live() == kNone) return b ? b : a;
  if (!b || b.live() == kNone) return a;
  const Mask either = live_in_either(a.live(), b.live());
  if (b.is<MaskedZeros>()) std::swap(a, b);
  if (a.is<MaskedZeros>() && a.shape() == b.shape()) {
    const int axes = a.as<MaskedZeros>().row_axes;
    if (b.is<MaskedZeros>() && b.as<MaskedZeros>().row_axes == axes) b = b.input(0);
    if (spares_zeros(a, b.live())) return masked_zeros(add_cotangents(a.input(0), b), axes, either);
  }
  if ((a.live() & b.live()) == kNone && a.shape() == b.shape()) {  // as from the two sides of a gate
    // A cotangent that the user gave may be the variable of a later derivative, which must still lead through it.
    const auto unmasked = [](Value x) {
      while (x.is<MaskView>() && !x.node().is_alias && !has_var(x)) x = x.input(0);
      return x;
    };
    if (unmasked(a) == unmasked(b)) return with_mask(unmasked(a), either);
    if (unmasked(b).live() != b.live() && unmasked(a).live() == a.live()) std::swap(a, b);
    if (shape_of(b.live()).rank() > 0) return emit_where(b.live(), b, a, a.shape(), either);
  }
  const Value first = zero_fill(a, either);
  return first + zero_fill(b, either);
}

}  // namespace skipgrad::detail
