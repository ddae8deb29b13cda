#pragma once

#include "skipgrad/kernels/math.hpp"
#include "skipgrad/kernels/pack.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// Memory that will be read soon. A product fetches it a line at a time, behind its own arithmetic.
struct Lookahead {
  const std::byte* next = nullptr;
  Index bytes = 0;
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
  Lookahead* ahead = nullptr;
};

/// `Rows` rows of one panel, held in registers.
template <class T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tile(const Product<T>& p, Index row) {
  const auto lanes = [columns = p.columns](int v) {
    return Lanes<T>{v * kLanes<T>, v + 1 < Vectors ? kLanes<T> : columns - v * kLanes<T>};
  };
  std::array<Vec<T>, std::size_t{Rows} * Vectors> sums;
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) sums[i] = Vec<T>(T{0});
  if (p.start) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i] = lanes(i % Vectors).load(p.start + (row + i / Vectors) * p.start_stride);
  }
  // The results are stored only at the end, and the next tile starts from its own addend: fetch both meanwhile.
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) {
    __builtin_prefetch(p.out + (row + i / Vectors) * p.out_stride + i % Vectors * kLanes<T>, 1, 2);
    if (p.start)
      __builtin_prefetch(p.start + (row + Rows + i / Vectors) * p.start_stride + i % Vectors * kLanes<T>, 0, 2);
  }
  const Index stride = p.left_stride;
  const T* left = p.left + row * stride;
  const T* right = p.right;
  const bool fetches = p.ahead && p.ahead->bytes > 0;
  const std::byte* ahead = fetches ? p.ahead->next : reinterpret_cast<const std::byte*>(right);
  constexpr Index kPace = kLanes<T> * Index{sizeof(T)} * Vectors / 4;  // bytes for each step of depth
  const Index pace = fetches ? kPace : 0;
  if (fetches) *p.ahead = {ahead + p.depth * pace, p.ahead->bytes - p.depth * pace};
  for (Index k = p.depth; k > 0; --k, left += p.left_step, right += Vectors * kLanes<T>, ahead += pace) {
    __builtin_prefetch(ahead, 0, 2);
    std::array<Vec<T>, Vectors> weights;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) weights[v] = Vec<T>::load_unaligned(right + v * kLanes<T>);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vec<T> factor(left[r * stride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v)
        sums[r * Vectors + v] = fused_multiply_add(factor, weights[v], sums[r * Vectors + v]);
    }
  }
  if (p.relu) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) sums[i] = math::at_least(sums[i], T{0});
  }
  T* out = p.out + row * p.out_stride;
  const Index out_stride = p.out_stride;
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) lanes(i % Vectors).store(out + i / Vectors * out_stride, sums[i]);
}

template <class T, int Vectors = kPanelVectors>
void multiply_panel(const Product<T>& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes<T>) return multiply_panel<T, Vectors - 1>(p);
  }
  Index row = 0;
  for (; p.rows - row >= 6 && (p.rows - row) / 2 != 4; row += 6) multiply_tile<T, 6, Vectors>(p, row);
  for (; p.rows - row >= 4; row += 4) multiply_tile<T, 4, Vectors>(p, row);
  for (; row < p.rows; ++row) multiply_tile<T, 1, Vectors>(p, row);
}

