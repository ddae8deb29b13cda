#pragma once

// Gives each reservation its place in the arena.

#include <algorithm>

#include "skipgrad/runtime/arena.hpp"
#include "skipgrad/runtime/closure.hpp"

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

/// Sets the offsets of reservations whose times go from 0 to `length`, and returns the size of them all. Those that
/// `goes_first` picks keep to a part of their own.
inline Index place_reservations(List<Reservation>& reservations, int length, bool reuse,
                                Callback<Index(const Reservation&)> padded_bytes,
                                Callback<bool(const Reservation&)> goes_first) {
  List<List<Reservation*>> starting(length + 1);
  List<List<Reservation*>> ending(length + 1);
  for (Reservation& each : reservations) {
    starting[each.first].push_back(&each);
    ending[reuse ? each.last : length].push_back(&each);
  }
  Gaps first;
  Gaps second;
  for (int at = 0; at <= length; ++at) {
    for (Reservation* each : starting[at])
      each->offset = (goes_first(*each) ? first : second).take(padded_bytes(*each));
    for (Reservation* each : ending[at])
      (goes_first(*each) ? first : second).give_back(each->offset, padded_bytes(*each));
  }
  for (Reservation& each : reservations) each.offset += goes_first(each) ? 0 : first.end();
  return first.end() + second.end();
}

/// Sets the offsets for a plan of `length` instructions, and returns the arena's size.
inline Index plan_memory(List<Reservation>& reservations, int length, bool reuse) {
  // The spare line keeps buffers whose sizes are powers of two from sharing cache sets.
  const auto padded_bytes = [](const Reservation& each) { return round_up(each.bytes, kAlignment) + kAlignment; };
  // Small temporaries keep to a part of their own, which stays in the cache while the rest fills up.
  constexpr Index kSmall = Index{512} << 10;
  const auto is_temporary = [](const Reservation& each) {
    return each.bytes <= kSmall && each.last <= each.first + kRecent;
  };
  return place_reservations(reservations, length, reuse, padded_bytes, is_temporary);
}

}  // namespace skipgrad::detail
