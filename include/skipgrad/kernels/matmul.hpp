#pragma once

#include "skipgrad/kernels/tile.hpp"

namespace skipgrad::detail {

/// The size of the fewest equal blocks, of at most `most`, that cover `count`.
inline Index even_share(Index count, Index most) {
  return count <= most ? count : ceil_div(count, ceil_div(count, most));
}

template <class T>
[[gnu::noinline]] void multiply(const Product<T>& p) {
  // A block of the left operand and a slice of a panel stay in the second-level cache together.
  constexpr Index kDepthBlock = 512;
  constexpr Index kLeftBytes = Index{192} << 10;
  constexpr Index kSize = sizeof(T);
  if (p.columns <= kPanel<T> && p.depth <= kDepthBlock && p.rows <= 96) return multiply_panel(p);
  const Index depth_block = std::max<Index>(1, even_share(p.depth, kDepthBlock));
  const Index row_block = round_up(even_share(p.rows, std::min<Index>(384, kLeftBytes / (depth_block * kSize))), 6);
  Product<T> part = p;
  for (Index row = 0; row < p.rows; row += row_block) {
    part.rows = std::min(row_block, p.rows - row);
    const Index next = row + part.rows;
    Lookahead next_block;
    if (next < p.rows)
      next_block = Lookahead::over(p.left + next * p.left_stride,
                                   std::min(row_block, p.rows - next) * p.left_stride * kSize, depth_block);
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
        const Index next_right = column + kPanel<T> < p.columns ? (column + kPanel<T>)*p.depth + k * kPanel<T>
                                                                : (k + part.depth) * kPanel<T>;
        Lookahead next_panel = Lookahead::over(p.right + next_right, part.depth * kPanel<T> * kSize, part.depth);
        part.ahead = p.ahead ? p.ahead : next_block.tiles > 0 ? &next_block : &next_panel;
        multiply_panel(part);
      }
    }
  }
}

/// out[height, width] (+)= transpose(left[rows, height]) x right[rows, width]: the form of a weight's gradient.
template <class T>
struct OuterProducts {
  // The left operand is read where it lies. If its rows are a page apart they all fall in the same few sets of the
  // second-level cache, so a chunk has no more rows than those sets have lines; narrower cores have fewer.
  static constexpr Index kChunk = kRegisters > 16 ? 256 : 128;
  static constexpr Index kBlock = 512;  // columns of the right operand packed at a time
  static constexpr Index kStrip = 48;   // columns of the left one that go through a whole block together

  Index rows = 0;
  Index height = 0;
  Index width = 0;
  const T* left = nullptr;
  Index left_stride = 0;
  const T* right = nullptr;
  T* out = nullptr;
  bool add = false;

  static Index scratch_size(Index width) { return packed_size<T>(kChunk, std::min(width, kBlock)); }

  [[gnu::noinline]] void run(T* scratch) const {
    constexpr Index kSize = sizeof(T);
    if (rows == 0 && !add) zero_bytes(out, height * width * kSize);
    const Index chunk = even_share(rows, kChunk);
    for (Index column = 0; column < width; column += kBlock) {
      for (Index row = 0; row < rows; row += chunk) {
        Product<T> p{.depth = std::min(chunk, rows - row),
                     .columns = std::min(kBlock, width - column),
                     .left_stride = 1,
                     .left_step = left_stride,
                     .right = scratch,
                     .start_stride = width,
                     .out_stride = width};
        pack(right + row * width + column, width, p.depth, p.columns, scratch);
        const Index next = row + p.depth;
        Lookahead ahead_right =
            Lookahead::over(right + next * width, std::min(chunk, rows - next) * width * kSize, p.depth);
        for (Index top = 0; top < height; top += kStrip) {
          p.rows = std::min(kStrip, height - top);
          p.left = left + row * left_stride + top;
          const T* next_strip = top + kStrip < height ? p.left + kStrip : left + next * left_stride;
          Lookahead ahead{reinterpret_cast<const std::byte*>(next_strip), left_stride * kSize, kAlignment,
                          kStrip * kSize / kAlignment, &ahead_right};
          p.out = out + top * width + column;
          p.start = add || row > 0 ? p.out : nullptr;
          p.ahead = &ahead;
          multiply(p);
        }
      }
    }
  }
};

}  // namespace skipgrad::detail
