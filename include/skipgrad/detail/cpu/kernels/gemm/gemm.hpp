#pragma once

// The outer loops of GEMM: they cut it into blocks that fit the caches, prefetch for the next block, and run the
// epilogue on each finished one.

#include <optional>

#include "skipgrad/detail/cpu/kernels/gemm/tile.hpp"

namespace skipgrad::detail {
namespace SKIPGRAD_SET {

/// The size of the fewest equal blocks, of at most `most`, that cover `count`.
inline Index even_share(Index count, Index most) {
  return count <= most ? count : ceil_div(count, ceil_div(count, most));
}

template <class T>
inline constexpr std::array<T, kPanel<T>> kZeros{};

/// The steps that the tiles of a GEMM take, at least.
template <class T>
Index tile_steps(Index rows, Index depth, Index columns) {
  return ceil_div(rows, 6) * depth * ceil_div(columns, kPanel<T>);
}

/// Walks through a GEMM in parts of one panel each. A block of the left operand and a slice of a panel stay in the
/// second-level cache together.
template <class T>
class Parts {
 public:
  explicit Parts(const Product<T>& p)
      : p_(p),
        depth_block_(std::max<Index>(1, even_share(p.depth, kDepthBlock))),
        row_block_(p.rows <= kFewRows
                       ? p.rows
                       : round_up(even_share(p.rows, std::min(kMostRows, kLeftSize / depth_block_)), 6)) {
    enter_block();
  }

  bool done() const { return row_ >= p_.rows; }
  const Product<T>& part() const { return part_; }

  void advance() {
    if (column_ += kPanel<T>; column_ < p_.columns) {
      part_.out += kPanel<T>;
      part_.start += part_.start == kZeros<T>.data() ? 0 : kPanel<T>;
      return choose_panel();
    }
    column_ = 0;
    if (k_ += depth_block_; k_ >= p_.depth) {
      k_ = 0;
      row_ += row_block_;
    }
    if (!done()) enter_block();
  }

  /// Pushes this part's share of the left operand's next rows, and returns its bytes.
  Index fetch_left_below(Lookahead& ahead) const {
    const Index rows = std::min(row_block_, p_.rows - row_ - part_.rows);
    const Index share = ceil_div(rows, ceil_div(p_.columns, kPanel<T>));
    const Index first = column_ / kPanel<T> * share;
    if (first >= rows) return 0;
    return ahead.push(part_.left + (part_.rows + first) * p_.left_stride, part_.depth * kSize,
                      std::min(share, rows - first), p_.left_stride * kSize);
  }

 private:
  static constexpr Index kSize = sizeof(T);
  static constexpr Index kDepthBlock = 512;
  static constexpr Index kLeftSize = (Index{192} << 10) / kSize;
  static constexpr Index kFewRows = kLeftSize / kDepthBlock;
  static constexpr Index kMostRows = 384;

  void enter_block() {
    const Index end = std::min(k_ + depth_block_, p_.depth);
    first_ = std::clamp(p_.skipped, k_, end);
    T* const out = p_.out + row_ * p_.out_stride;
    const T* start = kZeros<T>.data();
    Index start_stride = 0;
    if (k_ > 0) {  // add to the sums of the blocks before
      start = out;
      start_stride = p_.out_stride;
    } else if (p_.start) {
      start = p_.start + row_ * p_.start_stride;
      start_stride = p_.start_stride;
    }
    part_ = {.rows = std::min(row_block_, p_.rows - row_),
             .depth = end - first_,
             .left = p_.left + row_ * p_.left_stride + first_ * p_.left_step,
             .left_stride = p_.left_stride,
             .left_step = p_.left_step,
             .start = start,
             .start_stride = start_stride,
             .out = out,
             .out_stride = p_.out_stride,
             .relu = p_.relu && end == p_.depth,
             .finish = end == p_.depth ? p_.finish : nullptr};
    choose_panel();
  }

  void choose_panel() {
    part_.columns = std::min(kPanel<T>, p_.columns - column_);
    part_.right = p_.right + column_ * p_.depth + first_ * round_up(part_.columns, kLanes<T>);
  }

  const Product<T>& p_;
  Index depth_block_;
  Index row_block_;
  Index row_ = 0;
  Index k_ = 0;
  Index first_ = 0;  // of the block's depth, past the skipped terms
  Index column_ = 0;
  Product<T> part_;
};

/// Meanwhile it fetches about `wanted` bytes of what `ahead` holds.
template <class T, class Terms = Exact>
[[gnu::noinline]] void multiply_fetching(const Product<T>& p, Lookahead& ahead, Index wanted) {
  constexpr Index kSize = sizeof(T);
  // Each run that is fetched interrupts a tile's loop, which costs more than a single line saves.
  constexpr bool kSumsAreWide = kPanel<T> * kSize > kAlignment;
  if (p.columns == 0) return;
  const auto is_large = [](Index height, Index width) { return height * width * kSize > kWarmBytes; };
  const bool fetches_left = p.left_step == 1 && is_large(p.rows, p.depth);
  const bool fetches_right = is_large(p.depth, p.columns);
  const bool fetches_sums = kSumsAreWide && (is_large(p.rows, p.columns) || fetches_right);
  const Index for_others =
      wanted > 0 ? ceil_div(wanted, std::max<Index>(1, tile_steps<T>(p.rows, p.depth, p.columns))) : 0;
  Parts<T> parts(p);
  std::optional<Parts<T>> later;
  if (fetches_sums || fetches_right) later.emplace(parts);
  for (; !parts.done(); parts.advance()) {
    const Product<T>& part = parts.part();
    const int others = ahead.size();
    Index bytes = fetches_left ? parts.fetch_left_below(ahead) : 0;
    if (later) later->advance();
    if (later && !later->done()) {
      const Product<T>& next = later->part();
      const Index width = next.columns * kSize;
      if (fetches_sums) bytes += ahead.push(next.out, width, next.rows, next.out_stride * kSize);
      if (fetches_sums && next.start != next.out && next.start_stride > 0)
        bytes += ahead.push(next.start, width, next.rows, next.start_stride * kSize);
      if (fetches_right) bytes += ahead.push(next.right, next.depth * width);
    }
    for (const T* needed : p.finish_needs) {
      if (needed && part.finish && is_large(p.rows, p.columns))
        bytes += ahead.push(needed + (part.out - p.out), part.columns * kSize, part.rows, part.out_stride * kSize);
    }
    const Index steps = tile_steps<T>(part.rows, part.depth, 1);
    ahead.spread(bytes + for_others * steps, bytes, steps, sizeof(Vec<T>));
    multiply_panel<T, kPanelVectors, Terms>(part, ahead);
    if (part.finish) (*part.finish)(part);
    ahead.drop_to(others);
  }
}

template <class T, class Terms = Exact>
void multiply(const Product<T>& p, Lookahead& ahead) {
  if (p.rows != 1) return multiply_fetching<T, Terms>(p, ahead, ahead.bytes());
  Product<T> row = p;  // a copy that the stores cannot alias
  row.skipped = std::clamp<Index>(p.skipped, 0, p.depth);
  Index column = 0;
  for (; column + 2 * kPanel<T> <= row.columns; column += 2 * kPanel<T>) multiply_row_twice<T, Terms>(row, column);
  for (; column < row.columns; column += kPanel<T>)
    multiply_row<T, Terms>(row, column, std::min(kPanel<T>, row.columns - column), row.start);
  if (p.finish) (*p.finish)(p);
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(multiply);

}  // namespace skipgrad::detail
