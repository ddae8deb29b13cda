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

}  // namespace skipgrad::detail
