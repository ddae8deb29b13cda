#pragma once

// GEMM with weight-only quantization: the packed weights are bf16 or int8, and are widened in registers. All else stays
// float.
//
// A panel of packed weights is [depth, width], and one that is not whole is cut into panels of one vector. An int8
// panel starts with a scale for each column.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "skipgrad/detail/cpu/kernels/gemm/gemm.hpp"
#include "skipgrad/detail/cpu/kernels/isa/bf16.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

[[gnu::always_inline]] inline Floats widened(const std::uint16_t* from) {
#if defined(__AVX512F__)
  return same_bits<Floats>(
      _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))), 16));
#elif defined(__AVX2__)
  return same_bits<Floats>(
      _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))), 16));
#else
  LaneHalves halves;
  std::memcpy(&halves, from, sizeof(halves));
  return same_bits<Floats>(__builtin_convertvector(halves, LaneWords) << 16U);
#endif
}

[[gnu::always_inline]] inline Floats widened(const std::int8_t* from) {
#if defined(__AVX512F__)
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#elif defined(__AVX2__)
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
#elif defined(__SSE2__) && !defined(__AVX__)
  const __m128i bytes = _mm_loadu_si32(from);
  const __m128i doubled = _mm_unpacklo_epi8(bytes, bytes);
  return _mm_cvtepi32_ps(_mm_srai_epi32(_mm_unpacklo_epi16(doubled, doubled), 24));
#else
  std::array<float, kLanes<float>> lanes;
  std::copy_n(from, lanes.size(), lanes.begin());
  return Floats::load_unaligned(lanes.data());
#endif
}

[[gnu::always_inline]] inline Floats widened(const float* from) { return Floats::load_unaligned(from); }

/// `Entry` is std::uint16_t for bf16, or std::int8_t.
template <class Entry>
struct QuantizedWeights {
  static Index stored_depth(Index depth) { return ceil_div(depth * Index{sizeof(Entry)}, sizeof(float)) + kScales; }

  static void to_panels(const float* from, Index stride, Index depth, Index columns, float* to) {
    lay_out(depth, columns, to, [=](Lanes<float> lanes, Index k, Square& square) {
      for (Index i = 0; i < std::min(kSide, depth - k); ++i) square[i] = lanes.load(from + (k + i) * stride);
    });
  }

  static void transposed_to_panels(const float* from, Index depth, Index columns, float* to) {
    lay_out(depth, columns, to, [=](Lanes<float> lanes, Index k, Square& square) {
      for (Index i = 0; i < kSide; ++i)
        square[i] = i < lanes.count ? Lanes<float>{k, std::min(kSide, depth - k)}.load(from + (lanes.at + i) * depth)
                                    : Floats(0);
      transpose_square<float>(square, std::make_index_sequence<kSide>());
    });
  }

  static void multiply(const Product<float>& p, Lookahead& /*ahead*/) {
    constexpr Index kRows = 96;  // that stay in the cache while the panels pass
    for (Index row = 0; row < p.rows; row += kRows) {
      const Product<float> block = part_of(p, row, std::min(kRows, p.rows - row));
      Index column = 0;
      // The few sums of one row would wait for each other, so it takes several panels at once.
      for (constexpr int kPanels = 8 / kPanelVectors; block.rows == 1 && column + kPanels * kPanel<float> <= p.columns;
           column += kPanels * kPanel<float>)
        multiply_tile<1, kPanelVectors, kPanels>(block, 0, column, entries_of<kPanelVectors>(p, column));
      for (; column + kPanel<float> <= p.columns; column += kPanel<float>) multiply_panel(block, column);
      for (; column < p.columns; column += kSide) multiply_columns<1>(block, column, entries_of<1>(p, column));
      if (p.finish) (*p.finish)(block);
    }
  }

  // A row of an embedding table is its scale, if it has one, and then whole vectors of entries.

  static Index row_words(Index size) { return stored_depth(round_up(size, kSide)); }

  static void narrow_row(const float* from, Index size, float* to) {
    if constexpr (kScales > 0) {
      Floats largest(0);
      Floats spoiled(0);
      for_lanes<float>(size, [&](Lanes<float> lanes) {
        largest = xsimd::max(largest, xsimd::abs(lanes.load(from)));
        spoiled += lanes.load(from) * 0.0F;
      });
      const auto each = same_bits<std::array<float, kSide>>(largest);
      *to = *std::max_element(each.begin(), each.end()) / 127 + sum_lanes<float>(spoiled);
    }
    for_lanes<float>(size, [=, scale = Floats(kScales > 0 ? *to : 1)](Lanes<float> lanes) {
      const auto narrow = quantized(lanes.load(from), scale);
      std::memcpy(reinterpret_cast<Entry*>(to + kScales) + lanes.at, &narrow, sizeof(narrow));
    });
  }

  static void widen_row(const float* from, Index size, float* to) {
    for_lanes<float>(size, [=, scale = Floats(kScales > 0 ? *from : 1)](Lanes<float> lanes) {
      lanes.store(to, widened(reinterpret_cast<const Entry*>(from + kScales) + lanes.at) * scale);
    });
  }

 private:
  static constexpr Index kSide = kLanes<float>;
  static constexpr Index kScales = sizeof(Entry) == 1 ? 1 : 0;
  using Square = std::array<Floats, kSide>;

