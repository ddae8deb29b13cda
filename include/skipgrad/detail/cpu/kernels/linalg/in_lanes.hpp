#pragma once

// The routines of linear algebra for tiny matrices, with one in each lane. Lanes that pivot differently select.

#include "skipgrad/detail/cpu/kernels/gemm/across_lanes.hpp"
#include "skipgrad/detail/cpu/kernels/linalg/matrices.hpp"

namespace skipgrad::detail {
namespace SKIPGRAD_SET {

template <class T>
struct InLanes {
  using Matrix = Interleaved<T>;
  using V = Vec<T>;

  static V get(const T* entry) { return V::load_unaligned(entry); }

  /// entry -= a * b.
  static void subtract(T* entry, V a, V b) { fused_multiply_add(-a, b, get(entry)).store_unaligned(entry); }

  static void cholesky(const Matrix& a, T* /*work*/) {
    for (Index k = 0; k < a.rows; ++k) {
      const V root = square_root(get(a.at(k, k)));
      root.store_unaligned(a.at(k, k));
      for (Index j = k + 1; j < a.rows; ++j) divided(get(a.at(k, j)), root).store_unaligned(a.at(k, j));
      for (Index i = k + 1; i < a.rows; ++i) {
        for (Index j = i; j < a.rows; ++j) subtract(a.at(i, j), get(a.at(k, i)), get(a.at(k, j)));
      }
    }
  }

  static void swap_with_partner(const Matrix& a, Index row, V distance) {
    for (Index below = row + 1; below < a.rows; ++below) {
      const auto swaps = distance == V(static_cast<T>(below - row));
      for (Index j = 0; j < a.columns; ++j) {
        const V upper = get(a.at(row, j));
        const V lower = get(a.at(below, j));
        xsimd::select(swaps, lower, upper).store_unaligned(a.at(row, j));
        xsimd::select(swaps, upper, lower).store_unaligned(a.at(below, j));
      }
    }
  }

  static void lu(const Matrix& a, T* pivots, T* /*work*/) {
    const V zero(T{0});
    V is_regular(T{1});
    V scale = zero;
    for (Index k = 0; k < a.rows; ++k) {
      V largest = xsimd::abs(get(a.at(k, k)));
      V distance = zero;
      for (Index i = k + 1; i < a.rows; ++i) {
        const V size = xsimd::abs(get(a.at(i, k)));
        distance = xsimd::select(size > largest, V(static_cast<T>(i - k)), distance);
        largest = xsimd::select(size > largest, size, largest);
      }
      distance.store_unaligned(pivots + k * kLanes<T>);
      swap_with_partner(a, k, distance);
      V cancelled = zero;
      for (Index j = 0; j < k; ++j) cancelled += xsimd::abs(get(a.at(k, j)) * get(a.at(j, k)));
      is_regular = xsimd::select(largest <= cancelled * kRoundingOfSum<T>, zero, is_regular);
      scale = xsimd::select(largest > scale, largest, scale);
      const V divisor = xsimd::select(largest == zero, V(T{1}), get(a.at(k, k)));
      for (Index i = k + 1; i < a.rows; ++i) {
        const V factor = divided(get(a.at(i, k)), divisor);
        factor.store_unaligned(a.at(i, k));
        for (Index j = k + 1; j < a.rows; ++j) subtract(a.at(i, j), factor, get(a.at(k, j)));
      }
    }
    const V tiny = xsimd::select(scale == zero, V(T{1}), scale) * std::numeric_limits<T>::epsilon();
    for (Index k = 0; k < a.rows; ++k)
      xsimd::select(get(a.at(k, k)) == zero, tiny, get(a.at(k, k))).store_unaligned(a.at(k, k));
    is_regular.store_unaligned(pivots + (a.rows - 1) * kLanes<T>);
  }

  static void swap_rows(const Matrix& b, const T* pivots, bool undoes) {
    for (Index turn = 0; turn + 1 < b.rows; ++turn) {
      const Index row = undoes ? b.rows - 2 - turn : turn;
      swap_with_partner(b, row, get(pivots + row * kLanes<T>));
    }
  }

  /// `Size` is that of the triangle, or 0 for any. The shortest loops cost more than their arithmetic.
  template <Index Size>
  static void substitute(const Triangle<T>& triangle, const Matrix& b) {
    const Index size = Size > 0 ? Size : b.rows;
    const Index onward = triangle.is_upper ? -1 : 1;
    const T* const corner = triangle.at(triangle.in_turn(0), triangle.in_turn(0));
    const Index down = onward * triangle.down;
    const Index across = onward * triangle.across;
    const Index next_row = onward * b.stride * kLanes<T>;
    const bool divides = !triangle.has_unit_diagonal;
    T* column = b.at(triangle.in_turn(0), 0);
    for (Index left = b.columns; left > 0; --left, column += kLanes<T>) {
#pragma GCC unroll 4
      for (Index i = 0; i < size; ++i) {
        V rest = get(column + i * next_row);
#pragma GCC unroll 4
        for (Index k = 0; k < i; ++k)
          rest = fused_multiply_add(-get(corner + i * down + k * across), get(column + k * next_row), rest);
        (divides ? divided(rest, get(corner + i * (down + across))) : rest).store_unaligned(column + i * next_row);
      }
    }
  }

  static void solve(const Triangle<T>& triangle, const Matrix& b, T* /*work*/) {
    if (b.rows == 2) return substitute<2>(triangle, b);
    if (b.rows == 3) return substitute<3>(triangle, b);
    substitute<0>(triangle, b);
  }

  static void multiply(const Matrix& a, const Matrix& b, const Matrix& out, T* /*work*/) {
    for (Index i = 0; i < out.rows; ++i) {
      for (Index j = 0; j < out.columns; ++j) {
        V sum(T{0});
        for (Index k = 0; k < a.columns; ++k) sum = fused_multiply_add(get(a.at(i, k)), get(b.at(k, j)), sum);
        sum.store_unaligned(out.at(i, j));
      }
    }
  }

  static void transpose(const Matrix& from, const Matrix& to) {
    for (Index i = 0; i < from.rows; ++i) {
      for (Index j = 0; j < from.columns; ++j) get(from.at(i, j)).store_unaligned(to.at(j, i));
    }
  }
};

template <class T>
const MatrixRoutines<T>* routines_in_lanes() {
  using Own = InLanes<T>;
  static constexpr MatrixRoutines<T> kTable{kLanes<T>,  Own::cholesky, Own::lu,       Own::swap_rows,
                                            Own::solve, Own::multiply, Own::transpose};
  return &kTable;
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(routines_in_lanes);
SKIPGRAD_KERNEL(rows_to_lanes);
SKIPGRAD_KERNEL(lanes_to_rows);

}  // namespace skipgrad::detail
