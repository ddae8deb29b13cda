#pragma once

// The routines of linear algebra for one matrix. Each halves its problem until it is small, so that nearly all its
// arithmetic is GEMM. Unlike Eigen's, they allocate nothing, and follow the instruction set that is chosen at run time.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/gemm/gemm.hpp"
#include "skipgrad/detail/cpu/kernels/linalg/matrices.hpp"

namespace skipgrad::detail {
namespace SKIPGRAD_SET {

template <class T>
struct Blocked {
  using Matrix = Interleaved<T>;
  using V = Vec<T>;
  static constexpr Index kSmall = 16;  // rows, up to which halving gains nothing

  /// Whole vectors of every instruction set come first.
  static Index first_half(Index size) { return round_up(size / 2, kSmall); }

  /// row -= factor * other.
  static void subtract_row(Index count, T factor, const T* other, T* row) {
    for_lanes<T>(count, [=](Lanes<T> lanes) {
      lanes.store(row, fused_multiply_add(V(-factor), lanes.load(other), lanes.load(row)));
    });
  }

  /// out -= left x right, where entry (i, k) of `left` is at i * down + k * across.
  static void subtract_product(const T* left, Index down, Index across, const Matrix& right, const Matrix& out,
                               T* work) {
    to_panels(right.data, right.stride, right.rows, right.columns, work);
    for (T* at = work; at < work + panels_size<T>(right.rows, right.columns); at += kLanes<T>)
      (-V::load_unaligned(at)).store_unaligned(at);
    Lookahead ahead;
    multiply_fetching<T>({.rows = out.rows,
                          .depth = right.rows,
                          .columns = out.columns,
                          .left = left,
                          .left_stride = down,
                          .left_step = across,
                          .right = work,
                          .start = out.data,
                          .start_stride = out.stride,
                          .out = out.data,
                          .out_stride = out.stride},
                         ahead, 0);
  }

  static void multiply(const Matrix& a, const Matrix& b, const Matrix& out, T* work) {
    to_panels(b.data, b.stride, b.rows, b.columns, work);
    Lookahead ahead;
    multiply_fetching<T>({.rows = out.rows,
                          .depth = b.rows,
                          .columns = out.columns,
                          .left = a.data,
                          .left_stride = a.stride,
                          .right = work,
                          .out = out.data,
                          .out_stride = out.stride},
                         ahead, 0);
  }

  /// Some adjacent vectors of each row. Several at once keep their sums from waiting for each other.
  template <Index Vectors>
  static void substitute(const Triangle<T>& triangle, const Matrix& b, Lanes<T> first) {
    const auto vector = [&](Index v) { return Lanes<T>{first.at + v * kLanes<T>, first.count}; };
    std::array<std::array<V, Vectors>, kSmall> found;  // by turn
    for (Index turn = 0; turn < b.rows; ++turn) {
      const Index i = triangle.in_turn(turn);
      std::array<V, Vectors> rest;
#pragma GCC unroll 4
      for (Index v = 0; v < Vectors; ++v) rest[v] = vector(v).load(b.at(i, 0));
      for (Index earlier = 0; earlier < turn; ++earlier) {
        const V factor(-*triangle.at(i, triangle.in_turn(earlier)));
#pragma GCC unroll 4
        for (Index v = 0; v < Vectors; ++v) rest[v] = fused_multiply_add(factor, found[earlier][v], rest[v]);
      }
#pragma GCC unroll 4
      for (Index v = 0; v < Vectors; ++v) {
        found[turn][v] = triangle.has_unit_diagonal ? rest[v] : divided(rest[v], V(*triangle.at(i, i)));
        vector(v).store(b.at(i, 0), found[turn][v]);
      }
    }
  }

