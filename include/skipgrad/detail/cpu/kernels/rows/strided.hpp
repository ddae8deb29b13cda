#pragma once

// Walks over strided operands, and a strided copy.

#include <array>

#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// Walks a shape in row-major order, following `N` operands that each have their own strides.
template <int N>
class StridedWalk {
 public:
  using Offsets = std::array<Index, N>;

  SKIPGRAD_NOINLINE StridedWalk(const Shape& shape, const std::array<Shape, N>& strides) : size_(shape.size()) {
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (shape[axis] == 1) continue;
      bool merges = rank_ > 0;
      for (int i = 0; i < N && merges; ++i) merges = strides[i][axis] == strides_[rank_ - 1][i] * sizes_[rank_ - 1];
      if (merges) {
        sizes_[rank_ - 1] *= shape[axis];
        continue;
      }
      for (int i = 0; i < N; ++i) strides_[rank_][i] = strides[i][axis];
      sizes_[rank_++] = shape[axis];
    }
  }

  Index size() const { return size_; }
  Index run_length() const { return sizes_[0]; }
  const Offsets& run_strides() const { return strides_[0]; }

  /// Calls `f(flat index, offsets)` at the start of each innermost run.
  template <class F>
  void for_each_run(const F& f) const {
    std::array<Index, Shape::kMaxRank> index{};
    Offsets offsets{};
    for (Index flat = 0; flat < size_; flat += sizes_[0]) {
      f(flat, offsets);
      for (int axis = 1; axis < rank_; ++axis) {
        const bool wraps = ++index[axis] == sizes_[axis];
        for (int i = 0; i < N; ++i) offsets[i] += strides_[axis][i] * (wraps ? 1 - sizes_[axis] : 1);
        if (!wraps) break;
        index[axis] = 0;
      }
    }
  }

  Offsets offsets_of(Index flat) const {
    Offsets offsets{};
    for (int axis = 0; axis < rank_; flat /= sizes_[axis++]) {
      for (int i = 0; i < N; ++i) offsets[i] += flat % sizes_[axis] * strides_[axis][i];
    }
    return offsets;
  }

 private:
  // Innermost axis first, with neighbours merged where every operand allows.
  std::array<Index, Shape::kMaxRank> sizes_{1};
  std::array<Offsets, Shape::kMaxRank> strides_{};
  int rank_ = 0;
  Index size_;
};

/// For a copy that takes a piece of several rows at a time: as many as stay in the cache until their last piece.
inline Index rows_copied_together(Index row_bytes) {
  constexpr Index kCachedBytes = 4096;
  return 1 + kCachedBytes / (row_bytes + 1);
}

/// Copies a piece of `bytes` from each of some rows. The strides are in bytes. A call of memcpy would cost more than a
/// short piece does, so those are copied as two words, which may overlap.
SKIPGRAD_NOINLINE inline void copy_pieces(std::byte* to, Index to_stride, const std::byte* from, Index from_stride,
                                          Index rows, Index bytes) {
  const auto copy = [&]<class Word>(Word /*any*/) {
    const Index last = bytes - Index{sizeof(Word)};
    for (Index row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
      std::memcpy(to, from, sizeof(Word));
      if (last > 0) std::memcpy(to + last, from + last, sizeof(Word));
    }
  };
  if (bytes == 1) {
    copy(std::uint8_t{});
  } else if (bytes >= 4 && bytes < 8) {
    copy(std::uint32_t{});
  } else if (bytes >= 8 && bytes <= 16) {
    copy(std::uint64_t{});
  } else {
    for (Index row = 0; row < rows; ++row) copy_bytes(to + row * to_stride, from + row * from_stride, bytes);
  }
}

/// Copies `count` elements of 1, 4 or 8 bytes that lie `stride` elements apart.
SKIPGRAD_NOINLINE inline void copy_strided(std::byte* to, const std::byte* from, Index count, Index stride,
                                           Index bytes) {
  if (stride == 1) return copy_bytes(to, from, count * bytes);
  const auto copy = [&]<class Word>(Word word) {
    for (Index i = 0; i < count; ++i) {
      std::memcpy(&word, from + i * stride * Index{sizeof(Word)}, sizeof(Word));
      std::memcpy(to + i * Index{sizeof(Word)}, &word, sizeof(Word));
    }
  };
  if (bytes == 1) {
    copy(std::uint8_t{});
  } else if (bytes == 4) {
    copy(std::uint32_t{});
  } else {
    copy(std::uint64_t{});
  }
}

}  // namespace skipgrad::detail
