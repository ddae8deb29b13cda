#pragma once

// bf16 GEMM on AMX. The weights are packed as in gemm/bf16.hpp. The left operand is copied as AMX tiles of pairs, with
// zeros past its edges: [rows / side, pairs / side, side, side].

#include <algorithm>
#include <array>

#include "skipgrad/detail/cpu/kernels/gemm/bf16.hpp"
#include "skipgrad/detail/cpu/kernels/isa/amx.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

template <class Unit>
struct AmxOperands : Bf16Operands<Unit> {
  using Bf16 = Bf16Operands<Unit>;
  using Bf16::stored_depth;

  /// `p.right` holds pairs already.
  static void multiply(const Product<float>& p, Lookahead& ahead) {
    alignas(kAlignment) std::array<float, kStrip * kSlice> left;
    const Index pairs = stored_depth(p.depth);
    const Index block = round_up(even_share(p.columns, kRightWords / (pairs + 1) + 1), kPanel<float>);
    Unit::prepare();
    for (Index column = 0; column < p.columns; column += block) {
      for (Index row = 0; row < p.rows; row += kStrip) {
        Product<float> strip = part_of(p, row, std::min(kStrip, p.rows - row));
        strip.columns = std::min(block, p.columns - column);
        strip.right += column * pairs;
        strip.out += column;
        if (strip.start) strip.start += column;
        const int others = ahead.size();
        const Index share = ahead.bytes() * strip.rows / (p.rows - row);
        const Index wanted = share + fetch_below(strip, std::min(kStrip, p.rows - row - strip.rows), ahead);
        const Index slices = std::max<Index>(1, ceil_div(pairs, kSlice));
        for (Index k = 0; k < slices * kSlice; k += kSlice)
          multiply_amx_tiles(slice_of(strip, k, left.data()), k, pairs, ahead, wanted / slices);
        ahead.drop_to(others);
        if (p.finish) (*p.finish)(strip);
      }
    }
  }

  /// For flash attention: both operands are floats, and the right one is a single panel.
  static void multiply_tile(const Product<float>& p, Lookahead& ahead) {
    alignas(kAlignment) std::array<float, kStrip * kSlice> left;
    alignas(kAlignment) std::array<float, kSlice * kPanel<float>> right;
    const Index width = round_up(p.columns, kSide);
    Unit::prepare();
    for (Index k = 0; k == 0 || 2 * k < p.depth; k += kSlice) {
      const Index depth = std::min(2 * kSlice, p.depth - 2 * k);
      const Index whole = round_up(stored_depth(depth), kSide);
      Bf16::pair_rows(p.right + 2 * k * width, width, depth, width, right.data(), width);
      clear(right.data() + stored_depth(depth) * width, (whole - stored_depth(depth)) * width);
      for (Index row = 0; row < p.rows; row += kStrip) {
        Product<float> slice = slice_of(part_of(p, row, std::min(kStrip, p.rows - row)), k, left.data());
        slice.right = right.data();
        slice.depth = whole;
        multiply_amx_tiles(slice, 0, whole, ahead, kFetchedForTile);
      }
    }
  }

  // For outer products.

  static Index outer_chunk() { return kDeepestOuterChunk<float>; }

  static bool copy_strip(const float* from, Index stride, Index rows, Index columns, float* to, float* sums) {
    transposed_to_amx_tiles(from, stride, columns, rows, to);
    Bf16::add_rows(from, stride, rows, columns, sums);
    return false;
  }

  static void multiply_strip(const Product<float>& p, Lookahead& ahead, Index wanted) {
    Unit::prepare();
    multiply_amx_tiles(p, 0, p.depth, ahead, wanted);
  }

 private:
  static constexpr Index kSide = kLanes<float>;
  static constexpr Index kTileWords = kSide * kSide;
  static constexpr Index kStrip = 2 * kSide;              // rows whose AMX tiles stay in the first-level cache
  static constexpr Index kSlice = 192;                    // and their pairs
  static constexpr Index kRightWords = Index{192} << 10;  // that stay in the second-level cache
  static constexpr Index kFetchedForTile = 512;           // bytes
  static constexpr Index kMostLines = 8;                  // fetched at each step of a block