  static void solve(const Triangle<T>& triangle, const Matrix& b, T* work) {
    if (b.rows <= kSmall) {
      constexpr Index kVectors = 4;
      Index at = 0;
      for (; at + kVectors * kLanes<T> <= b.columns; at += kVectors * kLanes<T>)
        substitute<kVectors>(triangle, b, {at, kLanes<T>});
      for (; at < b.columns; at += kLanes<T>) substitute<1>(triangle, b, {at, std::min(kLanes<T>, b.columns - at)});
      return;
    }
    Range first{0, first_half(b.rows)};
    Range second{first.end, b.rows};
    if (triangle.is_upper) std::swap(first, second);
    solve(triangle.corner(first), b.some_rows(first), work);
    subtract_product(triangle.at(second.begin, first.begin), triangle.down, triangle.across, b.some_rows(first),
                     b.some_rows(second), work);
    solve(triangle.corner(second), b.some_rows(second), work);
  }

  static void cholesky(const Matrix& a, T* work) {
    if (a.rows <= kSmall) {
      for (Index k = 0; k < a.rows; ++k) {
        const T root = std::sqrt(*a.at(k, k));
        for_lanes<T>(a.rows - k,
                     [&](Lanes<T> lanes) { lanes.store(a.at(k, k), divided(lanes.load(a.at(k, k)), V(root))); });
        *a.at(k, k) = root;
        for (Index i = k + 1; i < a.rows; ++i) subtract_row(a.rows - i, *a.at(k, i), a.at(k, i), a.at(i, i));
      }
      return;
    }
    const Range first{0, first_half(a.rows)};
    const Range second{first.end, a.rows};
    const Matrix beside = a.block(first, second);
    cholesky(a.block(first, first), work);
    solve(Triangle<T>::of(a.block(first, first), true).transposed(), beside, work);
    // Only the upper triangle is needed, so each strip of columns ends at the diagonal.
    constexpr Index kStrip = 64;
    for (Index at = second.begin; at < second.end; at += kStrip) {
      const Range strip{at, std::min(at + kStrip, second.end)};
      subtract_product(beside.data, 1, a.stride, a.block(first, strip), a.block({second.begin, strip.end}, strip),
                       work);
    }
    cholesky(a.block(second, second), work);
  }

  /// Factors some columns, from the diagonal down. It swaps whole rows.
  static void factor_columns(const Matrix& a, Range own, T* pivots, T* work) {
    if (own.size() > kSmall) {
      const Range first{own.begin, own.begin + first_half(own.size())};
      const Range second{first.end, own.end};
      factor_columns(a, first, pivots, work);
      solve(Triangle<T>::of(a.block(first, first), false, true), a.block(first, second), work);
      subtract_product(a.at(first.end, first.begin), a.stride, 1, a.block(first, second),
                       a.block({first.end, a.rows}, second), work);
      return factor_columns(a, second, pivots, work);
    }
    for (Index k = own.begin; k < own.end; ++k) {
      Index partner = k;
      T largest = std::abs(*a.at(k, k));
      for (Index i = k + 1; i < a.rows; ++i) {
        if (!(std::abs(*a.at(i, k)) > largest)) continue;
        largest = std::abs(*a.at(i, k));
        partner = i;
      }
      pivots[k] = static_cast<T>(partner - k);
      swap_two(a, k, partner);
      for (Index i = k + 1; i < a.rows && largest != 0; ++i) {
        const T factor = *a.at(i, k) / *a.at(k, k);
        subtract_row(own.end - k - 1, factor, a.at(k, k + 1), a.at(i, k + 1));
        *a.at(i, k) = factor;
      }
    }
  }

  static void lu(const Matrix& a, T* pivots, T* work) {
    factor_columns(a, {0, a.rows}, pivots, work);
    bool is_singular = false;
    T scale = 0;
    for (Index k = 0; k < a.rows; ++k) {
      T cancelled = 0;
      for (Index j = 0; j < k; ++j) cancelled += std::abs(*a.at(k, j) * *a.at(j, k));
      is_singular = is_singular || std::abs(*a.at(k, k)) <= cancelled * kRoundingOfSum<T>;
      scale = std::max(scale, std::abs(*a.at(k, k)));
    }
    for (Index k = 0; k < a.rows; ++k) {
      if (*a.at(k, k) == 0) *a.at(k, k) = (scale == 0 ? 1 : scale) * std::numeric_limits<T>::epsilon();
    }
    pivots[a.rows - 1] = is_singular ? 0 : 1;
  }

