#pragma once

// Moves short rows into vectors that have one row in each lane, and back. Vector e then holds entry e of every row.

#include <utility>

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

template <class T>
using Pieces = std::array<Vec<T>, kPiece<T>>;

/// Transposes the square of entries that the vectors have at each piece. No entry leaves its piece, which is what
/// makes a shuffle cheap.
template <class T, std::size_t... Lane>
[[gnu::always_inline]] inline void transpose_pieces(Pieces<T>& square, std::index_sequence<Lane...> /*lanes*/) {
  using Raw [[gnu::vector_size(sizeof(Vec<T>))]] = T;
  constexpr std::size_t kSide = kPiece<T>;
  constexpr std::array kFronts{Lane / kSide * kSide + Lane % kSide / 2 + Lane % 2 * sizeof...(Lane)...};
#pragma GCC unroll 2
  for (std::size_t round = 1; round < kSide; round *= 2) {
    const Pieces<T> before = square;
#pragma GCC unroll 2
    for (std::size_t i = 0; i < kSide / 2; ++i) {
      const auto a = same_bits<Raw>(before[i]);
      const auto b = same_bits<Raw>(before[i + kSide / 2]);
      square[2 * i] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, kFronts[Lane]...));
      square[2 * i + 1] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, (kFronts[Lane] + kSide / 2)...));
    }
  }
}

/// The entries that a vector's worth of rows takes across the lanes. That is no fewer than moving them touches.
template <class T>
constexpr Index lanes_room(Index size) {
  return round_up(size, kPiece<T>) * kLanes<T>;
}

/// [kLanes, size] to [size, kLanes]. Only `available` entries may be read, and rows past those are zeros.
/// to, staged: `lanes_room(size)` each.
template <class T>
[[gnu::noinline]] void rows_to_lanes(const T* from, Index size, Index available, T* to, T* staged) {
  if (available < lanes_room<T>(size)) {
    copy_bytes(staged, from, available * Index{sizeof(T)});
    zero_bytes(staged + available, (lanes_room<T>(size) - available) * Index{sizeof(T)});
    from = staged;
  }
  for (Index first = 0; first < size; first += kPiece<T>) {
    Pieces<T> square;
#pragma GCC unroll 4
    for (Index i = 0; i < kPiece<T>; ++i) square[i] = load_pieces(from + i * size + first, kPiece<T> * size);
    transpose_pieces<T>(square, std::make_index_sequence<kLanes<T>>());
#pragma GCC unroll 4
    for (Index i = 0; i < kPiece<T>; ++i) square[i].store_unaligned(to + (first + i) * kLanes<T>);
  }
}

/// [size, kLanes] to [kLanes, size]. It may spoil what follows, but writes no more than `available` entries.
/// from, staged: `lanes_room(size)` each.
template <class T>
[[gnu::noinline]] void lanes_to_rows(const T* from, Index size, Index available, T* to, T* staged) {
  T* const rows = available < lanes_room<T>(size) ? staged : to;
  // A row's last piece may run into the next rows. So those pieces go first, and in the order of the rows.
  for (Index first = round_up(size, kPiece<T>) - kPiece<T>; first >= 0; first -= kPiece<T>) {
    Pieces<T> square;
#pragma GCC unroll 4
    for (Index i = 0; i < kPiece<T>; ++i) square[i] = Vec<T>::load_unaligned(from + (first + i) * kLanes<T>);
    transpose_pieces<T>(square, std::make_index_sequence<kLanes<T>>());
#pragma GCC unroll 16
    for (Index row = 0; row < kLanes<T>; ++row)
      store_piece(rows + row * size + first, square[row % kPiece<T>], row / kPiece<T>);
  }
  if (rows == staged) copy_bytes(to, staged, std::min(available, kLanes<T> * size) * Index{sizeof(T)});
}

}  // namespace skipgrad::detail::SKIPGRAD_SET
