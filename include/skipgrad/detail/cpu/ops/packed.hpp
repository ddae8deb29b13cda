#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "skipgrad/detail/cpu/ops/short_rows.hpp"
#include "skipgrad/detail/ir/op.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// The op that turns flags into a Layout. It has no kernel, as the replay builds layouts itself.
struct MakeLayout {
  static constexpr const char* kName = "layout";
  static constexpr Traits kTraits{.merges = true};
};

/// Says which rows of a value are stored, and where. A value inside loops has one set of rows per step, and the
/// logical id of a row is `step * rows + row`. The stored rows of a step are adjacent and in logical order.
struct Layout {
  Index rows = 0;                     // per step
  Index used = 0;                     // positions given out so far in this call
  Index missing_steps = 0;            // not yet appended in this call
  std::int32_t* ids = nullptr;        // [steps * rows]: position -> logical id
  std::int32_t* positions = nullptr;  // [steps * rows]: logical id -> position, or ~ that of the next stored row
  std::int32_t* bounds = nullptr;     // [steps, 2]: the positions of each step

  static Index bytes(Index steps, Index rows) {
    if (Shape{steps, rows}.size() > INT32_MAX) {
      fail("mask", {steps, " steps of ", rows, " rows are more than the ", INT32_MAX,
                    " that one mask can select among. Split the batch."});
    }
    return 2 * steps * (rows + 1) * Index{sizeof(std::int32_t)};
  }

  void place(std::byte* memory, Index steps) {
    ids = reinterpret_cast<std::int32_t*>(memory);
    positions = ids + steps * rows;
    bounds = positions + steps * rows;
  }

  /// Appends one step, given its [rows] flags. A loop may append its steps in either direction.
  void append(Index step, const bool* live) { end_step(step, number_rows(step, live, {0, rows}, used)); }

  /// Gives the live ones among some rows of a step the positions from `first` on, and returns the end of those.
  Index number_rows(Index step, const bool* live, Range own, Index first) const {
    auto next = static_cast<std::int32_t>(first);
    Index end_of_live = own.end;
    while (end_of_live > own.begin && !live[end_of_live - 1]) --end_of_live;
    for (Index row = own.begin; row < end_of_live; ++row) {
      const Index id = step * rows + row;
      positions[id] = live[row] ? next : ~next;
      ids[next] = static_cast<std::int32_t>(id);  // overwritten unless live
      next += live[row] ? 1 : 0;
    }
    std::fill(positions + step * rows + end_of_live, positions + step * rows + own.end, ~next);
    return next;
  }

  /// Once all its rows are numbered, up to the position `end`.
  void end_step(Index step, Index end) {
    bounds[2 * step] = static_cast<std::int32_t>(used);
    bounds[2 * step + 1] = static_cast<std::int32_t>(end);
    used = end;
    --missing_steps;
  }

  /// Whether both are complete, and have each row at the same position.
  bool matches(const Layout& other) const {
    return missing_steps == 0 && other.missing_steps == 0 && used == other.used &&
           std::equal(ids, ids + used, other.ids);
  }

  Range range(Range steps) const {
    if (steps.size() == 0) return {};
    Range all{bounds[2 * steps.begin], bounds[2 * steps.begin + 1]};
    for (Index step = steps.begin + 1; step < steps.end; ++step) {
      all = {std::min<Index>(all.begin, bounds[2 * step]), std::max<Index>(all.end, bounds[2 * step + 1])};
    }
    return all;
  }
};

/// The positions that hold `steps`. With no layout, a whole step is one row.
inline Range positions_of(const Layout* layout, Range steps) { return layout ? layout->range(steps) : steps; }

/// How many of the first `count` items of a step are stored, if each of the layout's rows has `per_row` of them.
inline Index stored_among_first(const Layout* layout, Index step, Index count, Index per_row) {
  if (!layout) return count;
  const Index first = layout->bounds[2 * step];
  const Index row = count / per_row;
  if (row == layout->rows) return (layout->bounds[2 * step + 1] - first) * per_row;
  const Index position = layout->positions[step * layout->rows + row];
  return position < 0 ? (~position - first) * per_row : (position - first) * per_row + count % per_row;
}

