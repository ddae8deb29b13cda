#pragma once

// Rows that lie anywhere in a large table. The processor cannot guess them, so each is prefetched.

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

inline constexpr Index kRowsAhead = 12;

/// The processor follows a long row by itself, so only the start is asked for.
[[gnu::always_inline]] inline void prefetch_row(const void* row, Index bytes) {
  constexpr Index kMostBytes = 8 * kAlignment;
  for (Index at = 0; at < bytes && at < kMostBytes; at += kAlignment)
    __builtin_prefetch(static_cast<const std::byte*>(row) + at);
}

/// Some of the classes that ids fall into by a hash. Common ids tend to be neighbours, and it spreads those evenly.
struct IdClasses {
  static constexpr Index kCount = 256;
  Range classes;

  [[gnu::always_inline]] bool has(int id) const {
    constexpr std::uint32_t kGoldenRatio = 0x9E3779B9U;
    const Index own = static_cast<std::uint32_t>(id) * kGoldenRatio >> 24U;
    return own >= classes.begin && own < classes.end;
  }
};

namespace SKIPGRAD_SET {

/// Adds each of the `terms` whose id is in `chosen` to the row of the `table` that the id names. Both have rows of
/// `width` entries. Returns whether every sum is finite.
template <class T>
bool add_to_named_rows(T* table, const T* terms, const int* ids, Index rows, Index width, IdClasses chosen) {
  Vec<T> zeros(T{0});  // or NaN
  for (Index i = 0; i < rows; ++i, terms += width) {
    if (i + kRowsAhead < rows && chosen.has(ids[i + kRowsAhead]))
      prefetch_row(table + ids[i + kRowsAhead] * width, width * Index{sizeof(T)});
    if (!chosen.has(ids[i])) continue;
    T* const row = table + ids[i] * width;
    Vec<T> own(T{0});
    for_lanes<T>(width, [&](Lanes<T> lanes) {
      const Vec<T> sum = lanes.load(row) + lanes.load(terms);
      lanes.store(row, sum);
      own += sum * T{0};
    });
    zeros += own;
  }
  return xsimd::all(zeros == Vec<T>(T{0}));
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(add_to_named_rows);

}  // namespace skipgrad::detail
