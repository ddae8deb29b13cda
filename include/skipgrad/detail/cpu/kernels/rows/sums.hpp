#pragma once

// Compensated sums and dot products, along and across rows, and the adding and scaling of arrays.

#include <limits>
#include <span>

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"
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

/// Adds rows that are `stride` apart, each to its own total.
template <class T>
[[gnu::flatten]] void add_each_to(std::span<T* const> totals, const T* rows, Index stride, Index width) {
  for (Index row = 0; row < std::ssize(totals); ++row) add_to(totals[row], rows + row * stride, width);
}

/// Adds `chunk` to `total`, and returns what rounding dropped.
template <class T>
[[gnu::always_inline]] inline Vec<T> add_chunk(Vec<T>& total, Vec<T> chunk) {
  const Vec<T> before = total;
  total += chunk;
  const auto finite = xsimd::abs(total) < Vec<T>(std::numeric_limits<T>::infinity());
  return xsimd::select(finite, chunk - (total - before), Vec<T>(T{0}));
}

/// Adds the array `chunk` to the array `total`, and leaves in `chunk` what rounding dropped.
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

/// Four at a time round less, and store less.
template <class T>
[[gnu::always_inline]] inline void add_four_rows(T* total, const T* a, Index stride, Index width) {
  const auto add = [=](Lanes<T> lanes) {
    const T* b = a + 2 * stride;
    const Vec<T> four = (lanes.load(a) + lanes.load(a + stride)) + (lanes.load(b) + lanes.load(b + stride));
    lanes.store(total, lanes.load(total) + four);
  };
  for_lanes_peeled<T>(width, add);
}

/// Adds some lanes of rows to a chunk, in the same order, with the sum in a register.
template <class T>
[[gnu::always_inline]] inline Vec<T> with_rows_added(Vec<T> chunk, Lanes<T> lanes, const T* in, Index rows,
                                                     Index stride) {
  Index row = 0;
  for (; row + 4 <= rows; row += 4) {
    const T* const a = in + row * stride;
    chunk += (lanes.load(a) + lanes.load(a + stride)) + (lanes.load(a + 2 * stride) + lanes.load(a + 3 * stride));
  }
  for (; row < rows; ++row) chunk += lanes.load(in + row * stride);
  return chunk;
}

/// Adds `rows` rows that are `stride` apart to a sum that has `done` rows already, a multiple of four. Its `total` and
/// its `chunk`, both [width], start at 0. `add_chunks` must end a last chunk that is not full.
template <class T>
[[gnu::noinline, gnu::flatten]] void add_rows(const T* in, Index rows, Index stride, Index width, Index done, T* total,
                                              T* chunk) {
  for (Index row = 0; row < rows;) {
    const Index end = std::min(rows, row + kSumChunk - (done + row) % kSumChunk);
    if (width <= 4 * kLanes<T>) {
      for_lanes_peeled<T>(width, [&](Lanes<T> lanes) {
        lanes.store(chunk, with_rows_added(lanes.load(chunk), lanes, in + row * stride, end - row, stride));
      });
      row = end;
    } else {
      for (; row + 4 <= end; row += 4) add_four_rows(chunk, in + row * stride, stride, width);
      for (; row < end; ++row) add_to(chunk, in + row * stride, width);
    }
    if ((done + row) % kSumChunk == 0) add_chunks(total, chunk, width);
  }
}

/// out[width] = the sum of `rows` rows that are `stride` apart. chunk: [width] of scratch.
template <class T>
[[gnu::noinline]] void sum_rows(const T* in, Index rows, Index stride, Index width, T* out, T* chunk) {
  if (stride == 1 && width == 1) {
    *out = sum_over<T>(rows, [&](Lanes<T> lanes) { return lanes.load(in); });
    return;
  }
  zero_bytes(out, width * Index{sizeof(T)});
  if (rows < kSumChunk) return add_rows<T>(in, rows, stride, width, 0, nullptr, out);  // the one chunk is the total
  zero_bytes(chunk, width * Index{sizeof(T)});
  add_rows(in, rows, stride, width, 0, out, chunk);
  if (rows % kSumChunk != 0) add_chunks(out, chunk, width);
}

