#pragma once

// The innermost loops of every GEMM: a tile is a few rows times one panel of packed weights, summed in registers.

#include "skipgrad/detail/cpu/kernels/gemm/lookahead.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/panels.hpp"
#include "skipgrad/detail/cpu/kernels/math/math.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// A GEMM: out = start + left x right. Each element is one chain of multiply-adds in order of depth, so its bits do not
/// depend on how the GEMM is tiled or split.
template <class T>
struct Product {
  Index rows = 0;
  Index depth = 0;
  Index columns = 0;
  const T* left = nullptr;  // element (i, k) is at i * left_stride + k * left_step
  Index left_stride = 0;
  Index left_step = 1;
  const T* right = nullptr;  // packed, as panels
  const T* start = nullptr;  // null for zeros; may be `out`
  Index start_stride = 0;    // 0 for a bias
  T* out = nullptr;
  Index out_stride = 0;
  bool relu = false;
  Index skipped = 0;  // of the depth, from its start: terms that are known to be zero
  /// The epilogue, or null. It is given each part once that is whole, while it is in the cache.
  const Callback<void(const Product&)>* finish = nullptr;
  std::array<const T*, 2> finish_needs{};  // laid out like `out`, and fetched for the epilogue; or null
};

namespace SKIPGRAD_SET {

/// The multiply-add of the tiles. bf16 GEMM has another.
struct Exact {
  template <class T>
  [[gnu::always_inline]] static Vec<T> add_product(Vec<T> a, Vec<T> b, Vec<T> sums) {
    return fused_multiply_add(a, b, sums);
  }
};

/// Some of a GEMM's rows.
template <class T>
Product<T> part_of(Product<T> p, Index row, Index rows) {
  p.rows = rows;
  p.left += row * p.left_stride;
  p.out += row * p.out_stride;
  if (p.start) p.start += row * p.start_stride;
  for (const T*& needed : p.finish_needs) {
    if (needed) needed += row * p.out_stride;
  }
  return p;
}

/// Computes the rows from `row` to `end` of one panel, `Rows` at a time. A short tile repeats its last row.
template <class T, int Rows, int Vectors, class Terms>
[[gnu::noinline]] void multiply_tiles(const Product<T>& p, Index row, Index end, Lookahead& ahead) {
  constexpr Index kLast = (Vectors - 1) * kLanes<T>;
  // Found afresh on each side of the loop over the depth, which has no register to spare for its mask.
  const auto last = [&] { return Lanes<T>{kLast, p.columns - kLast}; };
  for (; row < end; row += Rows) {
    const Index count = end - row;
    std::array<const T*, Rows> lefts;
    std::array<std::array<Vec<T>, Vectors>, Rows> sums;
    const T* left = p.left + row * p.left_stride;
    const T* start = p.start + row * p.start_stride;
    const Lanes<T> loaded = last();
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      if (r > 0 && r < count) {
        left += p.left_stride;
        start += p.start_stride;
      }
      lefts[r] = left;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = v + 1 < Vectors ? Vec<T>::load_unaligned(start + v * kLanes<T>) : loaded.load(start);
      }
    }
    const T* right = p.right;
    const Index step = p.left_step;
    for (Index k = 0, remaining = p.depth; remaining > 0;) {
      auto [wanted, pace, steps] = ahead.take(remaining);
      remaining -= steps;
      const T* const stop = right + steps * Vectors * kLanes<T>;
      do {
        __builtin_prefetch(wanted, 0, 2);
        std::array<Vec<T>, Vectors> weights;
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) weights[v] = Vec<T>::load_unaligned(right + v * kLanes<T>);
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) {
          const Vec<T> factor(lefts[r][k]);
#pragma GCC unroll 4
          for (int v = 0; v < Vectors; ++v) sums[r][v] = Terms::add_product(factor, weights[v], sums[r][v]);
        }
        k += step;
        right += Vectors * kLanes<T>;
        wanted += pace;
      } while (right != stop);
    }
    if (p.relu) {
#pragma GCC unroll 32
      for (int i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = math::at_least(sums[i / Vectors][i % Vectors], T{0});
      }
    }
    const Index out_stride = p.out_stride;
    T* out = p.out + row * out_stride;
    const Lanes<T> stored = last();
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      if (r > 0 && r < count) out += out_stride;
#pragma GCC unroll 4
      for (int v = 0; v + 1 < Vectors; ++v) sums[r][v].store_unaligned(out + v * kLanes<T>);
      stored.store(out, sums[r].back());
    }
  }
}

