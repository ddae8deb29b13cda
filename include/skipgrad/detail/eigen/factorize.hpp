#pragma once

// QR, eigenvalues and SVD on Eigen. A small matrix stays on the stack, so that a pinned call allocates nothing for it.

#include "skipgrad/tensor/platform/intrinsics.hpp"
// The line above must come first.
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "skipgrad/detail/ir/routines.hpp"

namespace skipgrad::detail {

inline constexpr int kLargestOnStack = 16;

/// `Most` is the most rows and columns, or Eigen::Dynamic.
template <int Most>
struct EigenRoutines {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor, Most, Most>;
  using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  /// It is scaled to size 1 by a power of two, so that no square overflows. That factor is left in `scale`.
  static Matrix read(const Factorization& task, double& scale) {
    const Eigen::Map<const Dense> given(task.matrix, task.rows, task.columns);
    const double largest = given.cwiseAbs().maxCoeff();
    scale = std::isnormal(largest) ? std::ldexp(1.0, std::ilogb(largest)) : 1;
    return given / scale;
  }

  static void write(const Matrix& from, double* to) { Eigen::Map<Dense>(to, from.rows(), from.cols()) = from; }

  /// Returns the first columns of Q, and leaves as many rows of R in `a`.
  static Matrix orthogonalize(Matrix& a, Index columns) {
    const Eigen::HouseholderQR<Matrix> found(a);
    Matrix q = Matrix::Identity(a.rows(), columns);
    q.applyOnTheLeft(found.householderQ());
    a = found.matrixQR().topRows(std::min(a.rows(), a.cols())).template triangularView<Eigen::Upper>();
    return q;
  }

  /// A vector's sign is free, so it is chosen to make the largest entry positive. Results then vary smoothly.
  static bool points_down(const Matrix& vectors, Index column) {
    Eigen::Index row = 0;
    vectors.col(column).cwiseAbs().maxCoeff(&row);
    return vectors(row, column) < 0;
  }

  static bool qr(const Factorization& task) {
    double scale = 1;
    Matrix a = read(task, scale);
    write(orthogonalize(a, task.left_columns), task.left);
    write(a *= scale, task.right);
    return true;
  }

  static bool eigh(const Factorization& task) {
    double scale = 1;
    const Eigen::SelfAdjointEigenSolver<Matrix> found(read(task, scale));
    Matrix vectors = found.eigenvectors();
    for (Index i = 0; i < task.rows; ++i) {
      task.values[i] = found.eigenvalues()[i] * scale;
      if (points_down(vectors, i)) vectors.col(i) *= -1;
    }
    write(vectors, task.left);
    return found.info() == Eigen::Success;
  }

  /// Jacobi's method is exact but slow, and Eigen 3.4's faster one fails on some matrices of low rank. So the
  /// eigenvectors of A' A first make the matrix nearly diagonal, which leaves Jacobi's little to do.
  static bool svd(const Factorization& task) {
    double scale = 1;
    Matrix a = read(task, scale);
    const bool is_wide = task.columns > task.rows;
    if (is_wide) a.transposeInPlace();
    const Index count = a.cols();
    const Eigen::SelfAdjointEigenSolver<Matrix> rough(product(a.transpose(), a));
    Matrix v = rough.eigenvectors().rowwise().reverse();
    a = product(a, v);
    Matrix u = orthogonalize(a, is_wide ? task.right_rows : task.left_columns);
    const Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner> fine(a, Eigen::ComputeFullU | Eigen::ComputeFullV);
    u.leftCols(count) = product(u.leftCols(count), fine.matrixU());
    v = product(v, fine.matrixV());
    for (Index i = 0; i < u.cols(); ++i) {
      if (i < count) task.values[i] = fine.singularValues()[i] * scale;
      if (!points_down(u, i)) continue;
      u.col(i) *= -1;
      if (i < count) v.col(i) *= -1;
    }
    write(is_wide ? v : u, task.left);
    write((is_wide ? u : v).transpose(), task.right);
    return rough.info() == Eigen::Success;
  }

  /// Its operands are copies, so that Eigen compiles only one product.
  static Matrix product(const Matrix& a, const Matrix& b) { return a * b; }
};

/// `T` only puts off compiling Eigen's code until a program uses it.
template <Factors Which, class T>
bool factorize_in_eigen(const Factorization& task) {
  const auto run = [&]<int Most>() {
    if constexpr (Which == Factors::qr) return EigenRoutines<Most>::qr(task);
    if constexpr (Which == Factors::eigh) return EigenRoutines<Most>::eigh(task);
    if constexpr (Which == Factors::svd) return EigenRoutines<Most>::svd(task);
  };
  const bool is_small = std::max(task.rows, task.columns) <= kLargestOnStack;
  return is_small ? run.template operator()<kLargestOnStack>() : run.template operator()<Eigen::Dynamic>();
}

}  // namespace skipgrad::detail
