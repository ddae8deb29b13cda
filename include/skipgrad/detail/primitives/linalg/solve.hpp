#pragma once

// Linear systems, inverses and determinants. Those of one matrix share its LU factors.

#include "skipgrad/detail/primitives/effects/refusal.hpp"
#include "skipgrad/detail/primitives/entrywise/powers.hpp"
#include "skipgrad/detail/primitives/linalg/submatrix.hpp"

namespace skipgrad::detail {

/// [batch..., size + 1, size]: the factors of the live submatrix at the top left, and then a row of pivots, as
/// MatrixRoutines::lu leaves them. Whatever reads it gives its gradient straight to the matrix.
struct Lu : OnMatrices {
  static constexpr const char* kName = "lu";
  static constexpr Traits kTraits{.constant = true, .fuses = true, .judges_rows = true};
};

enum class Form : std::uint8_t { general, lower, upper };
constexpr const char* names_of(Form /*any*/) { return "general lower upper"; }

/// How a matrix is applied.
struct Method {
  Form form = Form::general;
  bool transposed = false;
  bool has_unit_diagonal = false;
  bool checks = false;  // a singular matrix is an error. A gradient need not look again.
  SKIPGRAD_ATTRIBUTES(form, transposed, has_unit_diagonal, checks)
};

/// A matrix that is ready to solve with.
struct System {
  const char* op;
  Filled matrix;
  Value factors;  // its Lu, or else itself
  Method method;

  /// The lines that stand for unknowns, as rows, and for equations, as columns.
  Submatrix inverse() const { return method.transposed ? matrix.live : matrix.live.transposed(); }
  Index unknowns() const { return matrix.value.shape()[method.transposed ? -2 : -1]; }
  Index equations() const { return matrix.value.shape()[method.transposed ? -1 : -2]; }

  System transposed() const {
    return {op, matrix, factors, {method.form, !method.transposed, method.has_unit_diagonal, method.checks}};
  }
};

inline System general_system(const char* op, Value a) {
  const Filled matrix = square_matrices(op, a);
  const Value factors = emit_on_matrices(Op(Lu{}, op), {a.shape().with(-2, a.shape()[-2] + 1), a.dtype()},
                                         matrix_operands(matrix), matrix.live, a.shape());
  return {op, matrix, factors, {.checks = true}};
}

inline System triangular_system(const char* op, const Filled& matrix, const Method& method) {
  return {op, matrix, matrix.value, method};
}

Value solve_system(const System& system, Value right, Mask columns);

/// The inverse of a matrix times a right side, or without one the inverse itself.
struct Solve : OnMatrices {
  static constexpr const char* kName = "solve";
  enum MoreInputs { kFactors = kMatrix + 1, kRightFlags, kRight };
  Method method;
  SKIPGRAD_ATTRIBUTES(method)

  void gradient(Backward& back) const {
    const InFullPrecision exact;
    const System system{back.result.node().name(),
                        {back.input(kMatrix), submatrix(back.result)},
                        back.input(kFactors),
                        {method.form, method.transposed, method.has_unit_diagonal, false}};
    const Submatrix inverse = system.inverse();
    const Mask columns = raw_mask(back.input(kRightFlags)) & submatrix_of(back.cotangent).columns;
    const Filled g = filled_cotangent(back.cotangent, {inverse.axes, inverse.rows, columns});
    const Value of_right = solve_system(system.transposed(), g.value, g.live.columns);
    if (back.result.input_count() > kRight) back.gradients[kRight] = of_right;
    back.give(kMatrix, [&] {
      const Value x = -with_mask(back.result, g.live.entries());
      const Value all = method.transposed ? batched_product({x, false}, {of_right, true})
                                          : batched_product({of_right, false}, {x, true});
      if (method.form == Form::general) return all;
      return weighted_triangle(all, system.matrix.live, method.form == Form::upper, method.has_unit_diagonal ? 0 : 1);
    });
  }

