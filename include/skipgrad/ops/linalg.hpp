#pragma once

// Linear algebra on the last two axes, by the names of `torch.linalg`. A padded matrix is its live submatrix, and a
// live matrix that is singular is an error that names its row. `<skipgrad/decompositions.hpp>` has `qr`, `eigh` and
// `svd`.

#include "skipgrad/ops/reduce.hpp"

namespace skipgrad {

namespace detail {

Value cholesky(Value a, bool upper);
Value solve(Value a, Value right);
Value solve_triangular(Value a, Value right, bool upper, bool left, bool has_unit_diagonal);
Value cholesky_solve(Value right, Value root, bool upper);
Value inverse(Value a);
Value determinant(Value a);
Value log_determinant(Value a);
List<Value> signed_log_determinant(Value a);
Value matrix_exp(Value a);
Value identity(DType dtype, Index rows, Index columns);
Value diagonal(const char* op, Value a, Index offset);
Value diagonal_matrix(Value x);

}  // namespace detail

/// The identity matrix, [size, size]. It is filler, so added to a masked matrix it takes that one's mask.
template <detail::Real T>
Var<T> eye(Index size, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::identity(detail::dtype_of<T>, size, size));
}

/// [rows, columns], with ones on the diagonal.
template <detail::Real T>
Var<T> eye(Index rows, Index columns, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::identity(detail::dtype_of<T>, rows, columns));
}

/// The diagonal of each matrix, or the one that is `offset` above it. It counts live rows and columns. Entries keep
/// the places of their rows; but if the result is shorter than a column, the live ones come first.
template <detail::Real T>
Var<T> diagonal(const Var<T>& a, Index offset = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::diagonal("diagonal", a, offset));
}

/// [batch..., size] to diagonal matrices. A dead entry makes its row and its column dead.
template <detail::Real T>
Var<T> diag_embed(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::diagonal_matrix(x));
}

/// The sum of each matrix's diagonal.
template <detail::Real T>
Var<T> trace(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  return sum(Var<T>(detail::diagonal("trace", a, 0)), -1);
}

/// For `cholesky` and `cholesky_solve`.
struct CholeskyOptions {
  bool upper = false;  ///< the root is U with a = U' U, and not L with a = L L'
};

/// The triangular root of a symmetric, positive definite matrix. Any other is an error.
template <detail::Real T>
Var<T> cholesky(const Var<T>& a, CholeskyOptions options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cholesky(a, options.upper));
}

/// x with a x = b, for `a` of [batch..., n, n] and `b` of [batch..., n, columns]. Batches broadcast. If `b` has one
/// axis, or one fewer than `a`, it holds vectors.
template <detail::Real T>
Var<T> solve(const Var<T>& a, const Var<T>& b, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::solve(a, b));
}

/// For `solve_triangular`.
struct TriangularOptions {
  bool upper = false;          ///< which triangle is read
  bool left = true;            ///< it solves a x = b, and otherwise x a = b
  bool unitriangular = false;  ///< the diagonal counts as ones, and is not read
};

/// `solve` for a triangular matrix, with `b` of [batch..., n, columns].
template <detail::Real T>
Var<T> solve_triangular(const Var<T>& a, const Var<T>& b, TriangularOptions options, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::solve_triangular(a, b, options.upper, options.left, options.unitriangular));
}

/// x with a x = b, given `root = cholesky(a)`. As in PyTorch, `b` comes first, and is [batch..., n, columns].
template <detail::Real T>
Var<T> cholesky_solve(const Var<T>& b, const Var<T>& root, CholeskyOptions options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::cholesky_solve(b, root, options.upper));
}

/// The inverse of each matrix. To multiply by it, `solve` is faster and more exact.
template <detail::Real T>
Var<T> inv(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::inverse(a));
}

/// The determinant of each matrix. It is 0 for a singular one, where only its first derivative is exact.
template <detail::Real T>
Var<T> det(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::determinant(a));
}

/// The logarithm of each determinant, without overflow. One that is not positive is an error.
template <detail::Real T>
Var<T> logdet(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::log_determinant(a));
}

/// What `slogdet` returns.
template <class T>
struct SignedLogdet {
  Var<T> sign;       ///< 1 or -1; or 0 for a singular matrix
  Var<T> logabsdet;  ///< the logarithm of the determinant's size, which is minus infinity for a singular matrix

  /// Makes it a tree.
  auto fields() const { return std::tuple{sign, logabsdet}; }
};

/// Any determinant, as a sign and a logarithm.
template <detail::Real T>
SignedLogdet<T> slogdet(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  const detail::List<detail::Value> parts = detail::signed_log_determinant(a);
  return {Var<T>(parts[0]), Var<T>(parts[1])};
}

/// The exponential of each matrix, as solves dx/dt = a x.
template <detail::Real T>
Var<T> matrix_exp(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::matrix_exp(a));
}

}  // namespace skipgrad
