#pragma once

#include "skipgrad/detail/ir/mask_roots.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

/// The mask of a batch of matrices, transposed.
inline Mask transposed_mask(Mask mask, int batch_axes) {
  return permute_mask(mask, leading_axes(batch_axes, false, {batch_axes + 1, batch_axes}));
}

/// A batch of matrices, which are the stored ones or their transposes.
struct Matrices {
  Value stored;
  bool transposed;

  Mask turned(Mask mask) const { return transposed ? transposed_mask(mask, stored.rank() - 2) : mask; }
  Mask live() const { return turned(stored.live()); }
  Matrices within(Mask mask) const { return {restrict(stored, turned(mask)), transposed}; }
  Matrices transpose() const { return {stored, !transposed}; }
  Index size(int axis) const { return stored.shape()[transposed ? -3 - axis : axis]; }

  /// Where there is a live entry in each row, or in each column.
  Mask lines(bool rows) const {
    return turned(any_over(stored.live(), stored.shape(), stored.shape().with(rows == transposed ? -2 : -1, 1)));
  }
};

Value batched_product(Matrices a, Matrices b);

/// [batch..., height, depth] x [batch..., depth, columns], by the rows of the result. Once the gradients
/// are made, a pass may give it an operand that is broadcast along the batch.
struct BatchedMatmul {
  static constexpr const char* kName = "batched_matmul";
  static constexpr Traits kTraits{.multiplies = true};
  enum Input { kLeft, kRight, kDepthFlags, kColumnFlags };

  bool transposes_left;
  bool transposes_right;
  LiveFactors factors;
  SKIPGRAD_ATTRIBUTES(transposes_left, transposes_right, factors)

  bool is_transposed(int input) const { return input == kLeft ? transposes_left : transposes_right; }

  void gradient(Backward& back) const {
    const Matrices g{back.cotangent, false};
    const Matrices a = Matrices{back.input(kLeft), is_transposed(kLeft)}.within(factors.left & g.lines(true));
    const Matrices b = Matrices{back.input(kRight), is_transposed(kRight)}.within(factors.right & g.lines(false));
    // Each is live only where it has a term, so that what met no cotangent sends nothing further.
    const auto as_stored = [&](Input input, Matrices left, Matrices right) {
      if (is_transposed(input)) left = std::exchange(right, left.transpose()).transpose();
      return restrict(batched_product(left, right), left.lines(true) & right.lines(false));
    };
    back.give(kLeft, [&] { return as_stored(kLeft, g, b.transpose()); });
    back.give(kRight, [&] { return as_stored(kRight, a.transpose(), g); });
  }

  int source_axis(Value result, int input, int axis) const {
    const int axes = result.rank() - 2;
    if (axis < axes) return axis;
    if (input > kRight || axis != axes + input) return -1;
    return is_transposed(input) ? 2 * axes + 1 - axis : axis;
  }
  bool mixes(Value result, int input, int axis) const {
    return axis >= result.rank() - 2 && axis != source_axis(result, input, result.rank() - 2 + input);
  }

  Mask needs(Value result, int input, Mask demand) const {
    const bool same_rows = input == kLeft && !is_transposed(kLeft);
    return any_over(demand, result.shape(), result.shape().before(result.rank() - (same_rows ? 1 : 2)));
  }
};