  /// `read(columns, k, square)` gives those columns of the rows from k on.
  template <class Read>
  static void lay_out(Index depth, Index columns, float* to, const Read& read) {
    const auto for_each_row = [&](Lanes<float> lanes, const auto& f) {
      Square square;
      for (Index k = 0; k < depth; ++k) {
        if (k % kSide == 0) read(lanes, k, square);
        f(k, square[k % kSide]);
      }
    };
    for (Index column = 0; column < columns; column += kSide) {
      const Lanes<float> lanes{column, std::min(kSide, columns - column)};
      const Index width = column < columns / kPanel<float> * kPanel<float> ? kPanel<float> : kSide;
      float* const panel = to + column / width * width * stored_depth(depth);
      Entry* const entries = reinterpret_cast<Entry*>(panel + kScales * width) + column % width;
      Floats scale(0);
      if constexpr (kScales > 0) {
        Floats spoiled(0);  // a weight that is not finite makes its whole output NaN
        for_each_row(lanes, [&](Index /*k*/, Floats x) {
          scale = xsimd::max(scale, xsimd::abs(x));
          spoiled += x * 0.0F;
        });
        scale = divided(scale, Floats(127)) + spoiled;
        scale.store_unaligned(panel + column % width);
      }
      for_each_row(lanes, [&](Index k, Floats x) {
        const auto narrow = quantized(x, scale);
        std::memcpy(entries + k * width, &narrow, sizeof(narrow));
      });
    }
  }

  [[gnu::always_inline]] static auto quantized(Floats x, [[maybe_unused]] Floats scale) {
    using Entries [[gnu::vector_size(kSide * sizeof(Entry))]] = Entry;
    if constexpr (kScales == 0) {
      return __builtin_convertvector(rounded_to_bf16(x) >> 16U, Entries);
    } else {
      // Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits. Under a scale of 0 or NaN any will do.
      return __builtin_convertvector(
          same_bits<LaneWords>(xsimd::min(xsimd::max(divided(x, scale), Floats(-127)), Floats(127)) + 0x1.8p23F),
          Entries);
    }
  }

  template <int Vectors>
  static const Entry* entries_of(const Product<float>& p, Index column) {
    return reinterpret_cast<const Entry*>(p.right + column * stored_depth(p.depth) + kScales * Vectors * kSide);
  }

  /// Widening takes turns from the multiply-adds, so for many rows a panel is widened just once.
  [[gnu::noinline]] static void multiply_panel(const Product<float>& p, Index column) {
    constexpr Index kManyRows = 18;
    alignas(kAlignment) std::array<float, 32768> wide;
    const Entry* const entries = entries_of<kPanelVectors>(p, column);
    const Index size = p.depth * kPanel<float>;
    if (p.rows < kManyRows || size > std::ssize(wide)) return multiply_columns<kPanelVectors>(p, column, entries);
    for (Index i = 0; i < size; i += kSide) {
      __builtin_prefetch(entries + size + i, 0, 2);
      widened(entries + i).store_aligned(&wide[i]);
    }
    multiply_columns<kPanelVectors>(p, column, wide.data());
  }

  template <int Vectors, class Stored>
  static void multiply_columns(const Product<float>& p, Index column, const Stored* right) {
    Index row = 0;
    for (; p.rows - row >= 6 && p.rows - row != 8; row += 6) multiply_tile<6, Vectors>(p, row, column, right);
    for (; p.rows - row >= 4; row += 4) multiply_tile<4, Vectors>(p, row, column, right);
    for (; p.rows - row >= 2; row += 2) multiply_tile<2, Vectors>(p, row, column, right);
    if (row < p.rows) multiply_tile<1, Vectors>(p, row, column, right);
  }

  /// `Panels` adjacent panels of `Vectors` vectors each, of which `right` has the first one's entries.
  template <int Rows, int Vectors, int Panels = 1, class Stored>
  [[gnu::noinline]] static void multiply_tile(const Product<float>& p, Index row, Index column, const Stored* right) {
    constexpr Index kWidth = Vectors * kSide;
    constexpr int kAcross = Vectors * Panels;
    constexpr Index kAhead = 2048 / sizeof(Stored);
    const Index apart = kWidth * stored_depth(p.depth);  // the words of a panel
    const float* const left = p.left + row * p.left_stride;
    const Index stride = p.left_stride;
    std::array<Floats, Index{Rows} * kAcross> sums;
#pragma GCC unroll 24
    for (int i = 0; i < Rows * kAcross; ++i) sums[i] = Floats(0);
    for (Index k = 0, depth = p.depth; k < depth; ++k, right += kWidth) {
      std::array<Floats, kAcross> weights;
#pragma GCC unroll 8
      for (int v = 0; v < kAcross; ++v) {
        const Stored* const own = right + v / Vectors * apart * (4 / Index{sizeof(Stored)}) + v % Vectors * kSide;
        if (sizeof(Stored) < 4 && v % Vectors * kSide * sizeof(Stored) % kAlignment == 0)
          __builtin_prefetch(own + kAhead);
        weights[v] = widened(own);
      }
#pragma GCC unroll 24
      for (int i = 0; i < Rows * kAcross; ++i)
        sums[i] = fused_multiply_add(Floats(left[i / kAcross * stride + k]), weights[i % kAcross], sums[i]);
    }
    const float* const scales = p.right + column * stored_depth(p.depth);
#pragma GCC unroll 24
    for (int i = 0; i < Rows * kAcross; ++i) {
      const int v = i % kAcross;
      const Lanes<float> lanes{column + v * kSide, Vectors > 1 ? kSide : std::min(kSide, p.columns - column)};
      const Floats start = p.start ? lanes.load(p.start + (row + i / kAcross) * p.start_stride) : Floats(0);
      const float* const scale = scales + v / Vectors * apart + v % Vectors * kSide;
      const Floats total =
          kScales > 0 ? fused_multiply_add(sums[i], Floats::load_unaligned(scale), start) : sums[i] + start;
      lanes.store(p.out + (row + i / kAcross) * p.out_stride, p.relu ? math::at_least(total, 0.0F) : total);
    }
  }
};

}  // namespace skipgrad::detail::SKIPGRAD_SET
