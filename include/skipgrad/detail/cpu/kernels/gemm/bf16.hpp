#pragma once

// bf16 GEMM, for mixed precision: both operands are rounded to bf16. With two terms to a word, it is a float GEMM of
// half the depth, in which only the multiply-add differs: `Pairs` gives that, and makes the words.

#include <algorithm>
#include <array>

#include "skipgrad/detail/cpu/kernels/gemm/outer.hpp"
#include "skipgrad/detail/cpu/kernels/isa/bf16.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

template <class Pairs>
struct Bf16Operands {
  static constexpr Index kTermsInWord = 2;

  static Index stored_depth(Index depth) { return ceil_div(depth, 2); }

  /// Pairs the rows of [depth, columns], as [pairs, to_stride] with zeros up to a whole vector.
  [[gnu::noinline]] static void pair_rows(const float* from, Index stride, Index depth, Index columns, float* to,
                                          Index to_stride) {
    for (Index k = 0; k < depth; k += 2, from += 2 * stride, to += to_stride) {
      for_lanes_peeled<float>(columns, [=](Lanes<float> lanes) {
        Pairs::across(lanes.load(from), k + 1 < depth ? lanes.load(from + stride) : Floats(0))
            .store_unaligned(to + lanes.at);
      });
    }
  }

  /// Pairs the columns of [rows, depth], as [rows, to_stride] with zeros up to a whole vector.
  [[gnu::noinline]] static void pair_columns(const float* from, Index stride, Index rows, Index depth, float* to,
                                             Index to_stride) {
    for (Index row = 0; row < rows; ++row, from += stride, to += to_stride) {
      Index k = 0;
      for (; k + 2 * kSide <= depth; k += 2 * kSide)
        Pairs::along(Floats::load_unaligned(from + k), Floats::load_unaligned(from + k + kSide))
            .store_unaligned(to + k / 2);
      if (k == depth) continue;
      const Floats back = k + kSide < depth ? Lanes<float>{k + kSide, depth - k - kSide}.load(from) : Floats(0);
      Pairs::along(Lanes<float>{k, std::min(kSide, depth - k)}.load(from), back).store_unaligned(to + k / 2);
    }
  }

  static void to_panels(const float* from, Index stride, Index depth, Index columns, float* to) {
    constexpr Index kRowsAtOnce = 8;  // so that the rows are read nearly in order
    for (Index k = 0; k < depth; k += kRowsAtOnce) {
      for (Index first = 0; first < columns; first += kPanel<float>) {
        const Index own = std::min(kPanel<float>, columns - first);
        const Index width = round_up(own, kSide);
        pair_rows(from + k * stride + first, stride, std::min(kRowsAtOnce, depth - k), own,
                  to + first * stored_depth(depth) + k / 2 * width, width);
      }
    }
  }

  static void transposed_to_panels(const float* from, Index depth, Index columns, float* to) {
    const Index pairs = stored_depth(depth);
    for (Index column = 0; column < columns; column += kSide) {
      const Index first = column / kPanel<float> * kPanel<float>;
      const Index width = round_up(std::min(kPanel<float>, columns - first), kSide);
      const Index count = std::min(kSide, columns - column);
      for (Index k = 0; k < pairs; k += kSide) {
        std::array<Floats, kSide> square;
        std::fill(square.begin() + count, square.end(), Floats(0));
        pair_columns(from + column * depth + 2 * k, depth, count, std::min(2 * kSide, depth - 2 * k),
                     reinterpret_cast<float*>(square.data()), kSide);
        transpose_square<float>(square, std::make_index_sequence<kSide>());
        for (Index i = 0; i < std::min(kSide, pairs - k); ++i)
          square[i].store_unaligned(to + first * pairs + (k + i) * width + column - first);
      }
    }
  }

  /// `p.right` holds pairs already.
  static void multiply(const Product<float>& p, Lookahead& ahead) {
    alignas(kAlignment) std::array<float, kLeftWords> left;
    const Index pairs = stored_depth(p.depth);
    // Rows that lie a power of two apart would crowd into a few sets of the cache.
    const Index stride = round_up(pairs, 2 * kSide) + kSide;
    if (stride > kLeftWords / 6 || p.left_step != 1) return multiply_in_slices(p, left.data(), ahead);
    const Index block = round_up(even_share(p.rows, kLeftWords / stride / 6 * 6), 6);
    for (Index row = 0; row < p.rows; row += block) {
      Product<float> part = part_of(p, row, std::min(block, p.rows - row));
      pair_columns(part.left, p.left_stride, part.rows, p.depth, left.data(), stride);
      const int others = ahead.size();
      Index wanted = ahead.bytes() * part.rows / (p.rows - row);
      wanted += ahead.push(part.left + part.rows * p.left_stride, p.depth * Index{sizeof(float)},
                           std::min(block, p.rows - row - part.rows), p.left_stride * Index{sizeof(float)});
      part.depth = pairs;
      part.left = left.data();
      part.left_stride = stride;
      if (p.rows == 1) {
        SKIPGRAD_SET::multiply<float, Pairs>(part, ahead);
      } else {
        multiply_fetching<float, Pairs>(part, ahead, wanted);
      }
      ahead.drop_to(others);
    }
  }

