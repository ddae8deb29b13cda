#pragma once

// The GEMM of a weight's gradient: a sum of outer products, with the bias's gradient taken in the same pass.

#include <span>

#include "skipgrad/detail/cpu/kernels/gemm/clamped_tile.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/gemm.hpp"
#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"

namespace skipgrad::detail {

inline constexpr Index kOuterBlock = 512;  // columns of the right operands packed at a time

template <class T>
struct OuterSide {
  const T* right = nullptr;  // [rows, width]
  Index width = 0;
  T* out = nullptr;  // [height, width]
  bool add = false;
  Index zero_rows = 0;   // that `right` starts with, as a carry may
  Index stride = width;  // of the rows of both, if these are only some of their columns
};

/// For each side, out (+)= transpose(left[rows, height]) x right: the form of a weight's gradient. Several sides must
/// fit one block together.
template <class T>
struct OuterProducts {
  Index rows = 0;
  Index height = 0;
  const T* left = nullptr;
  Index left_stride = 0;
  std::span<const OuterSide<T>> sides;
  T* left_sums = nullptr;  // [height], or null: the rows of `left` are added to it, which is a bias's gradient
  Index widest = 0;        // of the whole sides, if other threads have some
};

namespace SKIPGRAD_SET {

// A tile reads the left operand down its columns, a cache line for each step. If the rows are a page apart those lines
// all fall in the same few sets of the caches, so the panels share a compact copy. A chunk of 80 rows keeps that copy
// and a panel in the first-level cache. Where they need not be there, a deeper chunk loads the sums less often, and
// leaves the second-level cache room to fetch only one strip ahead.
inline constexpr Index kOuterStrip = 48;  // columns of the left operand that go through a whole block together

template <class T>
inline constexpr Index kDeepestOuterChunk = 1024 / sizeof(T);

/// The rows that are summed at a time.
template <class T>
Index outer_chunk() {
  return second_cache_keeps_up() ? kDeepestOuterChunk<T> : 80;
}

/// The columns of the left operand that are fetched together.
inline Index outer_band() { return (second_cache_keeps_up() ? 1 : 22) * kOuterStrip; }

/// In bytes, for right operands whose widths, each rounded up to whole vectors, add up to `width`.
template <class T>
Index outer_scratch(Index width) {
  return panels_size<T>(kDeepestOuterChunk<T>, kOuterStrip + std::min(width, kOuterBlock)) * Index{sizeof(T)};
}

/// Copies [rows, columns] to [rows, kOuterStrip], and adds the rows to `sums` unless that is null. Returns true only if
/// they are finite.
template <class T>
[[gnu::noinline]] bool copy_strip(const T* from, Index stride, Index rows, Index columns, T* to, T* sums) {
  constexpr Index kAtOnce = 3;  // vectors
  Vec<T> everything(T{0});
  Index first = 0;
  for (; first + kAtOnce * kLanes<T> <= columns; first += kAtOnce * kLanes<T>) {
    std::array<Vec<T>, kAtOnce> totals;
    totals.fill(Vec<T>(T{0}));
    for (Index row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (Index v = 0; v < kAtOnce; ++v) {
        const auto value = Vec<T>::load_unaligned(from + row * stride + first + v * kLanes<T>);
        value.store_unaligned(to + row * kOuterStrip + first + v * kLanes<T>);
        totals[v] += value;
      }
    }
    everything += totals[0] + totals[1] + totals[2];
    for (Index v = 0; sums && v < kAtOnce; ++v) {
      T* sum = sums + first + v * kLanes<T>;
      (Vec<T>::load_unaligned(sum) + totals[v]).store_unaligned(sum);
    }
  }
  for_lanes<T>(columns - first, [=, &everything](Lanes<T> lanes) {
    Vec<T> total(T{0});
    for (Index row = 0; row < rows; ++row) {
      const Vec<T> value = lanes.load(from + row * stride + first);
      lanes.store(to + row * kOuterStrip + first, value);
      total += value;
    }
    if (sums) lanes.store(sums + first, lanes.load(sums + first) + total);
    everything += total;
  });
  return xsimd::all(everything * T{0} == Vec<T>(T{0}));
}

/// How the operands of outer products are packed and multiplied without mixed precision.
template <class T>
struct ExactOperands {
  static constexpr Index kTermsInWord = 1;
  static constexpr auto outer_chunk = SKIPGRAD_SET::outer_chunk<T>;
  static constexpr auto to_panels = SKIPGRAD_SET::to_panels<T>;
  static constexpr auto copy_strip = SKIPGRAD_SET::copy_strip<T>;
  static constexpr auto multiply_strip = multiply_fetching<T, Exact>;
};

/// Adds the products of the `depth` rows from `row` on to the block of each side that starts at `column`. Meanwhile
/// each strip fetches its share of the next band, of the next chunk's right operands and, at last, of `ahead`.
template <class T, class Operands>
void add_outer_chunk(const OuterProducts<T>& o, Index row, Index depth, Index column, T* scratch, Lookahead& ahead) {
  constexpr Index kSize = sizeof(T);
  const Index words = ceil_div(depth, Operands::kTermsInWord);
  const Index band_width = outer_band();
  T* const panels = scratch + Operands::outer_chunk() * kOuterStrip;
  const auto columns_of = [&](const OuterSide<T>& side) { return std::min(kOuterBlock, side.width - column); };
  Index width = 0;
  for (const OuterSide<T>& side : o.sides) {
    Operands::to_panels(side.right + row * side.stride + column, side.stride, depth, columns_of(side),
                        panels + words * width);
    width += round_up(columns_of(side), kLanes<T>);
  }
  const Index next = row + depth;
  const Index next_depth = std::min(depth, o.rows - next);
  const Index strips = ceil_div(o.height, kOuterStrip);
  const Index for_others = next_depth > 0 ? 0 : ceil_div(ahead.bytes(), strips);
  const auto fetch_share = [&](const T* from, Index stride, Index rows, Index columns, Index part, Index parts) {
    const Index first = rows * part / parts;
    return ahead.push(from + first * stride, columns * kSize, rows * (part + 1) / parts - first, stride * kSize);
  };
  for (Index top = 0; top < o.height; top += kOuterStrip) {
    const Index height = std::min(kOuterStrip, o.height - top);
    const bool finite = Operands::copy_strip(o.left + row * o.left_stride + top, o.left_stride, depth, height, scratch,
                                             o.left_sums && column == 0 ? o.left_sums + top : nullptr);
    const int others = ahead.size();
    Index bytes = for_others;
    if (const Index band = top / band_width * band_width; next_depth > 0 || band + band_width < o.height) {
      const Index after = band + band_width < o.height ? band + band_width : 0;
      bytes += fetch_share(o.left + (after > 0 ? row : next) * o.left_stride + after, o.left_stride,
                           after > 0 ? depth : next_depth, std::min(band_width, o.height - after),
                           (top - band) / kOuterStrip, ceil_div(std::min(band_width, o.height - band), kOuterStrip));
    }
    const Index below = top + height < o.height ? top + height : 0;
    for (const OuterSide<T>& side : o.sides) {
      if (next_depth > 0)
        bytes += fetch_share(side.right + next * side.stride + column, side.stride, next_depth, columns_of(side),
                             top / kOuterStrip, strips);
      if (row == 0 || o.height * width * kSize > 2 * kWarmBytes)
        bytes += fetch_share(side.out + below * side.stride + column, side.stride,
                             std::min(kOuterStrip, o.height - below), columns_of(side), 0, 1);
    }
    const T* right = panels;
    for (const OuterSide<T>& side : o.sides) {
      T* out = side.out + top * side.stride + column;
      const Product<T> p{.rows = height,
                         .depth = words,
                         .columns = columns_of(side),
                         .left = scratch,
                         .left_stride = 1,
                         .left_step = kOuterStrip,
                         .right = right,
                         .start = side.add || row > 0 ? out : nullptr,
                         .start_stride = side.stride,
                         .out = out,
                         .out_stride = side.stride,
                         .skipped = finite ? side.zero_rows - row : 0};
      if (p.skipped < words || !p.start)
        Operands::multiply_strip(p, ahead, bytes * p.columns / std::max<Index>(1, width));
      right += panels_size<T>(words, p.columns);
    }
    ahead.drop_to(others);
  }
}

inline constexpr Index kNarrowHeight = 8;
inline constexpr Index kNarrowWidth = 16;

/// Adds the products of some rows to a gradient that is so small that it stays in registers, and nothing is packed.
template <class T, Index Height>
[[gnu::noinline, gnu::flatten]] void add_narrow_chunk(const OuterProducts<T>& o, Range rows) {
  const auto left_at = tile_offsets<Height>(0, o.height, 1);
  for (const OuterSide<T>& side : o.sides) {
    for_lanes_peeled<T>(side.width, [&](Lanes<T> lanes) {
      auto sums = zero_vectors<T, Height>();
      for (Index row = rows.begin; row < rows.end; ++row) {
        const T* const left = o.left + row * o.left_stride;
        const Vec<T> right = lanes.load(side.right + row * side.stride);
#pragma GCC unroll 8
        for (Index i = 0; i < Height; ++i) sums[i] = fused_multiply_add(Vec<T>(left[left_at[i]]), right, sums[i]);
      }
#pragma GCC unroll 8
      for (Index i = 0; i < Height; ++i) {
        if (i >= o.height) continue;
        T* const out = side.out + i * side.stride;
        lanes.store(out, side.add || rows.begin > 0 ? lanes.load(out) + sums[i] : sums[i]);
      }
    });
  }
  if (!o.left_sums) return;
  for_lanes<T>(o.height, [&](Lanes<T> lanes) {
    Vec<T> total(T{0});
    for (Index row = rows.begin; row < rows.end; ++row) total += lanes.load(o.left + row * o.left_stride);
    lanes.store(o.left_sums, lanes.load(o.left_sums) + total);
  });
}

template <class T, class Operands = ExactOperands<T>>
void sum_outer_products(const OuterProducts<T>& o, T* scratch, Lookahead& ahead) {
  if (o.height == 0) return;
  // It goes by the whole sizes, however threads have divided those.
  bool is_narrow =
      std::same_as<Operands, ExactOperands<T>> && o.left_stride <= kNarrowHeight && o.widest <= kNarrowWidth;
  for (const OuterSide<T>& side : o.sides) is_narrow = is_narrow && side.stride <= kNarrowWidth;
  if (is_narrow) {
    constexpr Index kChunk = 128;
    const auto add =
        o.height <= kNarrowHeight / 2 ? add_narrow_chunk<T, kNarrowHeight / 2> : add_narrow_chunk<T, kNarrowHeight>;
    for (Index row = 0; row == 0 || row < o.rows; row += kChunk) add(o, {row, std::min(o.rows, row + kChunk)});
    return;
  }
  const Index chunk = even_share(o.rows, Operands::outer_chunk() * Operands::kTermsInWord);
  for (Index column = 0; column == 0 || column < o.sides[0].width; column += kOuterBlock) {
    for (Index row = 0; row == 0 || row < o.rows; row += std::max<Index>(1, chunk))
      add_outer_chunk<T, Operands>(o, row, std::min(chunk, o.rows - row), column, scratch, ahead);
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(sum_outer_products);
SKIPGRAD_KERNEL(outer_scratch);

}  // namespace skipgrad::detail