/// Of operands with the same batch axes, under any masks.
inline Value batched_product(Matrices a, Matrices b) {
  const int axes = a.stored.rank() - 2;
  const Shape batch = a.stored.shape().before(axes);
  const Shape shape = batch + Shape{a.size(-2), b.size(-1)};
  const Index depth = a.size(-1);
  const Mask rows = uncontracted(a.live(), axes + 1);
  const Mask columns = uncontracted(b.live(), axes);
  const Mask a_depth = a.lines(false);
  const Mask b_depth = b.lines(true);
  const Mask terms = transposed_mask(a_depth, axes) & b_depth;
  // The kernel leaves out whole lines. Dead terms that differ from row to row, or from column to column, as under a
  // causal mask, must be zeros.
  const bool a_is_plain = implies(rows & a_depth, a.live());
  const bool b_is_plain = implies(columns & b_depth, b.live());
  const auto filled = [](Matrices m, bool is_plain) {
    return is_plain ? m.stored : fill_rows(m.stored, m.stored.rank() - 1);
  };
  const Value left = filled(a, a_is_plain);
  const Value right = filled(b, b_is_plain);
  const BatchedMatmul op{a.transposed, b.transposed, {a.live(), b.live()}};
  Value result = emit(op, {shape, left.dtype()},
                      {.operands = {looked_up(left), looked_up(right), looked_up(spread(terms, batch + Shape{depth})),
                                    looked_up(spread(columns, shape.with(axes, 1)))},
                       .live = any_over(rows & columns, shape, shape.before(axes + 1)),
                       .row_axes = axes + 1});
  if (!a_is_plain || !b_is_plain) {
    const auto factor = [&](Value data, Matrices m, int down, int across) {
      return Factor{data, m.stored.live(),
                    leading_axes(axes, false, m.transposed ? List{across, down} : List{down, across})};
    };
    result = leave_out_dead(result, factor(left, a, axes, ~0), factor(right, b, ~0, axes + 1), {depth});
  }
  return with_mask(result, rows & columns);
}

inline Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("matmul", {a.shape(), " x ", b.shape(), ": an operand is a scalar. Use * instead."});
  const Index depth = b.shape()[b.rank() == 1 ? 0 : -2];
  if (a.shape()[-1] != depth) {
    fail("matmul", {a.shape(), " x ", b.shape(), ": inner sizes ", a.shape()[-1], " and ", depth,
                    " differ. Did you mean to transpose an operand?"});
  }
  if (b.rank() == 1) return select(matmul(a, unsqueeze(b, 1)), -1, 0);
  if (b.rank() == 2) return linear(a, b, Stored::plain);
  if (a.rank() == 1) return select(matmul(unsqueeze(a, 0), b), -2, 0);

  const Shape batch = broadcast("matmul", a.shape().before(a.rank() - 2), b.shape().before(b.rank() - 2));
  a = expand(a, batch + a.shape().from(a.rank() - 2));
  b = expand(b, batch + b.shape().from(b.rank() - 2));
  const Value result = batched_product({a, false}, {b, false});
  graph().node(result).remark = {.says = Remark::product, .first = a, .second = b};
  return result;
}

/// `multiply(a, b)`, which contracts some axes of each. A mask along one of size 1 would pass to the result, as if it
/// were on the rows; but it only leaves out the one term.
inline Value contracting(WaysOf a, WaysOf b, Callback<Value(Value, Value)> multiply) {
  const Value result = multiply(a.value, b.value);
  if ((a.ways & short_axes(a.value)) == 0 || result.live() == kAll) return result;
  // A layer's weight has no steps, so what it meets is one feature, and a mask there is one on rows.
  const bool meets_weight =
      (b.ways & ~filler_ways(b.value)) == 0 && a.ways == along_axis(a.value.rank() - 1) && b.value.rank() <= 2;
  if (meets_weight) return result;
  const auto stand_in = [](WaysOf x) {
    const Mask steady = steady_along(x.value, x.ways);
    return restrict(full(x.value.dtype(), x.value.shape(), 0), steady);
  };
  const Value left = stand_in(a);
  const Mask live = multiply(left, stand_in(b)).live();
  return live == result.live() ? result : zero_fill(result, live);
}

SKIPGRAD_API Value checked_matmul(Value a, Value b) {
  return contracting({a, along_axis(std::max(0, a.rank() - 1))}, {b, along_axis(std::max(0, b.rank() - 2))},
                     [](Value left, Value right) { return matmul(left, right); });
}

}  // namespace skipgrad::detail
