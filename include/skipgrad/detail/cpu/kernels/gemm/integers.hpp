#pragma once

// GEMM on bytes. The depth is cut into groups. Each group of a weight's column, and of a row of the left operand, is
// divided by a scale of its own and rounded. A group's products are summed exactly as integers, and the groups are then
// added in order, as floats. So an element's bits depend on nothing but its own row and column.
//
// A word holds four terms, which lie a vector apart in the depth: both operands then pack with shifts alone. For each
// group, a panel has its columns' scales and then [words, width]. One that is not whole is cut into panels of one
// vector.

#include "skipgrad/detail/cpu/kernels/gemm/quantized.hpp"
#include "skipgrad/detail/cpu/kernels/isa/byte_dots.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

/// `Quads` is one of isa/byte_dots.hpp.
template <class Quads>
struct IntegerOperands {
  static Index stored_depth(Index depth) { return words_of(depth) + ceil_div(depth, kGroup); }

  static void to_panels(const float* from, Index stride, Index depth, Index columns, float* to) {
    for (Index column = 0; column < columns; column += kSide) {
      const Lanes<float> lanes{column, std::min(kSide, columns - column)};
      auto [out, width] = place_of(column, depth, columns, to);
      for (Index first = 0; first < depth; first += kGroup) {
        const Index count = std::min(kGroup, depth - first);
        const auto row = [&](Index k) { return k < count ? lanes.load(from + (first + k) * stride) : Floats(0); };
        LaneInts largest{};
        for (Index k = 0; k < count; ++k) largest = larger(largest, magnitude(row(k)));
        const Scale scale(largest, Quads::kLargestWeight);
        scale.step.store_unaligned(std::exchange(out, out + width));
        for (Index word = 0; word < words_of(count); ++word, out += width) {
          const auto term = [&](Index i) {
            return scale.rounded(row(word / kSide * kChunk + word % kSide + i * kSide));
          };
          same_bits<Floats>(joined<Quads::kOffset>(term(0), term(1), term(2), term(3))).store_unaligned(out);
        }
      }
    }
  }

  static void transposed_to_panels(const float* from, Index depth, Index columns, float* to) {
    for (Index column = 0; column < columns; column += kSide) {
      auto [out, width] = place_of(column, depth, columns, to);
      for (Index first = 0; first < depth; first += kGroup) {
        const Index count = std::min(kGroup, depth - first);
        std::array<std::array<Floats, kSide>, kGroup / kChunk> squares;
        for (Index i = 0; i < kSide; ++i) {
          const bool exists = column + i < columns;
          const Group group = quantize<Quads::kLargestWeight, Quads::kOffset>(
              exists ? from + (column + i) * depth + first : from, exists ? count : 0);
          out[i] = group.scale;
          for (Index chunk = 0; chunk < kGroup / kChunk; ++chunk)
            squares[chunk][i] = same_bits<Floats>(group.words[chunk]);
        }
        out += width;
        for (Index chunk = 0; chunk * kChunk < count; ++chunk) {
          transpose_square<float>(squares[chunk], std::make_index_sequence<kSide>());
          for (const Floats words : squares[chunk]) words.store_unaligned(std::exchange(out, out + width));
        }
      }
    }
  }

  static void multiply(const Product<float>& p, Lookahead& /*ahead*/) {
    alignas(kAlignment) std::array<LeftRow, kBlockRows> left;
    const Index block = round_up(even_share(p.rows, kBlockRows), Quads::kRows);
    for (Index row = 0; row < p.rows; row += block) {
      const Product<float> rows = part_of(p, row, std::min(block, p.rows - row));
      for (Index k = 0; k == 0 || k < p.depth; k += kSliceDepth) {
        Slice slice{rows, left.data(), stored_depth(k), stored_depth(p.depth)};
        slice.depth = std::min(kSliceDepth, p.depth - k);
        slice.relu = p.relu && k + kSliceDepth >= p.depth;
        if (k > 0) slice.start = rows.out;
        if (k > 0) slice.start_stride = rows.out_stride;
        for (Index i = 0; i < rows.rows; ++i) quantize_row(rows.left + i * p.left_stride + k, slice.depth, left[i]);
        Index column = 0;
        for (; column + kPanel<float> <= p.columns; column += kPanel<float>)
          multiply_columns<kPanelVectors>(slice, column);
        for (; column < p.columns; column += kSide) multiply_columns<1>(slice, column);
      }
      if (p.finish) (*p.finish)(rows);
    }
  }

