#pragma once

// What the routines of linear algebra work on. Each exists twice: blocked, for one matrix of any size, and for tiny
// matrices with one in each vector lane.

#include <limits>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

/// [rows, columns, lanes]: entry (i, j) of all its matrices is adjacent.
template <class T>
struct Interleaved {
  T* data;
  Index rows;
  Index columns;
  Index stride;  // from row to row, in entries
  Index lanes;

  T* at(Index i, Index j) const { return data + (i * stride + j) * lanes; }
  Index size() const { return rows * columns * lanes; }
  Interleaved block(Range down, Range across) const {
    return {at(down.begin, across.begin), down.size(), across.size(), stride, lanes};
  }
  Interleaved some_rows(Range down) const { return block(down, {0, columns}); }
};

/// One triangle of a square matrix, or of its transpose. The other is never read.
template <class T>
struct Triangle {
  const T* data;
  Index size;
  Index down;  // in elements, from row to row
  Index across;
  bool is_upper;
  bool has_unit_diagonal;

  static Triangle of(const Interleaved<T>& m, bool is_upper, bool has_unit_diagonal = false) {
    return {m.data, m.rows, m.stride * m.lanes, m.lanes, is_upper, has_unit_diagonal};
  }

  const T* at(Index i, Index j) const { return data + i * down + j * across; }
  Triangle transposed() const { return {data, size, across, down, !is_upper, has_unit_diagonal}; }
  Triangle corner(Range own) const {
    return {at(own.begin, own.begin), own.size(), down, across, is_upper, has_unit_diagonal};
  }
  /// The row that a solution finds at its n-th turn.
  Index in_turn(Index n) const { return is_upper ? size - 1 - n : n; }
};

/// What is left of terms that cancel, as a share of their sizes, if it is nothing but their rounding errors.
template <class T>
inline constexpr T kRoundingOfSum = 4 * std::numeric_limits<T>::epsilon();

/// `work` has room for the panels of the largest operand.
template <class T>
struct MatrixRoutines {
  using Matrix = Interleaved<T>;

  Index lanes;
  /// Leaves U with a = U' U in the upper triangle. If `a` is not positive definite, a diagonal entry is 0 or NaN.
  void (*cholesky)(const Matrix& a, T* work);
  /// LU with partial pivoting, in place. Pivot i is how far below row i its partner is. The last would always be 0, so
  /// it holds a flag instead: 1, or 0 if some pivot is no more than the rounding error of its own sum.
  /// A pivot of exactly 0 is made tiny, so that the determinant times the inverse is still the adjugate.
  void (*lu)(const Matrix& a, T* pivots, T* work);
  void (*swap_rows)(const Matrix& b, const T* pivots, bool undoes);
  /// In place.
  void (*solve)(const Triangle<T>& triangle, const Matrix& b, T* work);
  void (*multiply)(const Matrix& a, const Matrix& b, const Matrix& out, T* work);
  void (*transpose)(const Matrix& from, const Matrix& to);
};

}  // namespace skipgrad::detail