  int source_axis(Value result, int input, int axis) const {
    const int axes = result.node().row_axes;
    if (axis < axes || input == kRight) return axis;
    const bool comes_from_right = axis > axes && result.input_count() > kRight;
    if (input != kFactors || comes_from_right) return -1;
    return method.transposed ? axis : 2 * axes + 1 - axis;
  }
  static bool mixes(Value result, int input, int axis) {
    return axis == result.node().row_axes || (axis > result.node().row_axes && input != kRight);
  }
};

/// `right` has a number for each equation in its live `columns`, and the result's batch. If it is absent, it stands for
/// the identity.
inline Value solve_system(const System& system, Value right, Mask columns) {
  const Shape batch = batch_of(right ? right : system.factors);
  const Shape shape = batch + Shape{system.unknowns(), right ? right.shape()[-1] : system.equations()};
  const Shape& own = system.matrix.value.shape();
  const Submatrix& live = system.matrix.live;
  const Submatrix result{live.axes, system.inverse().rows, columns};
  const Value factors = expand(system.factors, batch + system.factors.shape().from(live.axes));
  Operands operands{line_flags(live.rows, batch, own[-2]), line_flags(live.columns, batch, own[-1]),
                    unread(system.matrix.value),
                    system.method.form == Form::general ? Operand(factors) : matrix_operand(factors, live),
                    line_flags(columns, batch, shape[-1])};
  if (right) operands.push_back(matrix_operand(right, {live.axes, system.inverse().columns, columns}));
  const Solve op{{}, system.method};
  return with_mask(emit_on_matrices(Op(op, system.op), {shape, factors.dtype()}, operands, result, shape),
                   result.entries());
}

inline Value inverse_of(const System& system) { return solve_system(system, {}, system.inverse().columns); }

/// One large matrix takes the right sides of a whole batch as its columns, so it is neither copied for each, nor given
/// a gradient for each.
inline Value solve_side_by_side(const System& system, Value right) {
  const int axes = right.rank() - 2;
  List<int> rows_first{axes};
  rows_first.append(leading_axes(axes, false, {axes + 1}));
  const Value turned = permute(right, rows_first);
  const Shape wide = padded({}, axes) + Shape{turned.shape()[0], turned.shape().from(1).size()};
  const Value columns = reshape(turned, wide);
  const Value solved = solve_system(system, columns, submatrix_of(columns).columns);
  List<int> back(right.rank());
  for (int axis = 0; axis < right.rank(); ++axis) back[rows_first[axis]] = axis;
  return permute(reshape(solved, turned.shape()), back);
}

/// Solves with a user's right side of [batch..., equations, columns], whose rank is that of the matrix.
inline Value solve_for(const System& system, Value right) {
  const Shape& own = system.matrix.value.shape();
  const Shape batch = broadcast(system.op, batch_of(system.matrix.value), batch_of(right));
  right = expand(right, batch + right.shape().from(batch.rank()));
  const Submatrix given = submatrix_of(right);
  const Submatrix inverse = system.inverse();
  Mask columns = given.columns;
  if (!implies(inverse.columns, given.rows)) {
    columns = columns & having_any(given.rows, batch, own[-1]);
    refuse_where(inverse.columns & ~given.rows & having_any(columns, batch, right.shape()[-1]), system.op,
                 {"the right side, ", right.shape(),
                  ", is dead in a row where the matrix is live. To leave that "
                  "equation out, mask both axes of the matrix too. To read it as 0, unmask the right side."});
  }
  right = zero_fill(right, Submatrix{given.axes, inverse.columns, columns}.entries());
  const bool is_shared = batch_of(system.matrix.value).size() == 1 && batch.size() > 1 && own[-1] > kTinySide;
  if (!is_shared || right.shape().size() == 0) return solve_system(system, right, columns);
  return with_mask(solve_side_by_side(system, right), Submatrix{given.axes, inverse.rows, columns}.entries());
}

/// Gives a matrix and a right side the same rank.
inline void align_right_side(const char* op, Value& a, Value& right) {
  if (a.rank() < 2 || right.rank() < 2 || right.shape()[-2] != a.shape()[-1]) {
    fail(op, {"a matrix of ", a.shape(), " does not fit a right side of ", right.shape(),
              ". Those need [batch..., n, n] and [batch..., n, columns]: for vectors, unsqueeze(b, -1)."});
  }
  a = with_rank(a, std::max(a.rank(), right.rank()));
  right = with_rank(right, a.rank());
}

SKIPGRAD_API Value solve(Value a, Value right) {
  const bool has_vectors = right.rank() == 1 || (right.rank() > 1 && right.rank() == a.rank() - 1);
  if (has_vectors) right = unsqueeze(right, right.rank());
  align_right_side("solve", a, right);
  const Value x = solve_for(general_system("solve", a), right);
  return has_vectors ? squeeze(x, -1) : x;
}

SKIPGRAD_API Value solve_triangular(Value a, Value right, bool upper, bool left, bool has_unit_diagonal) {
  constexpr const char* kOp = "solve_triangular";
  if (!left && right.rank() >= 2) right = transposed(right);
  align_right_side(kOp, a, right);
  const Method method{upper ? Form::upper : Form::lower, !left, has_unit_diagonal, true};
  const Value x = solve_for(triangular_system(kOp, square_matrices(kOp, a), method), right);
  return left ? x : transposed(x);
}

SKIPGRAD_API Value cholesky_solve(Value right, Value root, bool upper) {
  constexpr const char* kOp = "cholesky_solve";
  align_right_side(kOp, root, right);
  const System system =
      triangular_system(kOp, square_matrices(kOp, root), {upper ? Form::upper : Form::lower, upper, false, true});
  return solve_for(system.transposed(), solve_for(system, right));
}

SKIPGRAD_API Value inverse(Value a) { return inverse_of(general_system("inv", a)); }

enum class Measure : std::uint8_t {
  value,
  nudged,  // the value, but tiny where that is 0: see MatrixRoutines::lu
  sign,
  log_of_size,
  log,  // it refuses a determinant that is not positive
};
constexpr const char* names_of(Measure /*any*/) { return "value nudged sign log_of_size log"; }

Value determinant_of(const System& system, Measure measure);

struct Determinant : OnMatrices {
  static constexpr const char* kName = "determinant";
  enum MoreInputs { kFactors = kMatrix + 1 };
  Measure measure;
  SKIPGRAD_ATTRIBUTES(measure)