  /// For flash attention: both operands are floats, and the right one is a single panel. `p.start` is not null.
  static void multiply_tile(const Product<float>& p, Lookahead& ahead) {
    constexpr Index kRows = 96;
    constexpr Index kPairs = 48;
    alignas(kAlignment) std::array<float, kRows * kPairs> left;
    alignas(kAlignment) std::array<float, kPairs * kPanel<float>> right;
    const Index width = round_up(p.columns, kSide);
    for (Index k = 0; k == 0 || k < p.depth; k += 2 * kPairs) {
      const Index depth = std::min(2 * kPairs, p.depth - k);
      pair_rows(p.right + k * width, width, depth, width, right.data(), width);
      for (Index row = 0; row < p.rows; row += kRows) {
        Product<float> part =
            paired_slice(part_of(p, row, std::min(kRows, p.rows - row)), k, depth, left.data(), kRows, kPairs);
        part.right = right.data();
        multiply_panel<float, kPanelVectors, Pairs>(part, ahead);
      }
    }
  }

  // For outer products.

  static Index outer_chunk() { return SKIPGRAD_SET::outer_chunk<float>(); }

  static bool copy_strip(const float* from, Index stride, Index rows, Index columns, float* to, float* sums) {
    pair_rows(from, stride, rows, columns, to, kOuterStrip);
    add_rows(from, stride, rows, columns, sums);
    return false;
  }

  static void multiply_strip(const Product<float>& p, Lookahead& ahead, Index wanted) {
    multiply_fetching<float, Pairs>(p, ahead, wanted);
  }

  /// Unrounded, unless `sums` is null.
  static void add_rows(const float* from, Index stride, Index rows, Index columns, float* sums) {
    for_lanes<float>(sums ? columns : 0, [=](Lanes<float> lanes) {
      Floats total(0);
      for (Index row = 0; row < rows; ++row) total += lanes.load(from + row * stride);
      lanes.store(sums, lanes.load(sums) + total);
    });
  }

 private:
  static constexpr Index kSide = kLanes<float>;
  static constexpr Index kLeftWords = Index{24} << 10;

  /// The part of a GEMM that takes `depth` terms from the k-th on. It pairs their left factors into `left`, which
  /// has room for `rows` times `pairs`.
  static Product<float> paired_slice(Product<float> p, Index k, Index depth, float* left, Index rows, Index pairs) {
    if (p.left_step == 1) {
      pair_columns(p.left + k, p.left_stride, p.rows, depth, left, pairs);
      p.left_stride = pairs;
    } else {
      pair_rows(p.left + k * p.left_step, p.left_step, depth, p.rows, left, rows);
      p.left_step = rows;
    }
    if (k > 0) {
      p.start = p.out;
      p.start_stride = p.out_stride;
    }
    p.relu = p.relu && k + depth == p.depth;
    p.left = left;
    p.depth = stored_depth(depth);
    return p;
  }

  /// For a transposed left operand, or one so deep that a tile's rows would not fit `left` whole.
  [[gnu::noinline]] static void multiply_in_slices(const Product<float>& p, float* left, Lookahead& ahead) {
    constexpr Index kPairs = 512;
    constexpr Index kRows = kLeftWords / kPairs;
    for (Index row = 0; row < p.rows; row += kRows) {
      const Product<float> block = part_of(p, row, std::min(kRows, p.rows - row));
      for (Index k = 0; k == 0 || k < p.depth; k += 2 * kPairs) {
        const Product<float> slice = paired_slice(block, k, std::min(2 * kPairs, p.depth - k), left, kRows, kPairs);
        for (Index column = 0; column < p.columns; column += kPanel<float>) {
          Product<float> part = slice;
          part.columns = std::min(kPanel<float>, p.columns - column);
          part.right = p.right + column * stored_depth(p.depth) + k / 2 * round_up(part.columns, kSide);
          part.start = slice.start ? slice.start + column : kZeros<float>.data();
          part.start_stride = slice.start ? slice.start_stride : 0;
          part.out += column;
          multiply_panel<float, kPanelVectors, Pairs>(part, ahead);
        }
      }
      if (p.finish) (*p.finish)(block);
    }
  }
};

}  // namespace skipgrad::detail::SKIPGRAD_SET
