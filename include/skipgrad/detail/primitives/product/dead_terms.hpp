#pragma once

// A product's kernel reads dead factors as 0, which is right unless the other factor is infinite or NaN. So where masks
// are finer than the rows that the kernel skips, the entries that came out as NaN are summed again, term by term.

#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

/// An operand of a product.
struct Factor {
  Value data;
  Mask live;
  List<int> axes;  // for each of its own: an axis of the result, or ~n for contracted axis n
};

/// Inputs: the product, and then each factor's data and mask.
struct LeaveOutDead {
  static constexpr const char* kName = "leave_out_dead";
  List<int> left_axes;  // as in Factor
  List<int> right_axes;
  Shape contracted;
  SKIPGRAD_ATTRIBUTES(left_axes, right_axes, contracted)

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }

  /// The product has asked for its factors already.
  static Mask needs(Value /*result*/, int input, Mask demand) { return input == 0 ? demand : kNone; }
  static int source_axis(Value /*result*/, int input, int axis) { return input == 0 ? axis : -1; }
};

/// The steps of the loops from `inner` out to the product's are contracted too.
inline Value leave_out_dead(Value product, const Factor& a, const Factor& b, const Shape& contracted,
                            Id inner = kNoId) {
  const Id frame = product.frame();
  if (inner == frame) inner = kNoId;
  return emit(LeaveOutDead{a.axes, b.axes, contracted}, product.type(),
              {.operands = {inner == kNoId ? product : looked_up(product), looked_up(a.data),
                            looked_up(value_of(a.live)), looked_up(b.data), looked_up(value_of(b.live))},
               .live = product.live(),
               .row_axes = row_axes_of(product.shape()),
               .frame = frame,
               .inner_frame = inner});
}

/// For Factor::axes: the first `count` axes of the result, or of the contracted ones, and then some more.
inline List<int> leading_axes(int count, bool contracted, const List<int>& more) {
  List<int> axes;
  for (int axis = 0; axis < count; ++axis) axes.push_back(contracted ? ~axis : axis);
  axes.append(more);
  return axes;
}

}  // namespace skipgrad::detail
