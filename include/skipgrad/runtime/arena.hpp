#pragma once

#include <algorithm>

#include "skipgrad/runtime/list.hpp"
#include "skipgrad/tensor/bytes.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

#if defined(__has_feature)
#define SKIPGRAD_HAS_FEATURE(feature) __has_feature(feature)
#else
#define SKIPGRAD_HAS_FEATURE(feature) 0
#endif

namespace skipgrad::detail {

/// Memory that is in use from instruction `first` to instruction `last`.
struct Reservation {
  Index bytes = 0;
  int first = 0;
  int last = 0;
  Index offset = 0;
};

/// Under AddressSanitizer, poisons during a call all of the arena that the running instruction has not reserved.
class ArenaGuard {
 public:
  ArenaGuard(const Bytes& arena, const List<Reservation>& reservations) : arena_(arena), reservations_(reservations) {}
  ArenaGuard(const ArenaGuard&) = delete;
  ArenaGuard& operator=(const ArenaGuard&) = delete;
  ~ArenaGuard() { poison(0, arena_.size(), false); }

  void allow(int instruction) const {
    constexpr std::size_t kMostReservations = 5000;  // each instruction looks at all of them
    if (!kActive || reservations_.size() > kMostReservations) return;
    poison(0, arena_.size(), true);
    for (const Reservation& r : reservations_) {
      if (r.first <= instruction && instruction <= r.last) poison(r.offset, r.bytes, false);
    }
  }

 private:
#if defined(__SANITIZE_ADDRESS__) || SKIPGRAD_HAS_FEATURE(address_sanitizer)
  static constexpr bool kActive = true;
  void poison(Index offset, Index bytes, bool on) const {
    (on ? __asan_poison_memory_region : __asan_unpoison_memory_region)(arena_.data() + offset,
                                                                       static_cast<std::size_t>(bytes));
  }
#else
  static constexpr bool kActive = false;
  static void poison(Index /*offset*/, Index /*bytes*/, bool /*on*/) {}
#endif

  const Bytes& arena_;
  const List<Reservation>& reservations_;
};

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

/// The instructions for which what was written stays in the cache.
inline constexpr int kRecent = 32;

/// Sets the offsets for a plan of `length` instructions, and returns the arena's size.
SKIPGRAD_API Index plan_memory(List<Reservation>& reservations, int length, bool reuse) {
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
