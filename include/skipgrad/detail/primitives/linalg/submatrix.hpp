#pragma once

// A padded matrix is its live submatrix: the rows and the columns that have a live entry. What all the ops of linear
// algebra share is here.

#include "skipgrad/detail/primitives/entrywise/bounds.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// Matrices with no more rows and columns than this are computed with one in each vector lane.
inline constexpr Index kTinySide = 8;

inline Shape batch_of(Value matrices) { return matrices.shape().before(matrices.rank() - 2); }

/// The live rows and columns of a batch of matrices. Each is a mask on [batch..., lines].
struct Submatrix {
  int axes;  // of the batch
  Mask rows;
  Mask columns;

  Mask entries() const { return rows & shift_axes(columns, axes, true); }
  Submatrix transposed() const { return {axes, columns, rows}; }
  Submatrix within(Mask matrices) const { return {axes, rows & matrices, columns & matrices}; }
  bool is_ragged() const { return varies_along(rows, axes) || varies_along(columns, axes); }
};

/// The matrices of a batch that have one of some `count` lines.
inline Mask having_any(Mask lines, const Shape& batch, Index count) {
  return any_over(lines, batch + Shape{count}, batch);
}

/// Where it can, it leaves out of each side's mask what lies along the other, so that a later product still sees a
/// mask on its summed axis, and not one on whole matrices.
inline Submatrix submatrix_of(Value a) {
  const int axes = a.rank() - 2;
  Mask rows = uncontracted(a.live(), axes + 1);
  Mask columns = uncontracted(a.live(), axes);
  if (!implies(rows & columns, a.live())) {
    rows = any_over(a.live(), a.shape(), a.shape().with(-1, 1));
    columns = any_over(a.live(), a.shape(), a.shape().with(-2, 1));
  }
  return {axes, rows, shift_axes(columns, axes, false)};
}

/// Matrices that have a number in every entry of their submatrix.
struct Filled {
  Value value;
  Submatrix live;
};

/// A user's operand. Dead entries within the submatrix count as 0, and a branch that is off has no matrices.
inline Filled filled_matrices(const char* op, Value a) {
  if (a.rank() < 2) fail(op, {a.shape(), " is no matrix. It needs [batch..., rows, columns]."});
  a = emit(MaskView{}, a.type(), {.operands = {a}, .live = a.live()});  // a new node takes the branches' mask
  Submatrix live = submatrix_of(a);
  if (live.rows != live.columns) {
    live = {live.axes, live.rows & having_any(live.columns, batch_of(a), a.shape()[-1]),
            live.columns & having_any(live.rows, batch_of(a), a.shape()[-2])};
  }
  return {zero_fill(a, live.entries()), live};
}

inline Filled square_matrices(const char* op, Value a) {
  if (a.rank() >= 2 && a.shape()[-2] != a.shape()[-1]) fail(op, {"the matrices of ", a.shape(), " are not square."});
  return filled_matrices(op, a);
}

/// A cotangent with zeros in the rest of a submatrix, for the matrices that have one.
inline Filled filled_cotangent(Value g, const Submatrix& of) {
  const Submatrix live = of.within(live_rows(g, of.axes));
  return {zero_fill(g, live.entries()), live};
}

/// The gradients of these ops are often ill-conditioned, so their products ignore a Precision.
struct InFullPrecision : Override<const MixedPrecision*> {
  InFullPrecision() : Override(scope().precision, nullptr) {}
};

inline Value transposed(Value a) { return transpose(a, -2, -1); }

/// The number of each live line among the live ones, as [batch..., count]. Where all are live, the batch has size 1.
inline Value line_numbers(Mask lines, int axes, Index count, DType dtype) {
  const Shape shape = padded(shape_of(lines), axes + 1).with(axes, count);
  if (varies_along(lines, axes)) return cumsum(cast(spread(lines, shape), dtype), axes) + -1;
  return cast(with_rank(numbered(count), axes + 1), dtype);
}

/// One triangle of each submatrix, with its diagonal times a weight from 0 to 1. With the same flags on both sides, the
/// padded triangle is the live one.
inline Value weighted_triangle(Value a, const Submatrix& live, bool upper, double on_diagonal) {
  const bool needs_counts = live.rows != live.columns;
  const Value rows = line_numbers(needs_counts ? live.rows : kAll, live.axes, a.shape()[-2], a.dtype());
  const Value columns = line_numbers(needs_counts ? live.columns : kAll, live.axes, a.shape()[-1], a.dtype());
  const Value depth = unsqueeze(rows, live.axes + 1) - unsqueeze(columns, live.axes);
  const Value inside = (upper ? -depth : depth) + on_diagonal;
  return a * minimum(maximum(inside, scalar(a.dtype(), 0), 1), scalar(a.dtype(), 1), 1);
}

/// The base of the kinds in which each row is a whole matrix. The first inputs are flags for the live lines.
struct OnMatrices {
  static constexpr Traits kTraits{.fuses = true, .judges_rows = true};
  enum Input { kRowFlags, kColumnFlags, kMatrix };

  static Submatrix submatrix(Value result) {
    return {result.node().row_axes, raw_mask(result.input(kRowFlags)), raw_mask(result.input(kColumnFlags))};
  }

  static Mask needs(Value result, int input, Mask demand) {
    return any_over(demand, result.shape(), result.input(input).shape().before(result.node().row_axes));
  }

  /// The last axes of a result run along those of the matrix.
  static int source_axis(Value result, int input, int axis) {
    const int axes = result.node().row_axes;
    if (axis < axes) return axis;
    return result.input(input).rank() == axes + 2 ? axis + axes + 2 - result.rank() : -1;
  }
};

/// Lines that are all live or all dead need no flags, but a gradient rule still finds their mask here.
inline Operand line_flags(Mask lines, const Shape& batch, Index count) {
  return varies_along(lines, batch.rank()) ? Operand(spread(lines, batch + Shape{count})) : unread(value_of(lines));
}

/// A large ragged matrix is read where its live rows are stored.
inline Operand matrix_operand(Value a, const Submatrix& live) {
  const bool is_large = std::max(a.shape()[-2], a.shape()[-1]) > kTinySide;
  return is_large && live.is_ragged() ? looked_up(a) : Operand(a);
}

/// The first operands of an OnMatrices.
inline Operands matrix_operands(const Filled& a) {
  const Shape& shape = a.value.shape();
  return {line_flags(a.live.rows, batch_of(a.value), shape[-2]),
          line_flags(a.live.columns, batch_of(a.value), shape[-1]), matrix_operand(a.value, a.live)};
}

/// Its result is live on whole matrices: those that have a live entry in `live`, which is a mask on `of`.
inline Value emit_on_matrices(const Op& op, const Type& type, const Operands& operands, const Submatrix& live,
                              const Shape& of) {
  return emit(
      op, type,
      {.operands = operands, .live = any_over(live.entries(), of, of.before(live.axes)), .row_axes = live.axes});
}

SKIPGRAD_API bool has_dead_features(Value x) { return varies_along(x.live(), x.rank() - 1); }

}  // namespace skipgrad::detail