  static void clear(float* to, Index count) {
    for (Index at = 0; at < count; at += kSide) Floats(0).store_unaligned(to + at);
  }

  [[gnu::noinline]] static void to_amx_tiles(const float* from, Index stride, Index rows, Index depth, float* to) {
    for (Index row = 0; row < rows; row += kSide) {
      const Index count = std::min(kSide, rows - row);
      for (Index k = 0; k < depth; k += 2 * kSide, to += kTileWords) {
        Bf16::pair_columns(from + row * stride + k, stride, count, std::min(2 * kSide, depth - k), to, kSide);
        clear(to + count * kSide, (kSide - count) * kSide);
      }
    }
  }

  /// From [depth, rows].
  [[gnu::noinline]] static void transposed_to_amx_tiles(const float* from, Index stride, Index rows, Index depth,
                                                        float* to) {
    for (Index k = 0; k < depth; k += 2 * kSide) {
      for (Index row = 0; row < rows; row += kSide) {
        const Lanes<float> lanes{row, std::min(kSide, rows - row)};
        const auto term = [&](Index i) { return k + i < depth ? lanes.load(from + (k + i) * stride) : Floats(0); };
        std::array<Floats, kSide> square;
#pragma GCC unroll 16
        for (Index i = 0; i < kSide; ++i) square[i] = Unit::across(term(2 * i), term(2 * i + 1));
        transpose_square<float>(square, std::make_index_sequence<kSide>());
        float* const own = to + row * round_up(stored_depth(depth), kSide) + k / 2 * kSide;
#pragma GCC unroll 16
        for (Index i = 0; i < kSide; ++i) square[i].store_unaligned(own + i * kSide);
      }
    }
  }

  /// The part of a strip that takes a slice of pairs from the k-th on, with their left factors copied to `left`.
  static Product<float> slice_of(Product<float> p, Index k, float* left) {
    const Index depth = std::min(2 * kSlice, p.depth - 2 * k);
    if (p.left_step == 1) {
      to_amx_tiles(p.left + 2 * k, p.left_stride, p.rows, depth, left);
    } else {
      transposed_to_amx_tiles(p.left + 2 * k * p.left_step, p.left_step, p.rows, depth, left);
    }
    if (k > 0) {
      p.start = p.out;
      p.start_stride = p.out_stride;
    }
    p.relu = p.relu && 2 * k + depth == p.depth;
    p.left = left;
    p.depth = stored_depth(depth);
    return p;
  }

  /// Pushes what the `rows` below a strip will touch, and returns its bytes.
  static Index fetch_below(const Product<float>& strip, Index rows, Lookahead& ahead) {
    const auto push = [&](const float* first, Index width, Index stride) {
      return ahead.push(first + strip.rows * stride, width * Index{sizeof(float)}, rows, stride * Index{sizeof(float)});
    };
    if (rows == 0) return 0;
    Index bytes = push(strip.out, strip.columns, strip.out_stride);
    if (strip.start != strip.out && strip.start_stride > 0)
      bytes += push(strip.start, strip.columns, strip.start_stride);
    return bytes + (strip.left_step == 1 ? push(strip.left, strip.depth, strip.left_stride) : 0);
  }

  static void fetch_lines(Lookahead& ahead, Index lines) {
    while (lines > 0 && ahead.size() > 0) {
      auto [at, pace, steps] = ahead.take(lines);
      for (lines -= steps; steps > 0; --steps, at += pace) __builtin_prefetch(at, 0, 2);
    }
  }

