#pragma once

// Entry-wise minimum and maximum. They keep NaN. The setting is the first operand's share of the gradient in a tie.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"

namespace skipgrad::detail {

/// The first operand's share of the gradient of a maximum. It has no gradient itself.
struct ShareOfMaximum : Binary {
  static constexpr const char* kName = "share_of_maximum";
};

struct ShareOfMinimum : Binary {
  static constexpr const char* kName = "share_of_minimum";
};

template <class Share>
struct Bound : Binary {
  void gradient(Backward& back) const {
    for (const int i : {0, 1}) {
      back.give(i, [&] {
        const Value share =
            stop_gradient(binary<Share>(back.input(i), back.input(1 - i), i == 0 ? setting : 1 - setting));
        return zero_where_zero(back.cotangent * share, share);
      });
    }
  }
};

struct Maximum : Bound<ShareOfMaximum> {
  static constexpr const char* kName = "maximum";
};

struct Minimum : Bound<ShareOfMinimum> {
  static constexpr const char* kName = "minimum";
};

SKIPGRAD_API Value maximum(Value a, Value b, double tie) { return binary<Maximum>(a, b, tie); }
SKIPGRAD_API Value minimum(Value a, Value b, double tie) { return binary<Minimum>(a, b, tie); }

}  // namespace skipgrad::detail
