#pragma once

#include <limits>

#include "skipgrad/detail/kernels/simd.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

// Sums go by chunks of a fixed size, so the order never depends on an address. What rounding drops as a chunk joins the
// total goes into the next one (Kahan's method), so the error does not grow with the length.
inline constexpr Index kSumChunk = 32;

namespace SKIPGRAD_SET {

template <class T>
void add_to(T* total, const T* term, Index count) {
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(total, lanes.load(total) + lanes.load(term)); });
}

/// Adds `chunk` to `total`, and returns what rounding dropped.
template <class T>
[[gnu::always_inline]] inline Vec<T> add_chunk(Vec<T>& total, Vec<T> chunk) {
  const Vec<T> before = total;
  total += chunk;
  const auto finite = xsimd::abs(total) < Vec<T>(std::numeric_limits<T>::infinity());
  return xsimd::select(finite, chunk - (total - before), Vec<T>(T{0}));
}

/// The same for arrays. What was dropped stays in `chunk`.
template <class T>
[[gnu::noinline]] void add_chunks(T* total, T* chunk, Index count) {
  for_lanes<T>(count, [&](Lanes<T> lanes) {
    Vec<T> sum = lanes.load(total);
    lanes.store(chunk, add_chunk(sum, lanes.load(chunk)));
    lanes.store(total, sum);
  });
}

/// The sum of `term(lanes)`, which must be 0 in lanes past the end.
template <class T, Index Chunk = kSumChunk, class F>
[[gnu::always_inline]] inline T sum_over(Index count, const F& term) {
  Vec<T> total(T{0});
  Vec<T> dropped(T{0});
  for (Index first = 0; first < count; first += Chunk * kLanes<T>) {
    Vec<T> chunk(T{0});
    for_lanes<T>(std::min(Chunk * kLanes<T>, count - first), [&](Lanes<T> lanes) {
      chunk += term(Lanes<T>{first + lanes.at, lanes.count});
    });
    if (first == 0) {
      total = chunk;
    } else {
      dropped = add_chunk(total, chunk + dropped);
    }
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
  zero_bytes(out, width * Index{sizeof(T)});
  if (rows > kSumChunk) zero_bytes(chunk, width * Index{sizeof(T)});
  for (Index first = 0; first < rows; first += kSumChunk) {
    T* total = first == 0 ? out : chunk;
    const Index end = std::min(rows, first + kSumChunk);
    Index row = first;
    for (; row + 4 <= end; row += 4) {  // four at a time round less, and store less
      const T* a = in + row * stride;
      const T* b = a + 2 * stride;
      for_lanes<T>(width, [=](Lanes<T> lanes) {
        const Vec<T> four = (lanes.load(a) + lanes.load(a + stride)) + (lanes.load(b) + lanes.load(b + stride));
        lanes.store(total, lanes.load(total) + four);
      });
    }
    for (; row < end; ++row) add_to(total, in + row * stride, width);
    if (first > 0) add_chunks(out, chunk, width);
  }
}

/// [blocks, rows, width] to [blocks, width].
template <class T>
void sum_each_block(const T* in, Index blocks, Index rows, Index width, T* out, T* chunk) {
  for (Index i = 0; i < blocks; ++i) sum_rows(in + i * rows * width, rows, width, width, out + i * width, chunk);
}

template <class T>
void scale(T* values, Index count, T factor) {
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(values, lanes.load(values) * factor); });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(add_to);
SKIPGRAD_KERNEL(add_chunks);
SKIPGRAD_KERNEL(dot);
SKIPGRAD_KERNEL(sum_rows);
SKIPGRAD_KERNEL(sum_each_block);
SKIPGRAD_KERNEL(scale);

}  // namespace skipgrad::detail
