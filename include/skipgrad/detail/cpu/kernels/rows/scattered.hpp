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

namespace SKIPGRAD_SET {

/// Adds `width` entries of each of the `terms` to the row of the `table` that its id names. Both have rows that are
/// `stride` apart. Returns whether every sum is finite.
template <class T>
bool add_to_named_rows(T* table, const T* terms, const int* ids, Index rows, Index stride, Index width) {
  Vec<T> zeros(T{0});  // or NaN
  for (Index i = 0; i < rows; ++i, terms += stride) {
    if (i + kRowsAhead < rows) prefetch_row(table + ids[i + kRowsAhead] * stride, width * Index{sizeof(T)});
    T* const row = table + ids[i] * stride;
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