template <class T>
[[gnu::noinline]] void multiply(const Product<T>& p) {
  // A block of the left operand and a slice of a panel stay in the second-level cache together.
  constexpr Index kDepthBlock = 512;
  constexpr Index kLeftBytes = Index{192} << 10;
  const Index depth_block = std::max<Index>(1, ceil_div(p.depth, std::max<Index>(1, ceil_div(p.depth, kDepthBlock))));
  const Index most_rows = std::min<Index>(384, kLeftBytes / (depth_block * Index{sizeof(T)}));
  const Index row_block = round_up(ceil_div(p.rows, std::max<Index>(1, ceil_div(p.rows, most_rows))), 6);
  Product<T> part = p;
  for (Index row = 0; row < p.rows; row += row_block) {
    part.rows = std::min(row_block, p.rows - row);
    const Index next = row + part.rows;
    Lookahead next_block{reinterpret_cast<const std::byte*>(p.left + next * p.left_stride),
                         std::min(row_block, p.rows - next) * p.left_stride * Index{sizeof(T)}};
    for (Index k = 0; k == 0 || k < p.depth; k += depth_block) {
      part.depth = std::min(depth_block, p.depth - k);
      part.left = p.left + row * p.left_stride + k * p.left_step;
      part.relu = p.relu && k + part.depth == p.depth;
      part.start_stride = k > 0 ? p.out_stride : p.start_stride;
      const T* start = k > 0 ? p.out : p.start;
      for (Index column = 0; column < p.columns; column += kPanel<T>) {
        part.columns = std::min(kPanel<T>, p.columns - column);
        part.right = p.right + column * p.depth + k * round_up(part.columns, kLanes<T>);
        part.start = start ? start + row * part.start_stride + column : nullptr;
        part.out = p.out + row * p.out_stride + column;
        // With few rows there is little work to hide the weights' own way from memory behind.
        const bool last = column + kPanel<T> >= p.columns;
        const T* next_right =
            last ? p.right + (k + part.depth) * kPanel<T> : p.right + (column + kPanel<T>)*p.depth + k * kPanel<T>;
        Lookahead next_panel{reinterpret_cast<const std::byte*>(next_right), part.depth * kPanel<T> * Index{sizeof(T)}};
        part.ahead = p.ahead ? p.ahead : next_block.bytes > 0 ? &next_block : &next_panel;
        multiply_panel(part);
      }
    }
  }
}

/// out[height, width] (+)= transpose(left[rows, height]) x right[rows, width]: the form of a weight's gradient.
template <class T>
struct OuterProducts {
  static constexpr Index kChunk = 96;   // rows packed at a time
  static constexpr Index kBlock = 512;  // columns of each operand packed at a time

  Index rows = 0;
  Index height = 0;
  Index width = 0;
  const T* left = nullptr;
  Index left_stride = 0;
  const T* right = nullptr;
  T* out = nullptr;
  bool add = false;

  static Index scratch_size(Index height, Index width) {
    return packed_size<T>(kChunk, std::min(height, kBlock)) + packed_size<T>(kChunk, std::min(width, kBlock));
  }

  [[gnu::noinline]] void run(T* scratch) const {
    if (rows == 0 && !add) zero_bytes(out, height * width * Index{sizeof(T)});
    T* packed_left = scratch + packed_size<T>(kChunk, std::min(width, kBlock));
    for (Index column = 0; column < width; column += kBlock) {
      for (Index row = 0; row < rows; row += kChunk) {
        Product<T> p{.depth = std::min(kChunk, rows - row),
                     .columns = std::min(kBlock, width - column),
                     .left_stride = 1,
                     .right = scratch,
                     .start_stride = width,
                     .out_stride = width};
        pack(right + row * width + column, width, p.depth, p.columns, scratch);
        const Index next = row + p.depth;
        const auto rows_ahead = [&](const T* matrix, Index stride) {
          return Lookahead{reinterpret_cast<const std::byte*>(matrix + next * stride),
                           std::min(kChunk, rows - next) * stride * Index{sizeof(T)}};
        };
        Lookahead ahead_left = rows_ahead(left, left_stride);
        Lookahead ahead_right = rows_ahead(right, width);
        for (Index top = 0; top < height; top += kPanel<T>) {
          if (top % kBlock == 0) {
            pack(left + row * left_stride + top, left_stride, p.depth, std::min(kBlock, height - top), packed_left);
          }
          p.rows = std::min(kPanel<T>, height - top);
          p.left = packed_left + top % kBlock * p.depth;
          p.left_step = round_up(p.rows, kLanes<T>);
          p.out = out + top * width + column;
          p.start = add || row > 0 ? p.out : nullptr;
          p.ahead = ahead_right.bytes > 0 ? &ahead_right : &ahead_left;
          multiply(p);
        }
      }
    }
  }
};

}  // namespace skipgrad::detail