  static void swap_two(const Matrix& a, Index one, Index other) {
    if (one == other) return;
    for_lanes<T>(a.columns, [&](Lanes<T> lanes) {
      const V held = lanes.load(a.at(one, 0));
      lanes.store(a.at(one, 0), lanes.load(a.at(other, 0)));
      lanes.store(a.at(other, 0), held);
    });
  }

  static void swap_rows(const Matrix& b, const T* pivots, bool undoes) {
    for (Index turn = 0; turn + 1 < b.rows; ++turn) {
      const Index row = undoes ? b.rows - 2 - turn : turn;
      swap_two(b, row, row + static_cast<Index>(pivots[row]));
    }
  }

  static void transpose(const Matrix& from, const Matrix& to) {
    constexpr Index kSide = kLanes<T>;
    for (Index top = 0; top < from.rows; top += kSide) {
      const Lanes<T> down{top, std::min(kSide, from.rows - top)};
      for (Index left = 0; left < from.columns; left += kSide) {
        const Lanes<T> across{left, std::min(kSide, from.columns - left)};
        std::array<V, kSide> square;
        for (Index i = 0; i < kSide; ++i) square[i] = across.load(from.at(top + std::min(i, down.count - 1), 0));
        transpose_square<T>(square, std::make_index_sequence<kSide>());
        for (Index j = 0; j < across.count; ++j) down.store(to.at(left + j, 0), square[j]);
      }
    }
  }
};

template <class T>
const MatrixRoutines<T>* blocked_routines() {
  using Own = Blocked<T>;
  static constexpr MatrixRoutines<T> kTable{1,          Own::cholesky, Own::lu,       Own::swap_rows,
                                            Own::solve, Own::multiply, Own::transpose};
  return &kTable;
}

/// out = a * x + b * y.
template <class T>
void blend_entries(Index count, T a, const T* x, T b, const T* y, T* out) {
  for_lanes<T>(count, [=](Lanes<T> lanes) {
    lanes.store(out, fused_multiply_add(Vec<T>(a), lanes.load(x), as_rounded(lanes.load(y) * b)));
  });
}

/// Replaces a matrix by the mean of itself and its transpose `turned`. Returns a bit for each lane in which the two
/// differ by more than `tolerance` times the largest entry.
template <class T>
std::uint32_t symmetrize(Interleaved<T> a, const T* turned, T tolerance) {
  Vec<T> gap(T{0});
  Vec<T> size(T{0});
  for_lanes<T>(a.size(), [&](Lanes<T> lanes) {
    const Vec<T> own = lanes.load(a.data);
    const Vec<T> other = lanes.load(turned);
    gap = max_keeping_nan(xsimd::abs(own - other), gap);
    size = max_keeping_nan(xsimd::abs(own), size);
    lanes.store(a.data, fused_multiply_add(other - own, Vec<T>(T{0.5}), own));
  });
  std::array<T, kLanes<T>> gaps;
  std::array<T, kLanes<T>> sizes;
  gap.store_unaligned(gaps.data());
  size.store_unaligned(sizes.data());
  for (Index i = 1; a.lanes == 1 && i < kLanes<T>; ++i) {
    gaps[0] = std::max(gaps[0], gaps[i]);
    sizes[0] = std::max(sizes[0], sizes[i]);
  }
  std::uint32_t faulty = 0;
  for (Index lane = 0; lane < a.lanes; ++lane) faulty |= (gaps[lane] > tolerance * sizes[lane] ? 1U : 0U) << lane;
  return faulty;
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(blocked_routines);
SKIPGRAD_KERNEL(blend_entries);
SKIPGRAD_KERNEL(symmetrize);

}  // namespace skipgrad::detail
