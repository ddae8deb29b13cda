#pragma once

#include "skipgrad/detail/cpu/ops/packed.hpp"
#include "skipgrad/runtime/team.hpp"

namespace skipgrad::detail {

/// Appends one step to a layout, given its flags. Threads first count the live rows of some pieces, and then number
/// them.
inline void append_step(Layout& layout, Index step, const bool* live, Threads threads) {
  constexpr Index kPieces = 64;
  constexpr double kWorkOfRow = 16;
  const double work = kWorkOfRow * static_cast<double>(layout.rows);
  if (!threads.would_split(work)) return layout.append(step, live);
  const auto rows_of = [&](Index piece) {
    return Range{layout.rows * piece / kPieces, layout.rows * (piece + 1) / kPieces};
  };
  std::array<Index, kPieces + 1> firsts{layout.used};
  threads.split(kPieces, 1, work, [&](Range pieces, int /*seat*/) {
    for (Index i = pieces.begin; i < pieces.end; ++i)
      firsts[i + 1] = std::count(live + rows_of(i).begin, live + rows_of(i).end, true);
  });
  for (Index i = 0; i < kPieces; ++i) firsts[i + 1] += firsts[i];
  threads.split(kPieces, 1, work, [&](Range pieces, int /*seat*/) {
    for (Index i = pieces.begin; i < pieces.end; ++i) layout.number_rows(step, live, rows_of(i), firsts[i]);
  });
  layout.end_step(step, firsts.back());
}

}  // namespace skipgrad::detail
