#pragma once

#include "skipgrad/kernels/matmul.hpp"

namespace skipgrad::detail {

// A tile reads the left operand down its columns, a cache line for each step. If the rows are a page apart those lines
// all fall in the same few sets of the caches, so a chunk is short, and several panels share a compact copy of it.
inline constexpr Index kOuterChunk = 128;
inline constexpr Index kOuterBlock = 512;  // columns of the right operand packed at a time
inline constexpr Index kOuterStrip = 48;   // columns of the left one that go through a whole block together
inline constexpr Index kStripSize = kOuterChunk * kOuterStrip;

/// out[height, width] (+)= transpose(left[rows, height]) x right[rows, width]: the form of a weight's gradient.
template <class T>
struct OuterProducts {
  Index rows = 0;
  Index height = 0;
  Index width = 0;
  const T* left = nullptr;
  Index left_stride = 0;
  const T* right = nullptr;
  T* out = nullptr;
  bool add = false;

  static Index scratch_size(Index width) {
    return kStripSize + packed_size<T>(kOuterChunk, std::min(width, kOuterBlock));
  }
};

/// Points a product's left operand at a copy of it, [depth, kOuterStrip].
template <class T>
void copy_strip(Product<T>& p, T* to) {
  for (Index k = 0; k < p.depth; ++k) {
    for_lanes<T>(p.rows,
                 [&](Lanes<T> lanes) { lanes.store(to + k * kOuterStrip, lanes.load(p.left + k * p.left_step)); });
  }
  p.left = to;
  p.left_step = kOuterStrip;
}

template <class T>
void sum_outer_products(const OuterProducts<T>& products, T* scratch) {
  const auto [rows, height, width, left, left_stride, right, out, add] = products;
  constexpr Index kSize = sizeof(T);
  if (rows == 0 && !add) zero_bytes(out, height * width * kSize);
  const Index chunk = even_share(rows, kOuterChunk);
  for (Index column = 0; column < width; column += kOuterBlock) {
    for (Index row = 0; row < rows; row += chunk) {
      Product<T> p{.depth = std::min(chunk, rows - row),
                   .columns = std::min(kOuterBlock, width - column),
                   .left_stride = 1,
                   .right = scratch + kStripSize,
                   .start_stride = width,
                   .out_stride = width};
      pack(right + row * width + column, width, p.depth, p.columns, scratch + kStripSize);
      const Index next = row + p.depth;
      Lookahead ahead_right =
          Lookahead::over(right + next * width, std::min(chunk, rows - next) * width * kSize, p.depth);
      for (Index top = 0; top < height; top += kOuterStrip) {
        p.rows = std::min(kOuterStrip, height - top);
        p.left = left + row * left_stride + top;
        p.left_step = left_stride;
        const T* next_strip = top + kOuterStrip < height ? p.left + kOuterStrip : left + next * left_stride;
        Lookahead ahead{reinterpret_cast<const std::byte*>(next_strip), left_stride * kSize, kAlignment,
                        kOuterStrip * kSize / kAlignment, &ahead_right};
        p.out = out + top * width + column;
        p.start = add || row > 0 ? p.out : nullptr;
        p.ahead = &ahead;
        if (p.columns > kPanel<T>) copy_strip(p, scratch);
        multiply(p);
      }
    }
  }
}

}  // namespace skipgrad::detail