  /// `p.left` holds AMX tiles, and `p.depth` counts pairs: those from the k-th on, of panels that have `pairs`.
  /// Meanwhile it fetches about `wanted` bytes of what `ahead` holds.
  [[gnu::noinline]] static void multiply_amx_tiles(const Product<float>& p, Index k, Index pairs, Lookahead& ahead,
                                                   Index wanted) {
    alignas(kAlignment) std::array<float, kSide * kPanel<float>> tail;  // a panel's last rows, and then zeros
    const Index whole = p.depth / kSide * kSide;
    const Index steps = ceil_div(p.rows, kStrip) * ceil_div(p.columns, kStrip) * ceil_div(p.depth, kSide);
    const Index lines = std::min(kMostLines, ceil_div(wanted, kAlignment * std::max<Index>(1, steps)));
    ahead.set_pace(kAlignment);
    for (Index first = 0; first < p.columns; first += kPanel<float>) {
      const Index width = round_up(std::min(kPanel<float>, p.columns - first), kSide);
      const float* const panel = p.right + first * pairs + k * width;
      for (Index at = 0; whole < p.depth && at < kSide * width; at += kSide) {
        (at < (p.depth - whole) * width ? Floats::load_unaligned(panel + whole * width + at) : Floats(0))
            .store_unaligned(tail.data() + at);
      }
      for (Index row = 0; row < p.rows; row += kStrip) {
        for (Index at = 0; at < width; at += kStrip)
          multiply_block(p, row, first + at, {panel + at, tail.data() + at, width}, ahead, lines);
      }
    }
  }

  struct Right {
    const float* rows;
    const float* tail;
    Index stride;
  };

  /// Up to two by two AMX tiles of the result, in registers 0 to 3.
  [[gnu::always_inline]] static void multiply_block(const Product<float>& p, Index row, Index column, Right right,
                                                    Lookahead& ahead, Index lines) {
    const bool is_tall = p.rows - row > kSide;
    const bool is_wide = p.columns - column > kSide;
    const Index depth = p.depth;
    const Index below = round_up(depth, kSide) * kSide;
    const float* left = p.left + row / kSide * below;
    Unit::template clear<0>();
    Unit::template clear<1>();
    Unit::template clear<2>();
    Unit::template clear<3>();
    for (Index k = 0; k < depth; k += kSide, left += kTileWords) {
      const float* const own = k + kSide <= depth ? right.rows + k * right.stride : right.tail;
      Unit::template load<4>(left, kSide);
      Unit::template load<6>(own, right.stride);
      Unit::template multiply_add<0, 4, 6>();
      if (is_wide) {
        Unit::template load<7>(own + kSide, right.stride);
        Unit::template multiply_add<1, 4, 7>();
      }
      if (is_tall) {
        Unit::template load<5>(left + below, kSide);
        Unit::template multiply_add<2, 5, 6>();
      }
      if (is_tall && is_wide) Unit::template multiply_add<3, 5, 7>();
      fetch_lines(ahead, lines);
    }
    alignas(kAlignment) std::array<float, kStrip * kStrip> sums;
    Unit::template store<0>(sums.data(), kStrip);
    if (is_wide) Unit::template store<1>(sums.data() + kSide, kStrip);
    if (is_tall) Unit::template store<2>(sums.data() + kSide * kStrip, kStrip);
    if (is_tall && is_wide) Unit::template store<3>(sums.data() + kSide * kStrip + kSide, kStrip);
    write_sums(part_of(p, row, std::min(kStrip, p.rows - row)), column, sums.data());
  }

  [[gnu::always_inline]] static void write_sums(const Product<float> p, Index column, const float* sums) {
    const float* start = p.start ? p.start + column : kZeros<float>.data();
    const Index start_stride = p.start ? p.start_stride : 0;
    const auto write = [&](Index row, Lanes<float> lanes) {
      const Floats total =
          lanes.load(start + row * start_stride) + Floats::load_unaligned(sums + row * kStrip + lanes.at);
      lanes.store(p.out + row * p.out_stride + column, p.relu ? math::at_least(total, 0.0F) : total);
    };
    if (p.columns - column >= kStrip) {
      for (Index row = 0; row < p.rows; ++row) {
        write(row, {0, kSide});
        write(row, {kSide, kSide});
      }
    } else {
      for (Index row = 0; row < p.rows; ++row)
        for_lanes<float>(p.columns - column, [&](Lanes<float> lanes) { write(row, lanes); });
    }
  }
};

}  // namespace skipgrad::detail::SKIPGRAD_SET
