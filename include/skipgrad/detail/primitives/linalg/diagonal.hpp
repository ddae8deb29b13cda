#pragma once

#include "skipgrad/detail/primitives/linalg/submatrix.hpp"
#include "skipgrad/detail/primitives/movement/rearrange.hpp"

namespace skipgrad::detail {

Value diagonal_matrix(Value x);

/// [batch..., size, size] to [batch..., size].
struct Diagonal {
  static constexpr const char* kName = "diagonal";
  static constexpr Traits kTraits{.fuses = true};

  static void gradient(Backward& back) { back.gradients[0] = diagonal_matrix(back.cotangent); }

  static Mask needs(Value result, int /*input*/, Mask demand) { return whole_rows(result, demand); }
  static int source_axis(Value /*result*/, int /*input*/, int axis) { return axis; }
  static bool mixes(Value /*result*/, int /*input*/, int /*axis*/) { return false; }
};

/// Of square matrices whose rows and columns are both live at `lines`.
inline Value plain_diagonal(Value a, Mask lines) {
  const int axes = a.rank() - 2;
  const Value found = emit(Diagonal{}, {a.shape().without(-1), a.dtype()},
                           {.operands = {matrix_operand(a, {axes, lines, lines})},
                            .live = having_any(lines, batch_of(a), a.shape()[-1]),
                            .row_axes = axes});
  return with_mask(found, lines);
}

/// [batch..., size] to [batch..., size, size]. A large ragged one goes by the rows of the matrices.
struct DiagonalMatrix {
  static constexpr const char* kName = "diag_embed";
  static constexpr Traits kTraits{.fuses = true};

  static void gradient(Backward& back) {
    const Mask lines = back.input(0).live();
    const Filled g = filled_cotangent(back.cotangent, {back.result.rank() - 2, lines, lines});
    back.gradients[0] = plain_diagonal(g.value, g.live.rows);
  }

  static Mask needs(Value result, int /*input*/, Mask demand) { return whole_rows(result, demand); }
  static int source_axis(Value result, int /*input*/, int axis) { return std::min(axis, result.rank() - 2); }
  static bool mixes(Value /*result*/, int /*input*/, int /*axis*/) { return false; }
};

SKIPGRAD_API Value diagonal_matrix(Value x) {
  if (x.rank() == 0) fail(DiagonalMatrix::kName, {"a scalar is no diagonal. It needs [batch..., size]."});
  const int axes = x.rank() - 1;
  const Submatrix live{axes, x.live(), x.live()};
  const bool goes_by_lines = live.is_ragged() && x.shape()[-1] > kTinySide;
  const Value made = emit(DiagonalMatrix{}, {x.shape() + Shape{x.shape()[-1]}, x.dtype()},
                          {.operands = {goes_by_lines ? looked_up(x) : x},
                           .live = goes_by_lines ? x.live() : live_rows(x, axes),
                           .row_axes = goes_by_lines ? axes + 1 : axes});
  return with_mask(made, live.entries());
}

/// Entries keep their row's place, unless the result is too short for that.
SKIPGRAD_API Value diagonal(const char* op, Value a, Index offset) {
  const auto [matrix, live] = filled_matrices(op, a);
  const int axes = live.axes;
  const Index top = std::min(std::max<Index>(0, -offset), a.shape()[-2]);
  const Index left = std::min(std::max<Index>(0, offset), a.shape()[-1]);
  const Index length = std::min(a.shape()[-2] - top, a.shape()[-1] - left);
  if (!live.is_ragged()) {
    const Value square = slice(slice(matrix, axes, top, length), axes + 1, left, length);
    return plain_diagonal(square, live.rows & live.columns);
  }
  if (live.rows == live.columns && offset == 0) return plain_diagonal(matrix, live.rows);
  const Shape batch = batch_of(a);
  const Value wanted = line_numbers(live.rows, axes, a.shape()[-2], DType::f64) + static_cast<double>(offset);
  const Value places = restrict(expand(numbered(a.shape()[-1]), batch + Shape{a.shape()[-1]}), live.columns);
  const Value count = count_live(places, batch + Shape{1}, DType::f64);
  const Mask has_entry =
      live.rows & raw_mask(less_equal(scalar(DType::f64, 0), wanted)) & raw_mask(less(wanted, count));
  const Value column =
      gather_along(argsort(op, places, axes, {}, false), axes, restrict(cast(wanted, DType::i32), has_entry));
  const Value picked = move_by_index(matrix, axes + 1, unsqueeze(column, axes + 1), has_entry, a.shape(), false, op);
  const Value found = squeeze(picked, -1);
  return found.shape()[-1] == length ? found : slice(live_first(found, axes), axes, 0, length);
}

SKIPGRAD_API Value identity(DType dtype, Index rows, Index columns) {
  const Index side = std::min(rows, columns);
  if (side < 0) fail("eye", {"a matrix cannot have ", side, " rows or columns."});
  return pad(pad(diagonal_matrix(full(dtype, {side}, 1)), 0, 0, rows - side, 0), 1, 0, columns - side, 0);
}

}  // namespace skipgrad::detail
