#pragma once

// Gives each reservation its place in the arena.

#include <algorithm>

#include "skipgrad/runtime/arena.hpp"

namespace skipgrad::detail {

/// The gaps of an arena that grows at its end. Takes the smallest gap that fits.
class Gaps {
 public:
  Index take(Index bytes) {
    Range* best = nullptr;
    for (Range& gap : gaps_) {
      if (gap.size() >= bytes && (!best || gap.size() < best->size())) best = &gap;
    }
    if (!best) {
      const bool ends_in_gap = !gaps_.empty() && gaps_.back().end == end_;
      best = ends_in_gap ? &gaps_.back() : &gaps_.push_back({end_, end_});
      end_ = best->end = best->begin + bytes;
      constexpr Index kLargest = Index{1} << 60;  // beyond any machine, and well short of overflow
      if (end_ > kLargest) fail_to_allocate(static_cast<double>(end_), {"the values of a plan"});
    }
    const Index offset = std::exchange(best->begin, best->begin + bytes);
    if (best->size() == 0) remove(best);
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    Range* gap = &gaps_.push_back({});
    for (; gap != gaps_.begin() && gap[-1].begin > offset; --gap) *gap = gap[-1];
    *gap = {offset, offset + bytes};
    if (gap + 1 != gaps_.end() && gap[1].begin == gap->end) {
      gap->end = gap[1].end;
      remove(gap + 1);
    }
    if (gap != gaps_.begin() && gap[-1].end == offset) {
      gap[-1].end = gap->end;
      remove(gap);
    }
  }

  Index end() const { return end_; }

 private:
  void remove(Range* gap) {
    std::copy(gap + 1, gaps_.end(), gap);
    gaps_.pop_back();
  }

  List<Range> gaps_;  // in order
  Index end_ = 0;
};

/// Sets the offsets for a plan of `length` instructions, and returns the arena's size.
inline Index plan_memory(List<Reservation>& reservations, int length, bool reuse) {
  // The spare line keeps buffers whose sizes are powers of two from sharing cache sets.
  const auto padded_bytes = [&](int index) { return round_up(reservations[index].bytes, kAlignment) + kAlignment; };
  // Small temporaries keep to a part of their own, which stays in the cache while the rest fills up.
  constexpr Index kSmall = Index{512} << 10;
  const auto is_temporary = [&](int index) {
    return reservations[index].bytes <= kSmall && reservations[index].last <= reservations[index].first + kRecent;
  };
  List<List<int>> starting(length + 1);
  List<List<int>> ending(length + 1);
  for (int i = 0; i < std::ssize(reservations); ++i) {
    starting[reservations[i].first].push_back(i);
    ending[reuse ? reservations[i].last : length].push_back(i);
  }
  Gaps temporary;
  Gaps lasting;
  for (int at = 0; at <= length; ++at) {
    for (const int i : starting[at])
      reservations[i].offset = (is_temporary(i) ? temporary : lasting).take(padded_bytes(i));
    for (const int i : ending[at])
      (is_temporary(i) ? temporary : lasting).give_back(reservations[i].offset, padded_bytes(i));
  }
  for (int i = 0; i < std::ssize(reservations); ++i) reservations[i].offset += is_temporary(i) ? 0 : temporary.end();
  return temporary.end() + lasting.end();
}

}  // namespace skipgrad::detail
