#pragma once

// Ops that address entries by index.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/entrywise/checked.hpp"

namespace skipgrad::detail {

Value gather(Value x, int axis, Value index);
Value move_by_index(Value data, int axis, Value index, Mask live, const Shape& table, bool scatters, const char* name);

/// Moves entries between a table [rows, length, width] and picks [rows, count, width], by an index of the picks' shape.
/// Inputs: the index; whether each entry of it is live; and the table to gather from, or the picks to scatter.
struct MoveByIndex {
  static constexpr const char* kName = "move_by_index";
  static constexpr Traits kTraits{.fuses = true};
  bool scatters;
  SKIPGRAD_ATTRIBUTES(scatters)

  /// The places that are scattered to are not the picks' own.
  int source_axis(Value result, int /*input*/, int axis) const {
    return scatters && axis == result.node().row_axes ? -1 : axis;
  }
  static bool mixes(Value result, int /*input*/, int axis) { return axis == result.node().row_axes; }

  void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes;
    const Value index = back.input(0);
    const Value g = back.cotangent;
    if (scatters) {
      back.gradients[2] = gather(g, axis, restrict(index, raw_mask(back.input(1))));
      return;
    }
    const auto scatter = [&](Value picks) {
      return move_by_index(picks, axis, index, g.live(), back.input(2).shape(), true, "scatter_add");
    };
    // An entry that nothing picked has no gradient, which matters if what made it is NaN.
    const Value picked = scatter(spread(g.live(), index.shape()));
    const Value sums = scatter(g);
    back.gradients[2] = masked_zeros(sums, axis, sums.live() & as_mask(picked));
  }
};

/// Only the picks that are `live` move. The result is live on the rows that have one.
inline Value move_by_index(Value data, int axis, Value index, Mask live, const Shape& table, bool scatters,
                           const char* name) {
  return emit(Op(MoveByIndex{scatters}, name), {scatters ? table : index.shape(), data.dtype()},
              {.operands = {index, spread(live, index.shape()), data},
               .live = any_over(live, index.shape(), table.before(axis)),
               .row_axes = axis});
}

inline int index_axis(const char* op, const Shape& table, int axis, const Shape& index) {
  axis = table.resolve(axis, op);
  if (index.rank() != table.rank() || index.without(axis) != table.without(axis)) {
    fail(op,
         {"an index of ", index, " must match ", table, " on every axis but ", axis, ". Use expand to broadcast it."});
  }
  return axis;
}

/// Where an index picks a live entry of a table of this shape and mask.
inline Mask live_picks(Mask table_live, const Shape& table, int axis, Value index) {
  const Mask live = index.live() & any_over(table_live, table, table.with(axis, 1));
  if (!varies_along(table_live, axis)) return live;
  // False in an empty line, or it would look like a mask on rows once the "any" above has been absorbed.
  return live &
         ~raw_mask(zero_fill(move_by_index(spread(~table_live, table), axis, index, live, table, false, "gather")));
}

Value gather_rows(Value x, Value index, Mask live);

/// The transpose of GatherRows. Inputs: the index; which of it is live; and the rows. It writes picked rows alone.
struct ScatterRows {
  static constexpr const char* kName = "scatter_rows";

  static void gradient(Backward& back) {
    const Value index = restrict(back.input(0), raw_mask(back.input(1)));
    const Value g = fill_rows(back.cotangent, index.rank());
    back.gradients[2] =
        gather_rows(g, index, live_picks(g.live(), g.shape().before(index.rank()), index.rank() - 1, index));
  }

  static Mask needs(Value result, int /*input*/, Mask demand) { return whole_rows(result, demand); }

  /// The places that are scattered to are not the rows' own.
  static int source_axis(Value result, int input, int axis) {
    const int row_axes = result.node().row_axes;
    return axis < row_axes || (input == 2 && axis > row_axes) ? axis : -1;
  }
  static bool mixes(Value result, int /*input*/, int axis) { return axis == result.node().row_axes; }
};

