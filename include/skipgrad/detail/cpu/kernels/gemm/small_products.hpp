#pragma once

// Many products of small matrices or vectors, which are read where they lie. Packing them would cost more than the
// products do.

#include "skipgrad/detail/cpu/kernels/gemm/across_lanes.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/clamped_tile.hpp"
#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"

namespace skipgrad::detail {

/// Matrices of up to so many entries are multiplied with one product in each lane.
inline constexpr Index kTinyEntries = 64;

/// The vectors' worth of tiny products that are multiplied together, so that their sums do not wait for each other.
inline constexpr Index kLaneGroups = 4;

/// `count` products [height, depth] x [depth, columns].
template <class T>
struct SmallProducts {
  struct Matrices {
    const T* data;
    Index step;  // from one to the next: their size, or 0 if all the products share one
    bool transposed;
  };

  Index count;
  Index height;
  Index depth;
  Index columns;
  Matrices left;
  Matrices right;
  Matrices addend;  // only if the depth is 1. Its data may be null, or `out`.
  T* out;

  /// Where the left operand's entry (i, k) and the right one's (k, j) are, in steps along each of those.
  std::array<Index, 2> left_strides() const { return {left.transposed ? 1 : depth, left.transposed ? height : 1}; }
  std::array<Index, 2> right_strides() const { return {right.transposed ? 1 : columns, right.transposed ? depth : 1}; }
};

/// In bytes, for any instruction set.
inline Index small_products_scratch(Index height, Index depth, Index columns) {
  constexpr Index kLongestPiece = 4;
  const auto vectors = [](Index size) { return round_up(size, kLongestPiece); };
  const Index most = std::max({height * depth, depth * columns, height * columns});
  if (most <= kTinyEntries) return ((3 * kLaneGroups + 1) * vectors(most) + 1) * kAlignment;
  constexpr Index kFewestLanes = kAlignment / sizeof(double);  // in a vector of kAlignment bytes
  return ((ceil_div(columns, kFewestLanes) + 1) * vectors(depth) + 1) * kAlignment;
}

namespace SKIPGRAD_SET {

/// One operand of tiny products, with a matrix in each lane.
template <class T>
class LaneMatrices {
 public:
  /// room: kLaneGroups times `lanes_room(size)`.
  LaneMatrices(const typename SmallProducts<T>::Matrices& source, Index size, T* room)
      : from_(source.data), size_(size), room_(room), group_stride_(source.step == 0 ? 0 : lanes_room<T>(size)) {
    for (Index i = 0; group_stride_ == 0 && i < size; ++i) Vec<T>(from_[i]).store_unaligned(room + i * kLanes<T>);
  }

  /// Fills a group with the matrices from `first` on, of `count` in all.
  void read(Index group, Index first, Index count, T* staged) {
    if (group_stride_ > 0)
      rows_to_lanes(from_ + first * size_, size_, (count - first) * size_, room_ + group * group_stride_, staged);
  }

  Vec<T> entry(Index group, Index at) const {
    return Vec<T>::load_unaligned(room_ + group * group_stride_ + at * kLanes<T>);
  }

