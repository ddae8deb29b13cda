#pragma once

// Copies of rows that are so short that a call of memcpy, or a search for runs of them, would cost more than they do.

#include <array>
#include <cstring>

#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

inline constexpr Index kShortRow = 64;  // bytes

/// Copies rows of from `Part` to twice as many bytes, each as two parts that may overlap.
template <Index Part, class To, class From>
[[gnu::always_inline]] inline void copy_by_both_ends(Index count, Index bytes, const To& to, const From& from) {
  for (Index i = 0; i < count; ++i) {
    const std::byte* const source = from(i);
    std::byte* const target = to(i);
    std::array<std::byte, Part> head;
    std::array<std::byte, Part> tail;
    std::memcpy(head.data(), source, Part);
    std::memcpy(tail.data(), source + bytes - Part, Part);
    std::memcpy(target, head.data(), Part);
    std::memcpy(target + bytes - Part, tail.data(), Part);
  }
}

/// Copies `bytes` from `from(i)` to `to(i)`, for each i below `count`.
template <class To, class From>
[[gnu::always_inline]] inline void copy_each_row(Index count, Index bytes, const To& to, const From& from) {
  if (bytes == 1) return copy_by_both_ends<1>(count, 1, to, from);
  if (bytes >= 4 && bytes < 8) return copy_by_both_ends<4>(count, bytes, to, from);
  if (bytes >= 8 && bytes < 16) return copy_by_both_ends<8>(count, bytes, to, from);
  if (bytes >= 16 && bytes <= 32) return copy_by_both_ends<16>(count, bytes, to, from);
  if (bytes > 32 && bytes <= kShortRow) return copy_by_both_ends<32>(count, bytes, to, from);
  for (Index i = 0; i < count; ++i) copy_bytes(to(i), from(i), bytes);
}

/// A `copy_bytes` that spares a short row the call of memcpy.
inline void copy_row(std::byte* to, const std::byte* from, Index bytes) {
  copy_each_row(
      1, bytes, [=](Index /*i*/) { return to; }, [=](Index /*i*/) { return from; });
}

}  // namespace skipgrad::detail