  void gradient(Backward& back) const {
    Value g = back.cotangent;
    const System system{back.result.node().name(),
                        {back.input(kMatrix), submatrix(back.result).within(g.live())},
                        back.input(kFactors),
                        {.transposed = true}};
    if (measure == Measure::value || measure == Measure::nudged) g = g * determinant_of(system, Measure::nudged);
    // The slope of the logarithm is infinite at a singular matrix.
    if (measure == Measure::log_of_size) g = g / square(determinant_of(system, Measure::sign));
    const Value inverse = inverse_of(system);
    // A tiny matrix is scaled faster as one row than as several short ones.
    const bool is_one_row = !system.matrix.live.is_ragged() && inverse.shape()[-1] <= kTinySide;
    const Value rows =
        is_one_row ? reshape(inverse, g.shape() + Shape{inverse.shape().from(g.rank()).size()}) : inverse;
    back.gradients[kMatrix] = reshape(rows * reshape(g, padded(g.shape(), rows.rank())), inverse.shape());
  }
};

inline Value determinant_of(const System& system, Measure measure) {
  const Value a = system.matrix.value;
  Operands operands = matrix_operands(system.matrix);
  operands[Determinant::kMatrix] = unread(a);
  operands.push_back(system.factors);
  const Value found = emit_on_matrices(Op(Determinant{{}, measure}, system.op), {batch_of(a), a.dtype()}, operands,
                                       system.matrix.live, a.shape());
  return measure == Measure::sign ? stop_gradient(found) : found;
}

/// As with any reduction, a single result that is dead is 0.
inline Value as_reduced(Value x) { return x.rank() == 0 ? zero_fill(x) : x; }

SKIPGRAD_API Value determinant(Value a) { return as_reduced(determinant_of(general_system("det", a), Measure::value)); }

SKIPGRAD_API Value log_determinant(Value a) {
  return as_reduced(determinant_of(general_system("logdet", a), Measure::log));
}

/// The sign, and the logarithm of the size.
SKIPGRAD_API List<Value> signed_log_determinant(Value a) {
  const System system = general_system("slogdet", a);
  return {as_reduced(determinant_of(system, Measure::sign)), as_reduced(determinant_of(system, Measure::log_of_size))};
}

}  // namespace skipgrad::detail
