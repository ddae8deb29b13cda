#pragma once

// A choice between two arrays, by a flag for each entry.

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail {

template <class T>
struct Choice {
  Index count;
  const std::uint8_t* flags;      // a dead one may hold any bits
  std::array<const T*, 2> sides;  // for false and for true
  std::array<Index, 2> steps;     // 1, or 0 for a scalar
  T* out;                         // may be one of the sides
};

namespace SKIPGRAD_SET {

/// xsimd cannot widen bytes. So this is a loop of a fixed length with no branch, which compilers turn into vector code.
template <class T>
void choose_entries(const Choice<T>& choice) {
  constexpr Index kChunk = sizeof(Vec<T>);  // a vector of flags
  const auto [count, flags, sides, steps, out] = choice;
  std::array<std::array<T, kChunk>, 2> scalars;
  for (int side = 0; side < 2; ++side) scalars[side].fill(*sides[side]);
  Index first = 0;
  for (; first + kChunk <= count; first += kChunk) {
    const T* no = steps[0] == 0 ? scalars[0].data() : sides[0] + first;
    const T* yes = steps[1] == 0 ? scalars[1].data() : sides[1] + first;
    std::array<T, kChunk> chosen;
    for (Index i = 0; i < kChunk; ++i) {
      const Word<T> takes_no = flags[first + i] == 0 ? ~Word<T>{0} : 0;
      chosen[i] = same_bits<T>((same_bits<Word<T>>(no[i]) & takes_no) | (same_bits<Word<T>>(yes[i]) & ~takes_no));
    }
#pragma GCC unroll 8
    for (Index i = 0; i < kChunk; i += kLanes<T>) Vec<T>::load_unaligned(&chosen[i]).store_unaligned(out + first + i);
  }
  for (Index i = first; i < count; ++i) out[i] = flags[i] != 0 ? sides[1][i * steps[1]] : sides[0][i * steps[0]];
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(choose_entries);

}  // namespace skipgrad::detail
