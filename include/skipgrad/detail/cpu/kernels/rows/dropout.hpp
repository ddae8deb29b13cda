#pragma once

// The kernel of dropout, for one row.

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad::detail {

namespace SKIPGRAD_SET {

template <class T>
void drop_row(Dropping<T> dropping, std::uint64_t key, const T* in, Index width, T* out) {
  for (Index at = 0; at < width; at += 2 * kLanes<T>) {
    std::array<T, 2 * kLanes<T>> factors;  // a loop of fixed length becomes vector code
    for (Index i = 0; i < kLanes<T>; ++i) {
      const Index even = (at + 2 * i) & ~Index{1};
      factors[2 * i] = dropping.factor(key, even);
      factors[2 * i + 1] = dropping.factor(key, even | 1);
    }
    for_lanes<T>(std::min(2 * kLanes<T>, width - at),
                 [&](Lanes<T> lanes) { lanes.store(out + at, lanes.load(in + at) * lanes.load(factors.data())); });
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(drop_row);

}  // namespace skipgrad::detail
