#pragma once

// Tiles of registers that have one size whatever the matrix's is, so that each kernel is compiled only once. A tile
// that would pass an edge repeats the last line, and those sums are not stored.

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

/// Where a tile's lines are: those from `first` on, of `count` that lie `stride` apart.
template <Index Lines>
[[gnu::always_inline]] inline std::array<Index, Lines> tile_offsets(Index first, Index count, Index stride) {
  std::array<Index, Lines> offsets;
#pragma GCC unroll 16
  for (Index i = 0; i < Lines; ++i) offsets[i] = (first + i < count ? first + i : count - 1) * stride;
  return offsets;
}

template <class T, Index Count>
[[gnu::always_inline]] inline std::array<Vec<T>, Count> zero_vectors() {
  std::array<Vec<T>, Count> vectors;
#pragma GCC unroll 16
  for (Index i = 0; i < Count; ++i) vectors[i] = Vec<T>(T{0});
  return vectors;
}

}  // namespace skipgrad::detail::SKIPGRAD_SET