/// Whether the rows at `positions` are all the rows of `steps`, in logical order.
inline bool is_dense(const Layout* layout, Range steps, Range positions) {
  if (!layout) return true;
  if (positions.size() != steps.size() * layout->rows) return false;
  for (Index step = steps.begin + 1; step < steps.end; ++step) {
    if (layout->bounds[2 * step] != layout->bounds[2 * step - 1]) return false;
  }
  return true;
}

/// A value's memory during a call.
struct Packed {
  std::byte* data = nullptr;
  Index first = 0;                 // the position that `data` holds: a loop's temporaries keep only the current step
  const Layout* layout = nullptr;  // null when dense
  Index row_bytes = 0;
  Index step_bytes = 0;

  std::byte* at(Index position) const { return data + (position - first) * row_bytes; }

  /// The address of a logical byte of a step, or null if its row is not stored.
  std::byte* find(Index step, Index offset) const {
    if (!layout) return at(step) + offset;
    const Index position = layout->positions[step * layout->rows + offset / row_bytes];
    return position < 0 ? nullptr : at(position) + offset % row_bytes;
  }

  /// Finds successive pieces of `bytes`, which lie within rows, without dividing for each.
  class Cursor {
   public:
    Cursor(const Packed& value, Index step, Index piece, Index bytes)
        : value_(value), bytes_(bytes), position_(step), within_(piece * bytes) {
      if (!value.layout || bytes == 0) return;
      positions_ = value.layout->positions + step * value.layout->rows + within_ / value.row_bytes;
      within_ %= value.row_bytes;
    }

    std::byte* next() {
      if (positions_ && within_ == value_.row_bytes) {
        ++positions_;
        within_ = 0;
      }
      const Index position = positions_ ? *positions_ : position_;
      const Index within = std::exchange(within_, within_ + bytes_);
      return position < 0 ? nullptr : value_.at(position) + within;
    }

   private:
    const Packed& value_;
    Index bytes_;
    Index position_;  // if it is dense
    Index within_;
    const std::int32_t* positions_ = nullptr;
  };

  /// Copies short rows of its layout, by their logical ids. Those that are not stored read as zero.
  SKIPGRAD_NOINLINE void read_short_rows(const std::int32_t* ids, Index count, std::byte* to) const {
    static constexpr std::array<std::byte, kShortRow> kZeros{};
    // These take copies, which the bytes that are written cannot alias.
    const auto source = [own = *this, positions = layout->positions, ids](Index i) {
      const Index position = positions[ids[i]];
      return position < 0 ? kZeros.data() : own.at(position);
    };
    copy_each_row(
        count, row_bytes, [to, bytes = row_bytes](Index i) { return to + i * bytes; }, source);
  }

  /// Copies `count` logical pieces of `bytes`, which are `apart` pieces apart in a step.
  SKIPGRAD_NOINLINE void read_spaced(Index step, Index first, Index apart, Index count, Index bytes,
                                     std::byte* to) const {
    const auto target = [=](Index i) { return to + i * bytes; };
    if (!layout) {
      const std::byte* const from = at(step) + first * bytes;
      return copy_each_row(count, bytes, target, [=](Index i) { return from + i * apart * bytes; });
    }
    for (Index i = 0; i < count; ++i) {
      const Index piece = first + i * apart;
      const Index position = bytes == row_bytes ? layout->positions[step * layout->rows + piece] : -1;
      if (position >= 0) {
        copy_row(target(i), at(position), bytes);
      } else {
        read(step, piece * bytes, bytes, target(i));
      }
    }
  }

  /// Copies logical bytes of a step. Rows that are not stored read as zero, or are left out.
  void read(Index step, Index offset, Index count, std::byte* to, bool stored_only = false) const {
    if (count == 0) return;
    if (!layout) return copy_row(to, at(step) + offset, count);
    const std::int32_t* position = layout->positions + step * layout->rows + offset / row_bytes;
    Index within = offset % row_bytes;
    if (within + count <= row_bytes && *position >= 0) return copy_row(to, at(*position) + within, count);
    while (count > 0) {
      const Index start = *position++;
      Index run = row_bytes - within;
      for (; run < count && (*position < 0) == (start < 0); ++position) run += row_bytes;
      run = std::min(run, count);
      if (start >= 0) {
        copy_bytes(to, at(start) + within, run);
      } else if (!stored_only) {
        zero_bytes(to, run);
      }
      to += run;
      count -= run;
      within = 0;
    }
  }
};

}  // namespace skipgrad::detail
