#pragma once

// One row for each op of linear algebra and each of its interesting uses. linalg_test.cpp runs every check on every
// row, and tests/programs/parity holds them against PyTorch.

#include <skipgrad/decompositions.hpp>

#include "support/support.hpp"

struct MatrixCase {
  enum Kind { kGeneral, kSymmetric, kTall, kWide };

  std::string name;
  Kind kind;
  // Of a matrix, and of a right side with as many rows. Where signs or bases are free, the result does not show them.
  std::function<Real(const Real&, const Real&)> in_double;
  std::function<Float(const Float&, const Float&)> in_float;

  template <class F>
  MatrixCase(const char* label, Kind of, F f) : name(label), kind(of), in_double(f), in_float(f) {}

  Index rows(Index size) const { return kind == kTall ? size + 2 : size; }
  Index columns(Index size) const { return kind == kWide ? size + 2 : size; }

  /// It is well conditioned, and its eigenvalues are apart. If it is general, it needs pivoting.
  Doubles matrices(Index batch, Index size, std::uint64_t seed) const {
    const double spread = 0.3 / static_cast<double>(size);
    Doubles a = random_tensor({batch, rows(size), columns(size)}, seed, -spread, spread);
    for (Index n = 0; n < batch; ++n) {
      for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j < i && kind == kSymmetric; ++j) a(n, i, j) = a(n, j, i);
        a(n, i, kind == kSymmetric ? i : (i + n) % size) += 1 + static_cast<double>(i) / std::sqrt(size);
      }
    }
    return a;
  }
};

template <class T>
sg::Var<T> scaled_columns(const sg::Var<T>& a, const sg::Var<T>& factors) {
  return a * sg::unsqueeze(factors, -2);
}

template <class T>
sg::Var<T> through_eigh(const sg::Var<T>& a) {
  const auto [values, vectors] = sg::eigh(a);
  return sg::matmul(scaled_columns(vectors, sg::sin(values)), sg::transpose(vectors));
}

template <class T>
sg::Var<T> through_svd(const sg::Var<T>& a) {
  const auto [u, s, vh] = sg::svd(a, {.full_matrices = false});
  return sg::matmul(scaled_columns(u, sg::sin(s)), vh);
}

/// The projection on the vectors that are orthogonal to a tall matrix's columns.
template <class T>
sg::Var<T> null_projector(const sg::Var<T>& a) {
  const auto [u, s, vh] = sg::svd(a);
  const auto is_spare = sg::cast<T>(sg::arange(a.shape()[-2])) >= sg::live_count(s, -1, true);
  return sg::matmul(scaled_columns(u, sg::cast<T>(is_spare)), sg::transpose(u));
}

#define OP(...) []([[maybe_unused]] const auto& a, [[maybe_unused]] const auto& b) { return __VA_ARGS__; }

inline std::vector<MatrixCase> linalg_table() {
  using enum MatrixCase::Kind;
  return {
      {"cholesky", kSymmetric, OP(cholesky(a))},
      {"upper cholesky", kSymmetric, OP(cholesky(a, {.upper = true}))},
      {"solve", kGeneral, OP(solve(a, b))},
      {"solve for vectors", kGeneral, OP(solve(a, select(b, -1, 0)))},
      {"lower triangle", kSymmetric, OP(solve_triangular(a, b, {}))},
      {"unit upper triangle", kSymmetric, OP(solve_triangular(a, b, {.upper = true, .unitriangular = true}))},
      {"triangle on the right", kSymmetric, OP(solve_triangular(a, transpose(b), {.upper = true, .left = false}))},
      {"cholesky_solve", kSymmetric, OP(cholesky_solve(b, cholesky(a)))},
      {"upper cholesky_solve", kSymmetric, OP(cholesky_solve(b, a, {.upper = true}))},
      {"inv", kGeneral, OP(inv(a))},
      {"det", kGeneral, OP(tanh(det(a / 3)))},
      {"logdet", kSymmetric, OP(logdet(a))},
      {"slogdet", kGeneral, OP(slogdet(-a).sign * slogdet(a).logabsdet)},
      {"matrix_exp", kSymmetric, OP(matrix_exp(tril(a) - 2 * a))},
      {"diagonal", kSymmetric, OP(diagonal(a))},
      {"diagonal with an offset", kTall, OP(diagonal(a, -1))},
      {"diag_embed", kSymmetric, OP(diag_embed(select(b, -1, 0)))},
      {"trace", kWide, OP(trace(a))},
      {"q", kTall, OP(qr(a).q)},
      {"r", kTall, OP(qr(a).r)},
      {"wide qr", kWide, OP(matmul(sin(qr(a).q), qr(a).r))},
      {"eigenvalues", kSymmetric, OP(eigh(a).eigenvalues)},
      {"eigh", kSymmetric, OP(through_eigh(a))},
      {"singular values", kWide, OP(svd(a).s)},
      {"svd", kGeneral, OP(through_svd(a))},
      {"tall svd", kTall, OP(through_svd(a))},
      {"wide svd", kWide, OP(through_svd(a))},
      {"full svd", kTall, OP(null_projector(a))},
  };
}

#undef OP
