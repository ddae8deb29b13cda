#pragma once

#include "skipgrad/kernels/tile.hpp"

namespace skipgrad::detail {

/// The size of the fewest equal blocks, of at most `most`, that cover `count`.
inline Index even_share(Index count, Index most) {
  return count <= most ? count : ceil_div(count, ceil_div(count, most));
}

template <class T>
inline constexpr std::array<T, kPanel<T>> kZeros{};

/// The steps that the tiles of a product take, at least.
template <class T>
Index tile_steps(Index rows, Index depth, Index columns) {
  return ceil_div(rows, 6) * depth * ceil_div(columns, kPanel<T>);
}

/// Cuts a product into parts of one panel each. A block of the left operand and a slice of a panel stay in the
/// second-level cache together.
template <class T>
class Parts {
 public:
  struct Corner {
    Index row = 0;
    Index k = 0;
    Index column = 0;
  };

  explicit Parts(const Product<T>& p)
      : p_(p),
        depth_block_(std::max<Index>(1, even_share(p.depth, kDepthBlock))),
        row_block_(p.rows <= kFewRows
                       ? p.rows
                       : round_up(even_share(p.rows, std::min(kMostRows, kLeftSize / depth_block_)), 6)) {}

  Index row_block() const { return row_block_; }

  Corner after(Corner at) const {
    if (at.column + kPanel<T> < p_.columns) return {at.row, at.k, at.column + kPanel<T>};
    if (at.k + depth_block_ < p_.depth) return {at.row, at.k + depth_block_, 0};
    return {at.row + row_block_, 0, 0};
  }

  Product<T> operator[](Corner at) const {
    Product<T> part = p_;
    part.rows = std::min(row_block_, p_.rows - at.row);
    part.depth = std::min(depth_block_, p_.depth - at.k);
    part.columns = std::min(kPanel<T>, p_.columns - at.column);
    const Index first = std::clamp(p_.skipped, at.k, at.k + part.depth);
    part.left += at.row * p_.left_stride + first * p_.left_step;
    part.right += at.column * p_.depth + first * round_up(part.columns, kLanes<T>);
    part.out += at.row * p_.out_stride + at.column;
    part.start = at.k > 0 ? part.out : p_.start ? p_.start + at.row * p_.start_stride + at.column : kZeros<T>.data();
    part.start_stride = at.k > 0 ? p_.out_stride : p_.start ? p_.start_stride : 0;
    part.relu = p_.relu && at.k + part.depth == p_.depth;
    part.depth -= first - at.k;
    return part;
  }

 private:
  static constexpr Index kDepthBlock = 512;
  static constexpr Index kLeftSize = (Index{192} << 10) / Index{sizeof(T)};
  static constexpr Index kFewRows = kLeftSize / kDepthBlock;
  static constexpr Index kMostRows = 384;

  const Product<T>& p_;
  Index depth_block_;
  Index row_block_;
};

/// Meanwhile it fetches about `wanted` bytes of what `ahead` holds.
template <class T>
[[gnu::noinline]] void multiply_fetching(const Product<T>& p, Lookahead& ahead, Index wanted) {
  constexpr Index kSize = sizeof(T);
  if (p.columns == 0) return;
  const Parts<T> parts(p);
  const auto is_large = [](Index height, Index width) { return height * width * kSize > kWarmBytes; };
  const bool fetches_left = p.left_step == 1 && is_large(p.rows, p.depth);
  const bool fetches_right = is_large(p.depth, p.columns);
  const bool fetches_sums = is_large(p.rows, p.columns) || fetches_right;
  const Index for_others =
      wanted > 0 ? ceil_div(wanted, std::max<Index>(1, tile_steps<T>(p.rows, p.depth, p.columns))) : 0;
  for (typename Parts<T>::Corner at; at.row < p.rows;) {
    const Product<T> part = parts[at];
    const auto next_at = parts.after(at);
    const int others = ahead.size();
    Index bytes = 0;
    if (const Index below = at.row + part.rows; fetches_left && below < p.rows) {
      const Index rows = std::min(parts.row_block(), p.rows - below);
      const Index share = ceil_div(rows, ceil_div(p.columns, kPanel<T>));
      const Index first = at.column / kPanel<T> * share;
      bytes += ahead.push(part.left + (part.rows + first) * p.left_stride, part.depth * kSize,
                          std::min(share, rows - first), p.left_stride * kSize);
    }
    if (next_at.row < p.rows && fetches_sums) {
      const Product<T> next = parts[next_at];
      const Index width = next.columns * kSize;
      bytes += ahead.push(next.out, width, next.rows, next.out_stride * kSize);
      if (next.start != next.out && next.start_stride > 0)
        bytes += ahead.push(next.start, width, next.rows, next.start_stride * kSize);
      if (fetches_right) bytes += ahead.push(next.right, next.depth * width);
    }
    const Index steps = tile_steps<T>(part.rows, part.depth, 1);
    ahead.spread(bytes + for_others * steps, bytes, steps);
    multiply_panel(part, ahead);
    ahead.drop_to(others);
    at = next_at;
  }
}

template <class T>
void multiply(const Product<T>& p, Lookahead& ahead) {
  multiply_fetching(p, ahead, ahead.bytes());
}

}  // namespace skipgrad::detail
