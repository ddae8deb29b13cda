#pragma once

// Recurrences along the last axis, which a kernel runs within each row. Each entry of a result is the state before that
// entry has been taken in.

#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"
#include "skipgrad/detail/primitives/reduction/softmax.hpp"

namespace skipgrad::detail {

Value linear_recurrence(Value factors, Value terms, bool backwards);

/// The entries that come before some entry of `mask`, when the last axis is walked in the given direction.
inline Mask before_some(Mask mask, const Shape& shape, bool backwards) {
  const int axis = shape.rank() - 1;
  const Index size = shape[axis];
  if (size < 2) return kNone;
  const Mask up_to = RunningSum{backwards}.feeding(mask, shape, axis);
  return pad_mask(slice_mask(up_to, axis, backwards ? 0 : 1, size - 1), axis, backwards ? 1 : 0, size - 1, size);
}

/// The state starts at 0, and each entry makes it `factor * state + term`. Inputs: the factors, and the terms.
struct LinearRecurrence {
  static constexpr const char* kName = "linear_recurrence";
  static constexpr Traits kTraits{.fuses = true};
  bool backwards;
  SKIPGRAD_ATTRIBUTES(backwards)

  void gradient(Backward& back) const {
    const Value of_next_state = linear_recurrence(back.input(0), back.cotangent, !backwards);
    back.gradients[1] = of_next_state;
    back.give(0, [&] { return of_next_state * back.result; });
  }
};

/// It is live after a live term. A dead factor is 1, and so is one that comes before any term, as it may be NaN.
inline Value linear_recurrence(Value factors, Value terms, bool backwards) {
  const int axis = terms.rank() - 1;
  const Mask started = before_some(terms.live(), terms.shape(), !backwards);
  const Mask rows = live_rows(terms, axis);
  const Value safe = where(started & factors.live(), factors, scalar(terms.dtype(), 1), terms.shape(), rows);
  const Value states = emit(LinearRecurrence{backwards}, terms.type(),
                            {.operands = {safe, zero_fill(terms, rows)}, .live = rows, .row_axes = axis});
  return restrict(states, started);
}

/// The state is the logarithm of the sum of the exponentials so far. Its input has minus infinity for dead entries.
struct LogSumExpBefore {
  static constexpr const char* kName = "logcumsumexp";
  static constexpr Traits kTraits{.fuses = true};
  Mask entries;  // the live ones
  SKIPGRAD_ATTRIBUTES(entries)

  /// Each entry makes the state `logaddexp(entry, state)`, and the two share its cotangent as they do there.
  void gradient(Backward& back) const {
    const Value x = restrict(back.input(0), entries);
    const Value before = back.result;
    const Value of_next_state = linear_recurrence(sigmoid(binary<Gap>(before, x)), back.cotangent, true);
    back.gradients[0] = of_next_state * sigmoid(binary<Gap>(x, before));
  }
};

inline Value logcumsumexp_within_rows(Value x) {
  const Value filled = scores_by_rows(x);
  const Value before = emit(LogSumExpBefore{x.live()}, x.type(),
                            {.operands = {filled}, .live = filled.live(), .row_axes = x.rank() - 1});
  return logaddexp(x, before);
}

}  // namespace skipgrad::detail