/// Lane i of the result is the sum of the lanes of vector i, added in the order of `sum_lanes`.
template <class T, std::size_t... Lane>
[[gnu::always_inline]] inline Vec<T> sum_each(std::array<Vec<T>, kLanes<T>>& square,
                                              std::index_sequence<Lane...> /*lanes*/) {
  using Raw [[gnu::vector_size(sizeof(Vec<T>))]] = T;
  constexpr std::size_t kCount = sizeof...(Lane);
#pragma GCC unroll 4
  for (std::size_t half = kCount / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < half; ++i) {
      const auto a = same_bits<Raw>(square[i]);
      const auto b = same_bits<Raw>(square[i + half]);
      square[i] = same_bits<Vec<T>>(__builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kCount)...) +
                                    __builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kCount + kCount / 2)...));
    }
  }
  return square[0];
}

/// [rows, length] to [rows], a vector's worth of rows at a time.
template <class T>
[[gnu::noinline]] void sum_short_rows(const T* in, Index rows, Index length, T* out) {
  for (Index first = 0; first < rows; first += kLanes<T>, in += kLanes<T> * length) {
    const Lanes<T> own{first, std::min(kLanes<T>, rows - first)};
    const Lanes<T> front{0, std::min(kLanes<T>, length)};
    const auto row = [&](Index i) { return in + std::min(i, own.count - 1) * length; };
    std::array<Vec<T>, kLanes<T>> square;
#pragma GCC unroll 16
    for (Index i = 0; i < kLanes<T>; ++i) square[i] = front.load(row(i));
    for (Index at = kLanes<T>; at < length; at += kLanes<T>) {
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes<T>; ++i) square[i] += Lanes<T>{at, std::min(kLanes<T>, length - at)}.load(row(i));
    }
    own.store(out, sum_each<T>(square, std::make_index_sequence<kLanes<T>>()));
  }
}

/// `sum_rows` for few columns, whose sums stay in registers.
template <class T>
[[gnu::always_inline]] inline void sum_narrow_rows(const T* in, Index rows, Index width, T* out) {
  for_lanes<T>(width, [&](Lanes<T> lanes) {
    Vec<T> total(T{0});
    Vec<T> chunk(T{0});
    for (Index first = 0; first < rows; first += kSumChunk) {
      chunk = with_rows_added(chunk, lanes, in + first * width, std::min(kSumChunk, rows - first), width);
      chunk = add_chunk(total, chunk);
    }
    lanes.store(out, total);
  });
}

/// [blocks, rows, width] to [blocks, width].
template <class T>
void sum_each_block(const T* in, Index blocks, Index rows, Index width, T* out, T* chunk) {
  if (width == 1 && rows <= 4 * kLanes<T>) return sum_short_rows(in, blocks, rows, out);
  for (Index i = 0; i < blocks; ++i, in += rows * width, out += width) {
    if (width > 1 && width <= 4 * kLanes<T>) {
      sum_narrow_rows(in, rows, width, out);
    } else {
      sum_rows(in, rows, width, width, out, chunk);
    }
  }
}

template <class T>
void scale(T* values, Index count, T factor) {
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(values, lanes.load(values) * factor); });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(add_to);
SKIPGRAD_KERNEL(add_each_to);
SKIPGRAD_KERNEL(add_chunks);
SKIPGRAD_KERNEL(add_rows);
SKIPGRAD_KERNEL(dot);
SKIPGRAD_KERNEL(sum_rows);
SKIPGRAD_KERNEL(sum_each_block);
SKIPGRAD_KERNEL(scale);

}  // namespace skipgrad::detail
