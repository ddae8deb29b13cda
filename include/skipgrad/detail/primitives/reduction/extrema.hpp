#pragma once

// Reductions that need the largest live entry, and others built on reductions.

#include "skipgrad/detail/primitives/entrywise/bounds.hpp"
#include "skipgrad/detail/primitives/entrywise/exponentials.hpp"
#include "skipgrad/detail/primitives/entrywise/logic.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// [rows, length, width] to [rows, width]. Inputs: the values, perhaps by a lookup; and perhaps which of [rows, length]
/// are live. NaN wins, and of equals the first.
struct Extreme {
  static constexpr const char* kName = "extreme";
  static constexpr Traits kTraits{.constant = true, .fuses = true};
  bool largest;
  bool position;
  Index length;
  SKIPGRAD_ATTRIBUTES(largest, position, length)

  const char* name() const { return position ? (largest ? "argmax" : "argmin") : (largest ? "max" : "min"); }
  static Mask needs(Value result, int /*input*/, Mask demand) {
    return any_over(demand, result.shape(), result.shape().before(result.node().row_axes));
  }
};

/// Over some adjacent axes, which it keeps with size 1. The mask must not vary after them.
inline Value extreme_along(Value x, Range axes, bool largest, bool position) {
  const auto first = static_cast<int>(axes.begin);
  const auto end = static_cast<int>(axes.end);
  const Shape lines = x.shape().before(end);
  const bool is_ragged = shape_of(x.live()).rank() > first;
  const Extreme op{largest, position, lines.from(first).size()};
  return emit(Op(op, op.name()),
              {padded(lines.before(first), end) + x.shape().from(end), position ? DType::i32 : x.dtype()},
              {.operands = {is_ragged && end < x.rank() ? looked_up(by_rows(x, end)) : x,
                            is_ragged ? spread(x.live(), lines) : unread(value_of(kAll))},
               .live = live_rows(x, first),
               .row_axes = first});
}

/// In the shape `reduced.kept`, with no gradient. A position counts through all the reduced axes.
inline Value extreme(Value x, const Reduced& reduced, bool largest, bool position) {
  // Said of the axes as they are, an "any" is known to hold wherever `x` is live.
  const Mask live = any_over(x.live(), x.shape(), reduced.kept);
  const int masked = shape_of(x.live()).rank();
  int end = x.rank();
  while (end > 0 && !reduced.reduces[end - 1]) --end;
  int first = end;
  while (first > 0 && reduced.reduces[first - 1] && (position || first != masked || first == end)) --first;
  const bool is_last_run = std::none_of(reduced.reduces.begin(), reduced.reduces.begin() + first, std::identity());
  if (masked <= end && is_last_run) return with_mask(extreme_along(x, {first, end}, largest, position), live);
  if (masked <= end && !position) {
    Reduced rest = reduced;
    std::fill(rest.reduces.begin() + first, rest.reduces.end(), false);
    const Value part = with_mask(extreme_along(x, {first, end}, largest, false),
                                 any_over(x.live(), x.shape(), padded(x.shape().before(first), end)));
    return with_mask(extreme(part, rest, largest, false), live);
  }
  List<int> order;
  int kept = 0;
  for (const bool reduces : {false, true}) {
    kept = static_cast<int>(order.size());
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (reduced.reduces[axis] == reduces) order.push_back(axis);
    }
  }
  return with_mask(reshape(extreme_along(permute(x, order), {kept, x.rank()}, largest, position), reduced.kept), live);
}

/// Views `reduced`, which was found from `x`, under a kind that gives the whole reduction's gradient.
inline Value with_gradient(const Op& op, Value x, Value reduced) {
  return emit(op, reduced.type(), {.operands = {x, stop_gradient(reduced)}, .live = reduced.live()});
}

/// Unlike LessEqual, it is true if either operand is NaN.
struct NotLess : Comparison {
  static constexpr const char* kName = "not_less";
};

