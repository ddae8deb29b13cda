#pragma once

// Comparisons and logic: how masks are made inside a graph.

#include <functional>

#include "skipgrad/detail/primitives/entrywise/checked.hpp"

namespace skipgrad::detail {

template <class Test>
struct Compare : Paired {
  static constexpr const char* kName = Test::kName;

  static std::string describe() { return {}; }  // the operands decide the rest

  void run(const Call& call) const {
    const Entries e = entries(call, 0);
    with_element(call.in_row(0).dtype, [&]<class T>(T) {
      e.for_each_span<T>([out = call.out<bool>(), a_step = e.a.column, b_step = e.b.column](Index count, const T* a,
                                                                                            const T* b, Index at) {
        map_spans(count, out + at, Test(), Span<T>(a, a_step), Span<T>(b, b_step));
      });
    });
  }
};

struct Less : std::less<> {
  static constexpr const char* kName = "less";
};

struct LessEqual : std::less_equal<> {
  static constexpr const char* kName = "less_equal";
};

struct Equal : std::equal_to<> {
  static constexpr const char* kName = "equal";
};

struct NotEqual : std::not_equal_to<> {
  static constexpr const char* kName = "not_equal";
};

template <class Test>
Value compare(Value a, Value b) {
  const Pairing pairing("compare", a, b);
  return emit(Compare<Test>{pairing.op}, {pairing.shape, DType::boolean}, pairing.node);
}

SKIPGRAD_FUNC Value less(Value a, Value b) { return compare<Less>(a, b); }
SKIPGRAD_FUNC Value less_equal(Value a, Value b) { return compare<LessEqual>(a, b); }
SKIPGRAD_FUNC Value equal(Value a, Value b) { return compare<Equal>(a, b); }
SKIPGRAD_FUNC Value not_equal(Value a, Value b) { return compare<NotEqual>(a, b); }

/// Logic goes through the algebra of masks, which then still knows that `a && b` implies `a`.
SKIPGRAD_FUNC Value combine_flags(Value a, Value b, Mask (*combine)(Mask, Mask)) {
  const Shape shape = broadcast("logic", a.shape(), b.shape());
  if (a.shape().size() != 1) a = with_rank(a, shape.rank());
  if (b.shape().size() != 1) b = with_rank(b, shape.rank());
  const Value flags = spread(combine(raw_mask(a), raw_mask(b)), shape);
  return alias(restrict(flags, a.live() & b.live()),
               {.says = Remark::logic, .first = with_rank(a, shape.rank()), .second = with_rank(b, shape.rank())});
}

SKIPGRAD_FUNC Value logical_and(Value a, Value b) {
  return combine_flags(a, b, [](Mask x, Mask y) { return x & y; });
}
SKIPGRAD_FUNC Value logical_or(Value a, Value b) {
  return combine_flags(a, b, [](Mask x, Mask y) { return x | y; });
}
SKIPGRAD_FUNC Value logical_not(Value a) {
  return combine_flags(a, a, [](Mask x, Mask /*same*/) { return ~x; });
}

}  // namespace skipgrad::detail
