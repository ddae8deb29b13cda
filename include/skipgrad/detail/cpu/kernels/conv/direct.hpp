#pragma once

// Convolution and its weight's gradient with no unfolding: the register tiles read each tap where it is stored. An
// element is the same chain of multiply-adds as in a GEMM over unfolded patches.

#include <span>

#include "skipgrad/detail/cpu/kernels/conv/windows.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/panels.hpp"

namespace skipgrad::detail {

/// out = bias + taps x weights, for some rows of a block and one panel of filters.
template <class T>
struct TapProduct {
  Taps<T> block;
  std::span<const Index> rows;  // of the block, to compute
  std::span<const Index> taps;  // to sum over
  const T* zeros;               // what a null tap sees
  Index filters;
  const T* panel;  // [all taps * channels, filters], packed
  const T* bias;   // [filters], or null
  T* out;          // of the block's first row
  Index out_stride;
};

/// sums += transpose(what one tap sees) x cotangents, for one panel of filters.
template <class T>
struct TapOuterProduct {
  std::span<const T* const> seen;  // by row; null for nothing
  Range channels;
  const T* zeros;  // what a null tap sees
  Index filters;
  const T* panel;  // the cotangents: [rows, filters], packed
  T* sums;         // [channels, filters], packed
};

namespace SKIPGRAD_SET {

template <class T, int Rows, int Vectors>
using Tile = std::array<std::array<Vec<T>, Vectors>, Rows>;

/// Adds the outer product of the numbers `left(row)` and one row of a panel.
template <class T, int Rows, int Vectors, class Left>
[[gnu::always_inline]] inline void add_outer_product(Tile<T, Rows, Vectors>& sums, const Left& left, const T* right) {
  std::array<Vec<T>, Vectors> columns;
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) columns[v] = Vec<T>::load_unaligned(right + v * kLanes<T>);
#pragma GCC unroll 12
  for (int r = 0; r < Rows; ++r) {
    const Vec<T> factor(left(r));
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[r][v] = fused_multiply_add(factor, columns[v], sums[r][v]);
  }
}

/// A short tile repeats its last row.
template <class T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tap_tiles(const TapProduct<T>& p, std::span<const Index> own_rows) {
  constexpr Index kWidth = Vectors * kLanes<T>;
  const auto lanes = [&](int v) {
    return Lanes<T>{v * kLanes<T>, v + 1 < Vectors ? kLanes<T> : p.filters - v * kLanes<T>};
  };
  std::array<T, kWidth> start{};
  if (p.bias) copy_bytes(start.data(), p.bias, p.filters * Index{sizeof(T)});
  const Range channels = p.block.channels;
  for (Index first = 0; first < std::ssize(own_rows); first += Rows) {
    std::array<Index, Rows> rows;
    Tile<T, Rows, Vectors> sums;
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      rows[r] = own_rows[std::min<Index>(first + r, std::ssize(own_rows) - 1)];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec<T>::load_unaligned(start.data() + v * kLanes<T>);
    }
    for (const Index tap : p.taps) {
      std::array<const T*, Rows> seen;
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) seen[r] = p.block.at(rows[r], tap) ? p.block.at(rows[r], tap) : p.zeros;
      const T* weights = p.panel + tap * channels.size() * kWidth;
      Index channel = channels.begin;
      do {
        add_outer_product<T, Rows, Vectors>(
            sums, [&](int r) { return seen[r][channel]; }, weights);
        weights += kWidth;
      } while (++channel != channels.end);
    }
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      T* const out = p.out + rows[r] * p.out_stride;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) lanes(v).store(out, sums[r][v]);
    }
  }
}

/// There must be a channel.
template <class T, int Vectors = kPanelVectors>
void multiply_taps(const TapProduct<T>& p) {
  if constexpr (Vectors > 1) {
    if (p.filters <= (Vectors - 1) * kLanes<T>) return multiply_taps<T, Vectors - 1>(p);
  }
  // Six sums would wait for each other, so a tile of one vector has twice the rows.
  std::size_t doubled = 0;
  if constexpr (Vectors == 1) {
    doubled = p.rows.size() / 12 * 12;
    multiply_tap_tiles<T, 12, Vectors>(p, p.rows.first(doubled));
  }
  multiply_tap_tiles<T, 6, Vectors>(p, p.rows.subspan(doubled));
}

/// Sums `Rows` channels from `first` on over all the rows. It stores them from the `skipped`th on.
template <class T, int Rows, int Vectors>
[[gnu::noinline]] void sum_tap_tile(const TapOuterProduct<T>& p, Index first, Index skipped) {
  constexpr Index kWidth = Vectors * kLanes<T>;
  T* const totals = p.sums + (first - p.channels.begin) * kWidth;
  Tile<T, Rows, Vectors> sums;
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i)
    sums[i / Vectors][i % Vectors] = Vec<T>::load_unaligned(totals + i * kLanes<T>);
  const T* cotangents = p.panel;
  const T* const zeros = p.zeros;
  for (const T* seen : p.seen) {
    const T* const channels = (seen ? seen : zeros) + first;
    add_outer_product<T, Rows, Vectors>(
        sums, [&](int r) { return channels[r]; }, cotangents);
    cotangents += kWidth;
  }
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) {
    if (i / Vectors >= skipped) sums[i / Vectors][i % Vectors].store_unaligned(totals + i * kLanes<T>);
  }
}

/// There must be three channels or more.
template <class T, int Vectors = kPanelVectors>
void sum_tap_outer_products(const TapOuterProduct<T>& p) {
  if constexpr (Vectors > 1) {
    if (p.filters <= (Vectors - 1) * kLanes<T>) return sum_tap_outer_products<T, Vectors - 1>(p);
  }
  // A tile of few sums waits for them. So one of a single vector has eight channels, and what sixes would leave over is
  // spread over fives where it can be. Otherwise the last tile overlaps the one before.
  Index first = p.channels.begin;
  if constexpr (Vectors == 1) {
    for (; first + 8 <= p.channels.end; first += 8) sum_tap_tile<T, 8, Vectors>(p, first, 0);
  }
  while (first < p.channels.end) {
    const Index left = p.channels.end - first;
    if (left >= 6 && (left % 5 != 0 || left % 6 == 0)) {
      sum_tap_tile<T, 6, Vectors>(p, first, 0);
      first += 6;
    } else if (left >= 5) {
      sum_tap_tile<T, 5, Vectors>(p, first, 0);
      first += 5;
    } else {
      const Index start = std::min(first, p.channels.end - 3);
      sum_tap_tile<T, 3, Vectors>(p, start, first - start);
      first = start + 3;
    }
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(multiply_taps);
SKIPGRAD_KERNEL(sum_tap_outer_products);

}  // namespace skipgrad::detail
