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

/// Rows whose size is a small power of two fill whole vectors. Each round then parts their even entries from the odd
/// ones, or in reverse interleaves them again, which takes fewer instructions than moving pieces.
template <class T, std::size_t Size, bool Reverse, std::size_t... Lane>
[[gnu::always_inline]] inline void shuffle_rows(const T* from, T* to, std::index_sequence<Lane...> /*lanes*/) {
  using Raw [[gnu::vector_size(sizeof(Vec<T>))]] = T;
  constexpr std::size_t kCount = sizeof...(Lane);
  std::array<Vec<T>, Size> all;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < Size; ++i) all[i] = Vec<T>::load_unaligned(from + i * kCount);
#pragma GCC unroll 4
  for (std::size_t round = 1; round < Size; round *= 2) {
    const std::array<Vec<T>, Size> before = all;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Size / 2; ++i) {
      const auto a = same_bits<Raw>(before[Reverse ? i : 2 * i]);
      const auto b = same_bits<Raw>(before[Reverse ? i + Size / 2 : 2 * i + 1]);
      if constexpr (Reverse) {
        all[2 * i] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kCount)...));
        all[2 * i + 1] =
            same_bits<Vec<T>>(__builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kCount + kCount / 2)...));
      } else {
        all[i] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, (2 * Lane)...));
        all[i + Size / 2] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, (2 * Lane + 1)...));
      }
    }
  }
#pragma GCC unroll 16
  for (std::size_t i = 0; i < Size; ++i) all[i].store_unaligned(to + i * kCount);
}

/// Only AVX-512 parts two vectors with one instruction, and has registers for a whole square.
template <class T>
inline constexpr std::size_t kLongestShuffledRow = sizeof(Vec<T>) == 64 ? kLanes<T> : kLanes<T> / 2;

/// Returns whether `shuffle_rows` suits the size, and so has moved them.
template <class T, bool Reverse, std::size_t Size = kLongestShuffledRow<T>>
[[gnu::always_inline]] inline bool shuffles_rows(const T* from, Index size, T* to) {
  if constexpr (Size > 0) {
    if (size != Index{Size}) return shuffles_rows<T, Reverse, Size / 2>(from, size, to);
    shuffle_rows<T, Size, Reverse>(from, to, std::make_index_sequence<kLanes<T>>());
  }
  return Size > 0;
}

/// The entries that a vector's worth of rows takes across the lanes. That is no fewer than moving them touches.
template <class T>
constexpr Index lanes_room(Index size) {
  return round_up(size, kPiece<T>) * kLanes<T>;
}

template <class T>
[[gnu::noinline]] void pieces_to_lanes(const T* from, Index size, Index available, T* to, T* staged) {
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

template <class T>
[[gnu::noinline]] void lanes_to_pieces(const T* from, Index size, Index available, T* to, T* staged) {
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

/// [kLanes, size] to [size, kLanes]. Only `available` entries may be read, and rows past those are zeros.
/// to, staged: `lanes_room(size)` each.
template <class T>
[[gnu::noinline]] void rows_to_lanes(const T* from, Index size, Index available, T* to, T* staged) {
  if (available >= kLanes<T> * size && shuffles_rows<T, false>(from, size, to)) return;
  pieces_to_lanes(from, size, available, to, staged);
}

/// [size, kLanes] to [kLanes, size]. It may spoil what follows, but writes no more than `available` entries.
/// from, staged: `lanes_room(size)` each.
template <class T>
[[gnu::noinline]] void lanes_to_rows(const T* from, Index size, Index available, T* to, T* staged) {
  if (available >= kLanes<T> * size && shuffles_rows<T, true>(from, size, to)) return;
  lanes_to_pieces(from, size, available, to, staged);
}

}  // namespace skipgrad::detail::SKIPGRAD_SET