/// Computes one panel of a single-row GEMM, which only streams the panel past its sums.
template <class T, class Terms, int Vectors = kPanelVectors>
[[gnu::always_inline]] inline void multiply_row(const Product<T>& p, Index column, Index columns, const T* start) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * kLanes<T>) return multiply_row<T, Terms, Vectors - 1>(p, column, columns, start);
  }
  const auto lanes = [&](int v) {
    return Lanes<T>{column + v * kLanes<T>, v + 1 < Vectors ? kLanes<T> : columns - v * kLanes<T>};
  };
  std::array<Vec<T>, Vectors> sums;
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) sums[v] = start ? lanes(v).load(start) : Vec<T>(T{0});
  const T* right = p.right + column * p.depth + p.skipped * Vectors * kLanes<T>;
  for (Index k = p.skipped; k < p.depth; ++k, right += Vectors * kLanes<T>) {
    const Vec<T> factor(p.left[k * p.left_step]);
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v)
      sums[v] = Terms::add_product(factor, Vec<T>::load_unaligned(right + v * kLanes<T>), sums[v]);
  }
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) lanes(v).store(p.out, p.relu ? math::at_least(sums[v], T{0}) : sums[v]);
}

/// Two whole panels of one row at once, as the sums of one would wait for each other.
template <class T, class Terms>
[[gnu::always_inline]] inline void multiply_row_twice(const Product<T>& p, Index column) {
  std::array<Vec<T>, 2 * kPanelVectors> sums;
#pragma GCC unroll 8
  for (int v = 0; v < 2 * kPanelVectors; ++v)
    sums[v] = p.start ? Vec<T>::load_unaligned(p.start + column + v * kLanes<T>) : Vec<T>(T{0});
  const T* right = p.right + column * p.depth + p.skipped * kPanel<T>;
  const Index apart = p.depth * kPanel<T>;
  for (Index k = p.skipped; k < p.depth; ++k, right += kPanel<T>) {
    const Vec<T> factor(p.left[k * p.left_step]);
#pragma GCC unroll 8
    for (int v = 0; v < 2 * kPanelVectors; ++v)
      sums[v] = Terms::add_product(
          factor, Vec<T>::load_unaligned(right + v / kPanelVectors * apart + v % kPanelVectors * kLanes<T>), sums[v]);
  }
#pragma GCC unroll 8
  for (int v = 0; v < 2 * kPanelVectors; ++v)
    (p.relu ? math::at_least(sums[v], T{0}) : sums[v]).store_unaligned(p.out + column + v * kLanes<T>);
}

/// For a GEMM of at most one panel's columns, whose `start` is not null.
template <class T, int Vectors = kPanelVectors, class Terms = Exact>
void multiply_panel(const Product<T>& p, Lookahead& ahead) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes<T>) return multiply_panel<T, Vectors - 1, Terms>(p, ahead);
  }
  // A tile of few rows waits for the panel, so rows left over from sixes are spread over several fives where they can
  // be. A narrow tile waits for its own sums however few rows it has, so it needs no shorter kinds.
  constexpr bool kFives = Vectors == kPanelVectors;
  constexpr bool kTwos = kFives || Vectors > 2;
  if constexpr (kFives) {
    if (p.rows == 3 || p.rows == 4 || p.rows == 7 || p.rows == 8)
      return multiply_tiles<T, 4, Vectors, Terms>(p, 0, p.rows, ahead);
  }
  const Index rest = p.rows % 6;
  const Index fives = kFives && rest > 0 && 5 * (6 - rest) <= p.rows ? 5 * (6 - rest) : 0;
  const bool has_tile_for_rest = rest > 2 ? kFives : kTwos;
  const Index short_rows = has_tile_for_rest ? rest : 0;
  const Index sixes = p.rows - (fives > 0 ? fives : short_rows);
  if (sixes > 0) multiply_tiles<T, 6, Vectors, Terms>(p, 0, sixes, ahead);
  if constexpr (kFives) {
    if (p.rows - sixes > 2) return multiply_tiles<T, 5, Vectors, Terms>(p, sixes, p.rows, ahead);
  }
  if constexpr (kTwos) {
    if (sixes < p.rows) multiply_tiles<T, 2, Vectors, Terms>(p, sixes, p.rows, ahead);
  }
}

}  // namespace SKIPGRAD_SET

}  // namespace skipgrad::detail