 private:
  static constexpr Index kSide = kLanes<float>;
  static constexpr Index kChunk = 4 * kSide;  // the terms of one vector of words
  static constexpr Index kGroup = Quads::kGroup;
  // So much of the left operand is quantized at a time.
  static constexpr Index kSliceDepth = 1024;
  static constexpr Index kBlockRows = 90;

  struct LeftRow {
    std::array<std::int32_t, kSliceDepth / 4> words;
    std::array<float, kSliceDepth / kGroup> scales;
    std::array<std::int32_t, kSliceDepth / kGroup> starts;  // of the sums: they take the weights' offset out again
  };

  /// Part of a GEMM's depth.
  struct Slice : Product<float> {
    const LeftRow* quantized;
    Index first_word;  // of each column
    Index column_words;
  };

  struct Group {
    std::array<LaneInts, kGroup / kChunk> words;
    float scale;
    std::int32_t sum;
  };

  struct Scale {
    Floats step;
    Floats inverse;

    /// What is not finite makes the step NaN.
    Scale(LaneInts largest, int steps) {
      const Floats size = math::at_least(same_bits<Floats>(largest), 1e-30F);
      step = fused_multiply_add(size, Floats(0), size * (1.0F / static_cast<float>(steps)));
      inverse = divided(Floats(static_cast<float>(steps)), size);
    }

    /// Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits.
    [[gnu::always_inline]] LaneWords rounded(Floats x) const {
      return same_bits<LaneWords>(fused_multiply_add(x, inverse, Floats(0x1.8p23F))) - 0x4B400000U;
    }
  };

  static Index words_of(Index depth) { return round_up(depth, kChunk) / 4; }

  /// Where a vector of columns starts in its panel, and that panel's width.
  static std::pair<float*, Index> place_of(Index column, Index depth, Index columns, float* panels) {
    const Index width = column < columns / kPanel<float> * kPanel<float> ? kPanel<float> : kSide;
    return {panels + column / width * width * stored_depth(depth) + column % width, width};
  }

  // As integers, magnitudes keep their order, and a NaN is the largest.
  [[gnu::always_inline]] static LaneInts magnitude(Floats x) { return same_bits<LaneInts>(x) & 0x7FFFFFFF; }
  [[gnu::always_inline]] static LaneInts larger(LaneInts a, LaneInts b) { return a > b ? a : b; }

  /// Gives each lane `f` of them all.
  template <std::size_t Apart = kSide / 2, class Vector, class F, std::size_t... Lane>
  [[gnu::always_inline]] static Vector of_all_lanes(Vector x, const F& f, std::index_sequence<Lane...> lanes) {
    x = f(x, __builtin_shufflevector(x, x, (Lane ^ Apart)...));
    if constexpr (Apart > 1) x = of_all_lanes<Apart / 2>(x, f, lanes);
    return x;
  }

  template <unsigned Offset>
  [[gnu::always_inline]] static LaneInts joined(LaneWords a, LaneWords b, LaneWords c, LaneWords d) {
    // With 128 added each is a positive byte, so none borrows from its neighbour.
    const LaneWords sum = a + (b << 8U) + (c << 16U) + (d << 24U);
    return same_bits<LaneInts>(Offset > 0 ? sum + Offset * 0x01010101U : (sum + 0x80808080U) ^ 0x80808080U);
  }

  /// Of `count` adjacent terms, with zeros after them.
  template <int Largest, unsigned Offset>
  [[gnu::always_inline, gnu::flatten]] static Group quantize(const float* from, Index count) {
    constexpr std::make_index_sequence<kSide> kAllLanes;
    std::array<float, kGroup> padded;
    if (count < kGroup) {
      std::fill(std::copy_n(from, count, padded.begin()), padded.end(), 0.0F);
      from = padded.data();
    }
    LaneInts largest{};
#pragma GCC unroll 8
    for (Index k = 0; k < kGroup; k += kSide) largest = larger(largest, magnitude(Floats::load_unaligned(from + k)));
    const Scale scale(of_all_lanes(
                          largest, [](LaneInts a, LaneInts b) { return larger(a, b); }, kAllLanes),
                      Largest);
    Group group;
    LaneWords sums{};
#pragma GCC unroll 2
    for (Index chunk = 0; chunk < kGroup / kChunk; ++chunk) {
      const auto term = [&](Index i) {
        return scale.rounded(Floats::load_unaligned(from + chunk * kChunk + i * kSide));
      };
      const std::array terms{term(0), term(1), term(2), term(3)};
      group.words[chunk] = joined<Offset>(terms[0], terms[1], terms[2], terms[3]);
      sums += terms[0] + terms[1] + terms[2] + terms[3];
    }
    group.scale = same_bits<std::array<float, kSide>>(scale.step)[0];
    group.sum = static_cast<std::int32_t>(of_all_lanes(
        sums, [](LaneWords a, LaneWords b) { return a + b; }, kAllLanes)[0]);
    return group;
  }

