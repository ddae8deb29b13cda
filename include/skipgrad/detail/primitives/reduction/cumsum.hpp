#pragma once

#include "skipgrad/detail/primitives/entrywise/checked.hpp"

namespace skipgrad::detail {

/// Live up to and including the last live entry along an axis.
Mask up_to_last(Mask mask, int axis);

/// Running sums of [rows, length, width] along the middle axis. Floats are summed as doubles. For bool they are
/// running ors.
struct RunningSum {
  static constexpr const char* kName = "cumsum";
  bool backwards;
  SKIPGRAD_ATTRIBUTES(backwards)

  void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes;
    const Value g = back.cotangent;
    back.gradients[0] =
        emit(RunningSum{!backwards}, g.type(),
             {.operands = {fill_rows(g, axis)}, .live = needs(back.result, 0, g.live()), .row_axes = axis});
  }

  Mask needs(Value result, int /*input*/, Mask demand) const {
    return feeding(demand, result.shape(), result.node().row_axes);
  }
  static bool mixes(Value result, int /*input*/, int axis) { return axis == result.node().row_axes; }

  /// The entries that go into some sums.
  Mask feeding(Mask sums, const Shape& shape, int axis) const {
    const auto turned = [&](Mask mask) { return backwards ? flip_mask(mask, axis, shape[axis]) : mask; };
    return turned(up_to_last(turned(sums), axis));
  }
};

Value running_sum_of_rows(Value x, int axis, bool backwards, Mask live);

/// Running sums along a masked axis, over the rows that are stored. Its input has zeros in the others.
struct RunningSumOfRows : RunningSum {
  static constexpr const char* kName = "cumsum_of_rows";

  void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes - 1;
    const Mask reached = feeding(back.cotangent.live(), back.result.shape(), axis) & back.result.live();
    back.gradients[0] = running_sum_of_rows(back.cotangent, axis, !backwards, reached);
  }

  static Mask needs(Value /*result*/, int /*input*/, Mask demand) { return demand; }
  static bool mixes(Value result, int /*input*/, int axis) { return axis == result.node().row_axes - 1; }
};

/// Widens the demand on a RunningSumOfRows to all the rows that go into a sum.
struct NeedEarlierRows {
  static constexpr const char* kName = "need_earlier_rows";
  static constexpr Traits kTraits{.role = Role::view};
  bool backwards;
  int axis;
  SKIPGRAD_ATTRIBUTES(backwards, axis)
  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
  Mask needs(Value result, int /*input*/, Mask demand) const {
    return RunningSum{backwards}.feeding(demand, result.shape(), axis);
  }
};

inline Value running_sum_of_rows(Value x, int axis, bool backwards, Mask live) {
  const Mask rows = any_over(live, x.shape(), x.shape().before(axis + 1));
  const Value filled = zero_fill(x, any_over(live, x.shape(), x.shape().before(axis)));
  const Value sums =
      emit(RunningSumOfRows{{backwards}}, x.type(), {.operands = {filled}, .live = rows, .row_axes = axis + 1});
  return emit(NeedEarlierRows{backwards, axis}, x.type(), {.operands = {sums}, .live = live});
}

struct RunningOr {
  static constexpr const char* kName = "mask_up_to_last";
  static constexpr Traits kTraits{.merges = true};
};

struct UpToLast {
  static constexpr const char* kName = "up_to_last";
  int axis;
  SKIPGRAD_ATTRIBUTES(axis)

  Mask derive(Mask mask) const { return up_to_last(mask, axis); }
};

inline Mask up_to_last(Mask mask, int axis) {
  const auto varies = [&](Value atom) { return extent(atom.shape(), axis) != 1; };
  return reduce_atoms(mask, varies, [&](Value part) {
    const Mask made = derived_mask(RunningOr{}, part.shape(), {.operands = {part}, .row_axes = axis});
    return diagram::with_origin(made, {{part.id}, UpToLast{axis}});
  });
}

SKIPGRAD_API Value cumsum(Value x, int axis) {
  if (x.dtype() == DType::i32) return cast(cumsum(widened(x), axis), DType::i32, "cumsum");
  axis = x.shape().resolve(axis, "cumsum");
  if (axis < x.rank() - 1 && varies_along(x.live(), axis)) return running_sum_of_rows(x, axis, false, x.live());
  return emit(RunningSum{false}, x.type(), {.operands = {fill_rows(x, axis)}, .live = x.live(), .row_axes = axis});
}

}  // namespace skipgrad::detail
