#pragma once

#include "skipgrad/kernels/simd.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

// Sums go by chunks of a fixed size: rounding error grows slowly, and the order never depends on an address.
inline constexpr Index kSumChunk = 256;

template <class T>
void add_to(T* total, const T* term, Index count) {
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(total, lanes.load(total) + lanes.load(term)); });
}

/// The sum of `term(lanes)`, which must be 0 in lanes past the end.
template <class T, class F>
[[gnu::always_inline]] inline T sum_over(Index count, const F& term) {
  Vec<T> total(T{0});
  for (Index first = 0; first < count; first += kSumChunk * kLanes<T>) {
    Vec<T> chunk(T{0});
    for_lanes<T>(std::min(kSumChunk * kLanes<T>, count - first), [&](Lanes<T> lanes) {
      chunk += term(Lanes<T>{first + lanes.at, lanes.count});
    });
    total += chunk;
  }
  return sum_lanes(total);
}

template <class T>
T dot(const T* a, const T* b, Index count) {
  return sum_over<T>(count, [&](Lanes<T> lanes) { return lanes.load(a) * lanes.load(b); });
}

/// out[width] = the sum of `rows` rows that are `stride` apart. chunk: [width] of scratch.
template <class T>
[[gnu::noinline]] void sum_rows(const T* in, Index rows, Index stride, Index width, T* out, T* chunk) {
  if (stride == 1 && width == 1) {
    *out = sum_over<T>(rows, [&](Lanes<T> lanes) { return lanes.load(in); });
    return;
  }
  for (Index first = 0; first == 0 || first < rows; first += kSumChunk) {
    T* total = first == 0 ? out : chunk;
    zero_bytes(total, width * Index{sizeof(T)});
    for (Index row = first; row < std::min(rows, first + kSumChunk); ++row) add_to(total, in + row * stride, width);
    if (first > 0) add_to(out, chunk, width);
  }
}

}  // namespace skipgrad::detail