 private:
  const T* from_;
  Index size_;
  T* room_;
  Index group_stride_;
};

template <class T>
[[gnu::noinline]] void multiply_across_lanes(const SmallProducts<T> p, T* scratch) {
  const Index size = p.height * p.columns;
  T* const right_room = scratch + kLaneGroups * lanes_room<T>(p.height * p.depth);
  T* const results = right_room + kLaneGroups * lanes_room<T>(p.depth * p.columns);
  T* const staged = results + kLaneGroups * lanes_room<T>(size);
  LaneMatrices<T> left(p.left, p.height * p.depth, scratch);
  LaneMatrices<T> right(p.right, p.depth * p.columns, right_room);
  const auto [left_down, left_across] = p.left_strides();
  const auto [right_down, right_across] = p.right_strides();
  for (Index first = 0; first < p.count; first += kLaneGroups * kLanes<T>) {
    // The groups past the last are multiplied too, whatever they hold, and are not written.
    const Index groups = std::min(kLaneGroups, ceil_div(p.count - first, kLanes<T>));
    for (Index g = 0; g < groups; ++g) {
      left.read(g, first + g * kLanes<T>, p.count, staged);
      right.read(g, first + g * kLanes<T>, p.count, staged);
    }
    for (Index i = 0; i < p.height; ++i) {
      for (Index j = 0; j < p.columns; ++j) {
        auto sums = zero_vectors<T, kLaneGroups>();
        for (Index k = 0; k < p.depth; ++k) {
#pragma GCC unroll 4
          for (Index g = 0; g < kLaneGroups; ++g)
            sums[g] = fused_multiply_add(left.entry(g, i * left_down + k * left_across),
                                         right.entry(g, k * right_down + j * right_across), sums[g]);
        }
#pragma GCC unroll 4
        for (Index g = 0; g < kLaneGroups; ++g)
          sums[g].store_unaligned(results + g * lanes_room<T>(size) + (i * p.columns + j) * kLanes<T>);
      }
    }
    for (Index g = 0, row = first; g < groups; ++g, row += kLanes<T>)
      lanes_to_rows(results + g * lanes_room<T>(size), size, (p.count - row) * size, p.out + row * size, staged);
  }
}

/// Some adjacent vectors of each row of outer product n. The right operand's stay in registers.
template <class T, Index Vectors>
[[gnu::always_inline]] inline void multiply_outer_strip(const SmallProducts<T>& p, Index n, Lanes<T> lanes) {
  const auto vector = [&](Index v) { return Lanes<T>{lanes.at + v * kLanes<T>, lanes.count}; };
  std::array<Vec<T>, Vectors> right;
#pragma GCC unroll 4
  for (Index v = 0; v < Vectors; ++v) right[v] = vector(v).load(p.right.data + n * p.right.step);
  for (Index i = 0; i < p.height; ++i) {
    const Vec<T> factor(p.left.data[n * p.left.step + i]);
    T* const out = p.out + (n * p.height + i) * p.columns;
    if (p.addend.data) {
      const T* const addend = p.addend.data + n * p.addend.step + i * p.columns;
#pragma GCC unroll 4
      for (Index v = 0; v < Vectors; ++v)
        vector(v).store(out, fused_multiply_add(factor, right[v], vector(v).load(addend)));
    } else {
#pragma GCC unroll 4
      for (Index v = 0; v < Vectors; ++v) vector(v).store(out, factor * right[v]);
    }
  }
}

template <class T>
[[gnu::noinline]] void multiply_outer(const SmallProducts<T> p) {
  constexpr Index kVectors = 4;
  for (Index n = 0; n < p.count; ++n) {
    Index at = 0;
    for (; at + kVectors * kLanes<T> <= p.columns; at += kVectors * kLanes<T>)
      multiply_outer_strip<T, kVectors>(p, n, {at, kLanes<T>});
    for (; at < p.columns; at += kLanes<T>) multiply_outer_strip<T, 1>(p, n, {at, std::min(kLanes<T>, p.columns - at)});
  }
}

/// A vector times a transposed matrix: its dot products with the stored rows, a vector's worth of those at a time.
template <class T>
[[gnu::noinline, gnu::flatten]] void multiply_by_dots(const SmallProducts<T> p) {
  for (Index n = 0; n < p.count; ++n) {
    const T* const vector = p.left.data + n * p.left.step;
    for (Index first = 0; first < p.columns; first += kLanes<T>) {
      const Lanes<T> own{first, std::min(kLanes<T>, p.columns - first)};
      const T* const matrix = p.right.data + n * p.right.step;
      const auto rows_at = tile_offsets<kLanes<T>>(first, p.columns, p.depth);
      auto sums = zero_vectors<T, kLanes<T>>();
      for_lanes_peeled<T>(p.depth, [&](Lanes<T> lanes) {
        const Vec<T> factors = lanes.load(vector);
#pragma GCC unroll 16
        for (Index i = 0; i < kLanes<T>; ++i)
          sums[i] = fused_multiply_add(factors, lanes.load(matrix + rows_at[i]), sums[i]);
      });
      own.store(p.out + n * p.columns, sum_each<T>(sums, std::make_index_sequence<kLanes<T>>()));
    }
  }
}

/// A right operand of which whole vectors can be read: vector v of row k is at k * down + v * across.
template <class T>
struct RowsOfVectors {
  const T* data;
  Index down;
  Index across;
};

/// One product, in tiles of registers.
template <class T, Index Rows, Index Vectors>
[[gnu::noinline]] void multiply_in_tiles(const SmallProducts<T>& p, const T* left, RowsOfVectors<T> right, T* out) {
  const auto [down, across] = p.left_strides();
  const Index height = p.height;
  const Index depth = p.depth;
  const Index columns = p.columns;
  const Index vectors = ceil_div(columns, kLanes<T>);
  for (Index top = 0; top < height; top += Rows) {
    const auto left_at = tile_offsets<Rows>(top, height, down);
    for (Index first = 0; first < vectors; first += Vectors) {
      const auto right_at = tile_offsets<Vectors>(first, vectors, right.across);
      auto sums = zero_vectors<T, Rows * Vectors>();
      for (Index k = 0; k < depth; ++k) {
#pragma GCC unroll 8
        for (Index i = 0; i < Rows * Vectors; ++i) {
          const auto factors = Vec<T>::load_unaligned(right.data + k * right.down + right_at[i % Vectors]);
          sums[i] = fused_multiply_add(Vec<T>((left + k * across)[left_at[i / Vectors]]), factors, sums[i]);
        }
      }
#pragma GCC unroll 8
      for (Index i = 0; i < Rows * Vectors; ++i) {
        const Index row = top + i / Vectors;
        const Index column = (first + i % Vectors) * kLanes<T>;
        if (row < height && column < columns)
          Lanes<T>{column, std::min(kLanes<T>, columns - column)}.store(out + row * columns, sums[i]);
      }
    }
  }
}

/// The right operand of product n. The lanes past the end of a row hold whatever follows it, and are never stored.
template <class T>
RowsOfVectors<T> right_in_vectors(const SmallProducts<T>& p, Index n, T* scratch) {
  const Index size = p.depth * p.columns;
  const T* const matrix = p.right.data + n * p.right.step;
  const Index available = size + (p.count - 1 - n) * p.right.step;
  if (p.right.transposed) {
    const Index room = lanes_room<T>(p.depth);
    T* to = scratch + room;
    for (Index at = 0; at < size; at += kLanes<T> * p.depth, to += room)
      rows_to_lanes(matrix + at, p.depth, available - at, to, scratch);
    return {scratch + room, kLanes<T>, room};
  }
  const Index past_end = round_up(p.columns, kLanes<T>) - p.columns;
  if (size + past_end <= available) return {matrix, p.columns, kLanes<T>};
  copy_bytes(scratch, matrix, size * Index{sizeof(T)});
  zero_bytes(scratch + size, past_end * Index{sizeof(T)});
  return {scratch, p.columns, kLanes<T>};
}

/// scratch: `small_products_scratch` bytes.
template <class T>
void multiply_small(const SmallProducts<T>& p, T* scratch) {
  scratch += (0 - reinterpret_cast<std::uintptr_t>(scratch)) % sizeof(Vec<T>) / sizeof(T);
  const bool is_tiny = std::max({p.height * p.depth, p.depth * p.columns, p.height * p.columns}) <= kTinyEntries;
  if (is_tiny && !p.addend.data) return multiply_across_lanes(p, scratch);
  if (p.depth == 1) return multiply_outer(p);
  if (p.height == 1 && p.right.transposed) return multiply_by_dots(p);
  RowsOfVectors<T> right{};
  for (Index n = 0; n < p.count; ++n) {
    if (n == 0 || p.right.step > 0) right = right_in_vectors(p, n, scratch);
    const auto multiply = p.height == 1 ? multiply_in_tiles<T, 1, 4> : multiply_in_tiles<T, 4, 2>;
    multiply(p, p.left.data + n * p.left.step, right, p.out + n * p.height * p.columns);
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(multiply_small);

}  // namespace skipgrad::detail
