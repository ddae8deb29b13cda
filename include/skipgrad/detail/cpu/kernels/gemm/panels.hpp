#pragma once

// Packed weights: the layout in which GEMM reads its right operand, and the kernels that pack it.

#include <utility>

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail {

// The right operand of a GEMM, [depth, columns], is packed as panels of kPanel columns, one after another. A panel is
// [depth, width], where the last one's width is rounded up to whole vectors with zeros.

struct PanelSizes {
  Index lanes;
  Index columns;

  /// The elements that [depth, width] takes once it is packed.
  Index size(Index depth, Index width) const { return depth * round_up(width, lanes); }
};

namespace SKIPGRAD_SET {

inline constexpr int kPanelVectors = kRegisters / 8;
template <class T>
inline constexpr Index kPanel = kPanelVectors * kLanes<T>;

template <class T>
constexpr Index panels_size(Index depth, Index columns) {
  return depth * round_up(columns, kLanes<T>);
}

/// Packs [depth, columns], whose rows are `stride` apart.
template <class T>
[[gnu::noinline]] void to_panels(const T* from, Index stride, Index depth, Index columns, T* to) {
  const Index whole = columns / kPanel<T> * kPanel<T>;
  const Index last_width = round_up(columns - whole, kLanes<T>);
  for (Index k = 0; k < depth; ++k, from += stride) {
    for (Index first = 0; first < whole; first += kPanel<T>) {
#pragma GCC unroll 4
      for (Index at = 0; at < kPanel<T>; at += kLanes<T>)
        Vec<T>::load_unaligned(from + first + at).store_unaligned(to + first * depth + k * kPanel<T> + at);
    }
    T* row = to + whole * depth + k * last_width;
    for_lanes<T>(columns - whole, [=](Lanes<T> lanes) { lanes.load(from + whole).store_unaligned(row + lanes.at); });
  }
}

/// Transposes a square of vectors by interleaving its halves log2(lanes) times.
template <class T, std::size_t... Lane>
[[gnu::always_inline]] inline void transpose_square(std::array<Vec<T>, kLanes<T>>& square,
                                                    std::index_sequence<Lane...> /*lanes*/) {
  using Raw [[gnu::vector_size(sizeof(Vec<T>))]] = T;
  constexpr std::size_t kCount = sizeof...(Lane);
#pragma GCC unroll 4
  for (std::size_t round = 1; round < kCount; round *= 2) {
    const auto before = square;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kCount / 2; ++i) {
      const auto a = same_bits<Raw>(before[i]);
      const auto b = same_bits<Raw>(before[i + kCount / 2]);
      square[2 * i] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kCount)...));
      square[2 * i + 1] =
          same_bits<Vec<T>>(__builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kCount + kCount / 2)...));
    }
  }
}

/// Packs the transpose of a contiguous [columns, depth].
template <class T>
[[gnu::noinline]] void transposed_to_panels(const T* from, Index depth, Index columns, T* to) {
  constexpr Index kSide = kLanes<T>;
  for (Index column = 0; column < columns; column += kSide) {
    const Index first = column / kPanel<T> * kPanel<T>;
    const Index width = round_up(std::min(kPanel<T>, columns - first), kSide);
    const T* in = from + column * depth;
    T* out = to + first * depth + (column - first);
    Index k = 0;
    for (; column + kSide <= columns && k + kSide <= depth; k += kSide) {
      std::array<Vec<T>, kSide> square;
#pragma GCC unroll 16
      for (Index i = 0; i < kSide; ++i) square[i] = Vec<T>::load_unaligned(in + i * depth + k);
      transpose_square<T>(square, std::make_index_sequence<kSide>());
#pragma GCC unroll 16
      for (Index i = 0; i < kSide; ++i) square[i].store_unaligned(out + (k + i) * width);
    }
    for (; k < depth; ++k) {
      for (Index i = 0; i < kSide; ++i) out[k * width + i] = column + i < columns ? in[i * depth + k] : T{0};
    }
  }
}

template <class T>
PanelSizes panel_sizes() {
  return {kLanes<T>, kPanel<T>};
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(to_panels);
SKIPGRAD_KERNEL(transposed_to_panels);
SKIPGRAD_KERNEL(panel_sizes);

}  // namespace skipgrad::detail
