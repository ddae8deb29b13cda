#pragma once

#include "skipgrad/detail/primitives/movement/strided.hpp"

namespace skipgrad::detail {

/// Inputs: one flag per row; what to take where it is false; and where it is true. Either may be a scalar.
struct Where {
  static constexpr const char* kName = "where";
  static constexpr Traits kTraits{.entrywise = true};

  static void gradient(Backward& back) {
    const Mask flags = raw_mask(back.input(0));
    back.give(1, [&] { return restrict(back.cotangent, ~flags); });
    back.give(2, [&] { return restrict(back.cotangent, flags); });
  }

  static Mask needs(Value result, int input, Mask demand) {
    const Mask flags = raw_mask(result.input(0));
    const Mask chosen = input == 0 ? kAll : input == 1 ? ~flags : flags;
    return any_over(demand & chosen, result.shape(), result.input(input).shape());
  }
};

/// A Where that takes 0 where the flag is false. It is a view, if its last input stores no row outside its first.
struct ZeroFill : Where {
  static constexpr const char* kName = "unmask";
};

/// A Where whose last input is live on no other rows than those that it gives. It fetches them from where they are
/// stored, and may leave the others where they are.
struct ReplaceWhere : Where {
  static constexpr const char* kName = "replace_where";
};

inline Value emit_where(Mask flags, Value yes, Value no, const Shape& shape, Mask live, bool is_zero_fill = false) {
  if (!is_zero_fill && is_wide(shape_of(flags))) flags = flags & steady_part(live, along_axis(shape.rank() - 1));
  const int axes = std::max(shape_of(flags).rank(), row_axes_of(shape));
  Node node{.operands = {spread(flags, shape.before(axes))}, .live = live, .row_axes = axes};
  bool has_scalar = false;
  for (const Value side : {no, yes}) {
    const bool is_scalar = side.shape().size() == 1 && side.shape() != shape;
    has_scalar = has_scalar || is_scalar;
    node.operands.push_back(is_scalar ? whole(side) : expand(side, shape));
  }
  const bool picks_rows = axes < shape.rank() && shape_of(flags).rank() > 0;
  if (!has_scalar && picks_rows && implies(yes.live(), flags)) {
    node.operands[2].read = Read::lookup;
    return emit(ReplaceWhere{}, {shape, yes.dtype()}, node);
  }
  return emit(is_zero_fill ? Op(ZeroFill{}) : Op(Where{}), {shape, yes.dtype()}, node);
}

/// Each entry has the liveness of the one chosen.
SKIPGRAD_API Value where(Mask flags, Value yes, Value no, const Shape& shape, Mask live = kAll) {
  if (yes.shape().size() != 1) yes = with_rank(yes, shape.rank());
  if (no.shape().size() != 1) no = with_rank(no, shape.rank());
  return emit_where(flags, yes, no, shape, choose(flags, yes.live(), no.live()) & live);
}

/// Live on `onto`, and zero where `x` is dead.
inline Value zero_fill(Value x, Mask onto = kAll) {
  if (spares_zeros(x, onto)) x = x.input(0);
  if (implies(onto, x.live())) return with_mask(x, onto);
  return emit_where(x.live(), x, scalar(x.dtype(), 0), x.shape(), onto, true);
}

/// Makes the mask no finer than the first `axes` axes, for a kernel that reads whole rows.
inline Value fill_rows(Value x, int axes) { return zero_fill(x, live_rows(x, axes)); }

/// A copy that is a view, if its input is stored in that way already.
struct ByRows : Copy {
  static constexpr const char* kName = "by_rows";
};

/// Stores whole rows, each in one piece, for a kernel that finds them by a lookup.
inline Value by_rows(Value x, int axes) {
  x = fill_rows(x, axes);
  return emit(ByRows{}, x.type(), {.operands = {x}, .live = x.live(), .row_axes = axes});
}

inline Value by_positions(Value x) { return by_rows(x, x.rank() - 1); }

inline Value unmask(Value x, Value fill) { return where(x.live(), x, fill, x.shape()); }

SKIPGRAD_API Value checked_unmask(Value x, double fill) {
  const Value filled = fill == 0 ? zero_fill(x) : unmask(x, fill_value("unmask", x.dtype(), fill));
  return alias(filled, {.says = Remark::unmasked, .op = "unmask"});
}

/// The cotangents of an op's first `count` results, all live on the same rows, with zeros for those that are absent.
inline List<Value> aligned_cotangents(const Backward& back, int count) {
  Mask rows = kNone;
  for (const Value g : back.cotangents) rows = g ? rows | live_rows(g, back.result.node().row_axes) : rows;
  List<Value> aligned;
  for (int i = 0; i < count; ++i) {
    const Value g = back.cotangents[i];
    aligned.push_back(zero_fill(g ? g : full(back.result.dtype(), back.result.result(i).shape(), 0), rows));
  }
  return aligned;
}

}  // namespace skipgrad::detail