/// Counts the true flags of a wide mask, along the axes on which its result has size 1. It reads the stored rows.
struct CountFlags {
  static constexpr const char* kName = "count_flags";
  static constexpr Traits kTraits{.entrywise = true};
};

/// A `count_live` for a mask on single entries, which does not turn each flag into a number first.
inline Value count_winners(Value winners, const Shape& kept) {
  const Shape& shape = winners.shape();
  const bool fits_ints = shape.size() <= std::numeric_limits<int>::max();
  if (!is_wide(shape) || !fits_ints) return count_live(winners, kept, winners.dtype());
  const Value counts = emit(CountFlags{}, {kept, DType::i32}, {.operands = {looked_up(spread(winners.live(), shape))}});
  return cast(counts, winners.dtype(), "live_count");
}

/// Equal extremes share the gradient.
struct SharedExtreme {
  static constexpr const char* kName = "shared_extreme";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};
  bool largest;
  SKIPGRAD_ATTRIBUTES(largest)

  void gradient(Backward& back) const {
    const Value x = back.input(0);
    const Value found = back.input(1);
    const Value winners = restrict(x, raw_mask(largest ? compare(NotLess{}, x, found) : compare(NotLess{}, found, x)));
    const Value share = back.cotangent / count_winners(winners, found.shape());
    back.gradients[0] = restrict(expand(share, x.shape()), winners.live());
  }
};

SKIPGRAD_API Value reduce_to_extreme(Value x, const AxisList& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "max" : "min", x.shape(), axes, keepdim);
  return reduced.finish(with_gradient(SharedExtreme{largest}, x, extreme(x, reduced, largest, false)));
}

SKIPGRAD_API Value position_of_extreme(Value x, const AxisList& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "argmax" : "argmin", x.shape(), axes, keepdim);
  return reduced.finish(extreme(x, reduced, largest, true));
}

/// What to take off `x` so that its exponentials stay in range: the largest entry, but finite. It has no gradient.
inline Value finite_top(Value x, const Reduced& reduced) {
  const double most = x.dtype() == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Value top = extreme(x, reduced, true, false);
  return minimum(maximum(top, scalar(x.dtype(), -most), 1), scalar(x.dtype(), most), 1);
}

SKIPGRAD_API Value logsumexp(Value x, const AxisList& axes, bool keepdim) {
  const Reduced reduced("logsumexp", x.shape(), axes, keepdim);
  const Value shift = finite_top(x, reduced);
  return reduced.finish(log_of_total(sum_to(exp(x - shift), reduced.kept)) + shift);
}

/// From a sum of squares, a power of two by which to scale the entries. It has no gradient.
struct NormScale : Binary {
  static constexpr const char* kName = "norm_scale";
};

struct Norm {
  static constexpr const char* kName = "norm";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};

  static void gradient(Backward& back) {
    back.gradients[0] = zero_where_zero(back.input(0) / back.result * back.cotangent, back.result);
  }
};

SKIPGRAD_API Value norm(Value x, const AxisList& axes, bool keepdim) {
  const Reduced reduced("norm", x.shape(), axes, keepdim);
  const auto squares = [&](Value entries) { return sum_to(square(entries), reduced.kept); };
  const Value scale = binary<NormScale>(squares(x), scalar(x.dtype(), 1));
  return reduced.finish(with_gradient(Norm{}, x, sqrt(squares(x * scale)) / scale));
}

SKIPGRAD_API Value variance(Value x, const AxisList& axes, bool keepdim, double correction) {
  const Reduced reduced("var", x.shape(), axes, keepdim);
  const Value squares = sum_to(square(centred(x, axes)), reduced.kept);
  const Value count = count_live(x, reduced.kept, x.dtype());
  return reduced.finish(squares / maximum(count + -correction, scalar(x.dtype(), 0), 1));
}

}  // namespace skipgrad::detail