  [[gnu::noinline]] static void quantize_row(const float* from, Index depth, LeftRow& to) {
    for (Index i = 0; i * kGroup < depth; ++i) {
      const Group group = quantize<127, 0>(from + i * kGroup, std::min(kGroup, depth - i * kGroup));
      std::memcpy(&to.words[i * kGroup / 4], &group.words, kGroup);
      to.scales[i] = group.scale;
      to.starts[i] = static_cast<std::int32_t>(0U - Quads::kOffset * static_cast<std::uint32_t>(group.sum));
    }
  }

  template <int Vectors>
  static void multiply_columns(const Slice& p, Index column) {
    Index row = 0;
    for (; p.rows - row >= Quads::kRows; row += Quads::kRows) multiply_tile<Quads::kRows, Vectors>(p, row, column);
    for (; p.rows - row >= 3; row += 3) multiply_tile<3, Vectors>(p, row, column);
    for (; row < p.rows; ++row) multiply_tile<1, Vectors>(p, row, column);
  }

  template <int Rows, int Vectors>
  [[gnu::noinline]] static void multiply_tile(const Slice& p, Index row, Index column) {
    constexpr int kCount = Rows * Vectors;
    constexpr Index kWidth = Vectors * kSide;
    constexpr Index kAhead = 1024;
    const float* right = p.right + column * p.column_words + p.first_word * kWidth;
    const LeftRow* const left = p.quantized + row;
    const auto lanes_of = [&](int i) {
      return Lanes<float>{column + i % Vectors * kSide, Vectors > 1 ? kSide : std::min(kSide, p.columns - column)};
    };
    std::array<Floats, kCount> totals;
#pragma GCC unroll 24
    for (int i = 0; i < kCount; ++i)
      totals[i] = p.start ? lanes_of(i).load(p.start + (row + i / Vectors) * p.start_stride) : Floats(0);
    for (Index group = 0, word = 0, words = words_of(p.depth); word < words; ++group) {
      const float* const scales = std::exchange(right, right + kWidth);
      std::array<LaneInts, kCount> sums;
#pragma GCC unroll 24
      for (int i = 0; i < kCount; ++i) sums[i] = LaneInts{} + left[i / Vectors].starts[group];
      for (const Index end = std::min(words, word + kGroup / 4); word < end; ++word, right += kWidth) {
        std::array<LaneInts, Vectors> weights;
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
          if (v * sizeof(Floats) % kAlignment == 0) __builtin_prefetch(right + kAhead + v * kSide);
          weights[v] = same_bits<LaneInts>(Floats::load_unaligned(right + v * kSide));
        }
#pragma GCC unroll 24
        for (int i = 0; i < kCount; ++i)
          sums[i] = Quads::add(sums[i], weights[i % Vectors], LaneInts{} + left[i / Vectors].words[word]);
      }
      // The totals must stay in memory, as the sums have the registers.
      if constexpr (Rows > 1) asm("" : "+m"(totals));
#pragma GCC unroll 24
      for (int i = 0; i < kCount; ++i) {
        using Raw [[gnu::vector_size(sizeof(Floats))]] = float;
        const Floats step = Floats::load_unaligned(scales + i % Vectors * kSide) * left[i / Vectors].scales[group];
        totals[i] = fused_multiply_add(same_bits<Floats>(__builtin_convertvector(sums[i], Raw)), step, totals[i]);
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kCount; ++i)
      lanes_of(i).store(p.out + (row + i / Vectors) * p.out_stride,
                        p.relu ? math::at_least(totals[i], 0.0F) : totals[i]);
  }
};

}  // namespace skipgrad::detail::SKIPGRAD_SET
