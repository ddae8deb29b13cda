#pragma once

// The innermost loops of every matrix product: a few rows of one panel, summed in registers.

#include "skipgrad/kernels/math.hpp"
#include "skipgrad/kernels/pack.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// Memory that will be read soon. A tile fetches a little at each step of its depth, behind its own arithmetic.
struct Lookahead {
  const std::byte* next = nullptr;
  Index pace = 0;  // bytes for each step
  Index jump = 0;  // bytes for each tile
  Index tiles = 0;
  Lookahead* then = nullptr;  // for the tiles after those

  /// For adjacent bytes, and tiles of this depth.
  static Lookahead over(const void* start, Index bytes, Index depth) {
    constexpr Index kPace = kPanel<float>;  // a quarter of the rate at which a tile reads its panel
    const Index jump = std::max<Index>(1, depth) * kPace;
    return {static_cast<const std::byte*>(start), kPace, jump, bytes > 0 ? ceil_div(bytes, jump) : 0};
  }
};

/// out = start + left x right. Each element is one chain of multiply-adds in order of depth, so its bits do not
/// depend on how the product is tiled or split.
template <class T>
struct Product {
  Index rows = 0;
  Index depth = 0;
  Index columns = 0;
  const T* left = nullptr;  // element (i, k) is at i * left_stride + k * left_step
  Index left_stride = 0;
  Index left_step = 1;
  const T* right = nullptr;  // packed
  const T* start = nullptr;  // null for zeros; may be `out`
  Index start_stride = 0;    // 0 for a bias
  T* out = nullptr;
  Index out_stride = 0;
  bool relu = false;

  Lookahead* ahead = nullptr;  // in place of the product's own operands
};

template <class T>
inline constexpr std::array<T, kPanel<T>> kZeros{};

/// Computes the rows from `row` to `end` of one panel, `Rows` at a time. A short tile repeats its last row.
template <class T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tiles(const Product<T>& p, Index row, Index end) {
  constexpr Index kLast = (Vectors - 1) * kLanes<T>;
  const Lanes<T> last{kLast, p.columns - kLast};
  for (; row < end; row += Rows) {
    std::array<Index, Rows> rows;
    std::array<const T*, Rows> lefts;
    std::array<std::array<Vec<T>, Vectors>, Rows> sums;
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      rows[r] = std::min(row + r, end - 1);
      lefts[r] = p.left + rows[r] * p.left_stride;
      const T* start = p.start ? p.start + rows[r] * p.start_stride : kZeros<T>.data();
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = v + 1 < Vectors ? Vec<T>::load_unaligned(start + v * kLanes<T>) : last.load(start);
      }
    }
    // The tile below this one and the one beside it start from their own addends, which may be far away.
    for (Index r = 0; p.start && p.start_stride > 0 && r < Rows; ++r) {
      const T* start = p.start + (row + r) * p.start_stride;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        __builtin_prefetch(start + Rows * p.start_stride + v * kLanes<T>, 0, 2);
        __builtin_prefetch(start + kPanel<T> + v * kLanes<T>, 0, 2);
      }
    }
    const T* right = p.right;
    Lookahead* wanted = p.ahead;
    while (wanted && wanted->tiles <= 0) wanted = wanted->then;
    const std::byte* ahead = reinterpret_cast<const std::byte*>(right);
    Index pace = 0;
    if (wanted) {
      --wanted->tiles;
      ahead = std::exchange(wanted->next, wanted->next + wanted->jump);
      pace = wanted->pace;
    }
    const T* const right_end = right + p.depth * Vectors * kLanes<T>;
    const Index step = p.left_step;
    for (Index k = 0; right != right_end; k += step, right += Vectors * kLanes<T>, ahead += pace) {
      __builtin_prefetch(ahead, 0, 2);
      std::array<Vec<T>, Vectors> weights;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) weights[v] = Vec<T>::load_unaligned(right + v * kLanes<T>);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const Vec<T> factor(lefts[r][k]);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[r][v] = fused_multiply_add(factor, weights[v], sums[r][v]);
      }
    }
    if (p.relu) {
#pragma GCC unroll 32
      for (int i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = math::at_least(sums[i / Vectors][i % Vectors], T{0});
      }
    }
    T* const out = p.out;
    const Index out_stride = p.out_stride;
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v + 1 < Vectors; ++v) sums[r][v].store_unaligned(out + rows[r] * out_stride + v * kLanes<T>);
      last.store(out + rows[r] * out_stride, sums[r].back());
    }
  }
}

/// For a product of at most one panel's columns.
template <class T, int Vectors = kPanelVectors>
void multiply_panel(const Product<T>& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes<T>) return multiply_panel<T, Vectors - 1>(p);
  }
  // A tile of few rows waits for the panel, so rows left over from sixes are spread over several fives where they can
  // be. A narrow tile waits for its own sums however few rows it has, so it needs no shorter kinds.
  constexpr bool kFives = Vectors == kPanelVectors;
  constexpr bool kTwos = kFives || Vectors > 2;
  const Index rest = p.rows % 6;
  const Index fives = kFives && rest > 0 && 5 * (6 - rest) <= p.rows ? 5 * (6 - rest) : 0;
  const Index sixes = p.rows - (fives > 0 ? fives : (rest > 2 ? kFives : kTwos) ? rest : 0);
  if (sixes > 0) multiply_tiles<T, 6, Vectors>(p, 0, sixes);
  if constexpr (kFives) {
    if (p.rows - sixes > 2) return multiply_tiles<T, 5, Vectors>(p, sixes, p.rows);
  }
  if constexpr (kTwos) {
    if (sixes < p.rows) multiply_tiles<T, 2, Vectors>(p, sixes, p.rows);
  }
}

}  // namespace skipgrad::detail
