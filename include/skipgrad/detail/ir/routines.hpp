#pragma once

// What the engine asks of a routine that an opt-in header supplies, so that only its users compile Eigen.

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

enum class Factors : std::uint8_t { qr, eigh, svd, full_svd };
constexpr const char* names_of(Factors /*any*/) { return "qr eigh svd full_svd"; }

/// matrix = left x diag(values) x right. All are dense and by rows, and the matrix is finite. QR has no values, and
/// eigh no right factor.
struct Factorization {
  Index rows;
  Index columns;
  Index left_columns;
  Index right_rows;
  const double* matrix;
  double* left;
  double* values;  // as many as the shorter side
  double* right;
};

/// Returns whether it has converged.
using Factorize = bool (*)(const Factorization&);

/// The discrete Fourier transform of some rows, each from n reals to n / 2 + 1 real parts and as many imaginary ones;
/// or its adjoint. Several threads may call it at once.
using Transform = Closure<void(bool is_adjoint, Index rows, const void* from, void* to)>;

}  // namespace skipgrad::detail
