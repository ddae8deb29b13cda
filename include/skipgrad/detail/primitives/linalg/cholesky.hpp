#pragma once

#include "skipgrad/detail/primitives/linalg/solve.hpp"

namespace skipgrad::detail {

/// Inputs: the flags, the root, and its cotangent.
struct CholeskyGradient : OnMatrices {
  static constexpr const char* kName = "cholesky_gradient";
  enum MoreInputs { kCotangent = kMatrix + 1 };
};

/// The lower root of the mean of a matrix and its transpose. So its gradient is symmetric, as PyTorch's is, and is also
/// the true slope for each entry.
struct Cholesky : OnMatrices {
  static constexpr const char* kName = "cholesky";

  static void gradient(Backward& back) {
    const InFullPrecision exact;
    const Submatrix given = submatrix(back.result);
    const Filled g = filled_cotangent(back.cotangent, {given.axes, given.rows, given.rows});
    const Filled root{with_mask(back.result, g.live.entries()), g.live};
    back.gradients[kMatrix] = scope().phase == Phase::backward ? by_kernel(root, g) : by_basic_ops(root, g);
  }

  /// Nothing differentiates a backward pass.
  static Value by_kernel(const Filled& root, const Filled& g) {
    Operands operands = matrix_operands(root);
    operands.push_back(matrix_operand(g.value, g.live));
    return with_mask(emit_on_matrices(CholeskyGradient{}, g.value.type(), operands, g.live, g.value.shape()),
                     g.live.entries());
  }

  /// Murray (2016), "Differentiation of the Cholesky decomposition".
  static Value by_basic_ops(const Filled& root, const Filled& g) {
    const System system = triangular_system(kName, root, {.form = Form::lower, .transposed = true});
    const Value lower = weighted_triangle(batched_product({root.value, true}, {g.value, false}), g.live, false, 0.5);
    const Value half = solve_system(system, lower + transposed(lower), g.live.rows);
    return solve_system(system, transposed(half), g.live.rows) * 0.5;
  }
};

SKIPGRAD_API Value cholesky(Value a, bool upper) {
  const Filled matrix = square_matrices(Cholesky::kName, a);
  const Submatrix live{matrix.live.axes, matrix.live.rows, matrix.live.rows};
  const Value root =
      with_mask(emit_on_matrices(Cholesky{}, a.type(), matrix_operands(matrix), live, a.shape()), live.entries());
  return upper ? transposed(root) : root;
}

}  // namespace skipgrad::detail
