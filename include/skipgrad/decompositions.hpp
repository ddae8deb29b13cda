#pragma once

// `qr`, `eigh` and `svd`, on Eigen. This header is opt-in, as Eigen takes long to compile. A padded matrix is its live
// submatrix, and the axis that a decomposition makes has its live entries first.

#include "skipgrad/detail/eigen/factorize.hpp"
#include "skipgrad/ops/linalg.hpp"

namespace skipgrad {

namespace detail {
List<Value> decompose(const char* op, Value a, Factors factors, Factorize routine);
}

/// What `qr` returns, for matrices of [m, n]. k is the smaller of those.
template <class T>
struct Qr {
  Var<T> q;  ///< [batch..., m, k], with orthonormal columns
  Var<T> r;  ///< [batch..., k, n], upper triangular

  /// Makes it a tree.
  auto fields() const { return std::tuple{q, r}; }
};

/// The reduced QR decomposition, with PyTorch's signs. Its gradient needs the first k columns to be independent.
template <detail::Real T>
Qr<T> qr(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  const auto parts =
      detail::decompose("qr", a, detail::Factors::qr, detail::factorize_in_eigen<detail::Factors::qr, T>);
  return {Var<T>(parts[0]), Var<T>(parts[2])};
}

/// What `eigh` returns.
template <class T>
struct Eigh {
  Var<T> eigenvalues;   ///< [batch..., n], smallest first
  Var<T> eigenvectors;  ///< [batch..., n, n], as columns. The largest entry of each is positive.

  /// Makes it a tree.
  auto fields() const { return std::tuple{eigenvalues, eigenvectors}; }
};

/// The eigenvalues and eigenvectors of a symmetric matrix. Any other is an error. Where two eigenvalues are equal, a
/// gradient through the eigenvectors is not finite.
template <detail::Real T>
Eigh<T> eigh(const Var<T>& a, Place place = caller()) {
  const detail::At at(place);
  const auto parts =
      detail::decompose("eigh", a, detail::Factors::eigh, detail::factorize_in_eigen<detail::Factors::eigh, T>);
  return {Var<T>(parts[1]), Var<T>(parts[0])};
}

/// For `svd`.
struct SvdOptions {
  bool full_matrices = true;  ///< u and vh are square, as in PyTorch. Otherwise they have k columns and k rows.
};

/// What `svd` returns, for matrices of [m, n]. k is the smaller of those.
template <class T>
struct Svd {
  Var<T> u;   ///< [batch..., m, m or k], with the left singular vectors as columns
  Var<T> s;   ///< [batch..., k], largest first
  Var<T> vh;  ///< [batch..., n or k, n], with the right singular vectors as rows

  /// Makes it a tree.
  auto fields() const { return std::tuple{u, s, vh}; }
};

/// The singular value decomposition. Where two values are equal, a gradient through the vectors is not finite. The
/// vectors past the first k are any basis of their space, so their gradient is right only for a loss that is the same
/// for every basis.
template <detail::Real T>
Svd<T> svd(const Var<T>& a, SvdOptions options = {}, Place place = caller()) {
  const detail::At at(place);
  const auto parts =
      detail::decompose("svd", a, options.full_matrices ? detail::Factors::full_svd : detail::Factors::svd,
                        detail::factorize_in_eigen<detail::Factors::svd, T>);
  return {Var<T>(parts[0]), Var<T>(parts[1]), Var<T>(parts[2])};
}

}  // namespace skipgrad
