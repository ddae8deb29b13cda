#pragma once

// Comparisons and logic: how masks are made inside a graph.

#include "skipgrad/detail/primitives/entrywise/checked.hpp"

namespace skipgrad::detail {

struct Comparison {
  static constexpr Traits kTraits{.entrywise = true};
};

struct Less : Comparison {
  static constexpr const char* kName = "less";
};

struct LessEqual : Comparison {
  static constexpr const char* kName = "less_equal";
};

struct Equal : Comparison {
  static constexpr const char* kName = "equal";
};

struct NotEqual : Comparison {
  static constexpr const char* kName = "not_equal";
};

inline Value compare(const Op& op, Value a, Value b) { return emit_pair(op, "compare", a, b, DType::boolean); }

SKIPGRAD_API Value less(Value a, Value b) { return compare(Less{}, a, b); }
SKIPGRAD_API Value less_equal(Value a, Value b) { return compare(LessEqual{}, a, b); }
SKIPGRAD_API Value equal(Value a, Value b) { return compare(Equal{}, a, b); }
SKIPGRAD_API Value not_equal(Value a, Value b) { return compare(NotEqual{}, a, b); }

/// Logic goes through the algebra of masks, which then still knows that `a && b` implies `a`.
inline Value combine_flags(Value a, Value b, Mask (*combine)(Mask, Mask)) {
  const Shape shape = broadcast("logic", a.shape(), b.shape());
  if (a.shape().size() != 1) a = with_rank(a, shape.rank());
  if (b.shape().size() != 1) b = with_rank(b, shape.rank());
  const Value flags = spread(combine(raw_mask(a), raw_mask(b)), shape);
  return alias(restrict(flags, a.live() & b.live()),
               {.says = Remark::logic, .first = with_rank(a, shape.rank()), .second = with_rank(b, shape.rank())});
}

SKIPGRAD_API Value logical_and(Value a, Value b) {
  return combine_flags(a, b, [](Mask x, Mask y) { return x & y; });
}
SKIPGRAD_API Value logical_or(Value a, Value b) {
  return combine_flags(a, b, [](Mask x, Mask y) { return x | y; });
}
SKIPGRAD_API Value logical_not(Value a) {
  return combine_flags(a, a, [](Mask x, Mask /*same*/) { return ~x; });
}

}  // namespace skipgrad::detail