/// Adds live rows, [rows..., count, ...], into a table by an index of [rows..., count]. It is live where one arrives.
inline Value scatter_rows(Value rows, Value index, const Type& table) {
  const int axis = index.rank() - 1;
  rows = by_rows(rows, axis + 1);
  const Value sums = emit(ScatterRows{}, table,
                          {.operands = {index, spread(rows.live(), index.shape()), looked_up(rows)},
                           .live = live_rows(rows, axis),
                           .row_axes = axis});
  const Value picked = move_by_index(full(DType::boolean, index.shape(), 1), axis, index, rows.live(),
                                     table.shape.before(axis + 1), true, "scatter_add");
  return by_rows(restrict(sums, as_mask(picked)), axis + 1);
}

/// Picks whole rows, [rows..., length, ...], by an index of [rows..., count]. Inputs: the index, and the table.
struct GatherRows {
  static constexpr const char* kName = "gather_rows";

  static void gradient(Backward& back) {
    back.gradients[1] = scatter_rows(back.cotangent, back.input(0), back.input(1).type());
  }

  static std::optional<Mask> needs(Value result, int input, Mask demand) {
    if (input == 0) return std::nullopt;
    return any_over(demand, result.shape(), result.shape().before(result.node().row_axes - 1));
  }

  static int source_axis(Value result, int input, int axis) {
    const int row_axes = result.node().row_axes;
    if (input == 0) return axis < row_axes ? axis : -1;
    return axis == row_axes - 1 ? -1 : axis;
  }
  static bool mixes(Value result, int input, int axis) { return input == 1 && axis == result.node().row_axes - 1; }
};

inline Value gather_rows(Value x, Value index, Mask live) {
  return emit(GatherRows{}, {index.shape() + x.shape().from(index.rank()), x.dtype()},
              {.operands = {zero_fill(restrict(index, live)), looked_up(x)}, .live = live, .row_axes = index.rank()});
}

/// An index over the axes up to `axis`, if it was expanded along all the later ones.
inline Value index_of_rows(Value index, int axis) {
  Value made = index;
  while (made.is<MaskView>()) made = made.input(0);
  if (!made.is<Expand>() || made.input(0).shape().from(axis + 1).size() != 1 ||
      shape_of(index.live()).rank() > axis + 1)
    return {};
  return restrict(
      expand(reshape(made.input(0), made.input(0).shape().before(axis + 1)), index.shape().before(axis + 1)),
      index.live());
}

SKIPGRAD_API Value gather(Value x, int axis, Value index) {
  axis = index_axis("gather", x.shape(), axis, index.shape());
  if (axis < x.rank() - 1 && shape_of(x.live()).rank() <= axis + 1 && x.shape().size() > 0) {
    if (const Value rows = index_of_rows(index, axis))
      return gather_rows(x, rows, live_picks(x.live(), x.shape().before(axis + 1), axis, rows));
  }
  const Mask live = live_picks(x.live(), x.shape(), axis, index);
  return restrict(move_by_index(x, axis, index, live, x.shape(), false, "gather"), live);
}

inline Value scatter_add(Value x, int axis, Value index, Value source) {
  axis = index_axis("scatter_add", x.shape(), axis, index.shape());
  if (source.shape() != index.shape())
    fail("scatter_add", {"the source is ", source.shape(), ", but the index is ", index.shape(), "."});
  if (x.dtype() == DType::i32)
    return cast(scatter_add(widened(x), axis, index, widened(source)), DType::i32, "scatter_add");
  const Mask live = index.live() & source.live() & any_over(x.live(), x.shape(), x.shape().with(axis, 1));
  const bool has_whole_rows = std::max(shape_of(x.live()).rank(), shape_of(live).rank()) <= axis + 1;
  if (axis < x.rank() - 1 && has_whole_rows && x.shape().size() > 0 && source.shape().size() > 0) {
    if (const Value rows = index_of_rows(index, axis))
      return x + zero_fill(scatter_rows(restrict(source, live), zero_fill(rows), x.type()), x.live());
  }
  return x + zero_fill(move_by_index(source, axis, index, live, x.shape(), true, "scatter_add"));
}

}  // namespace skipgrad::detail
