#pragma once

#include <algorithm>
#include <set>

#include "skipgrad/runtime/list.hpp"
#include "skipgrad/tensor/bytes.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

#if defined(__has_feature)
#define SKIPGRAD_HAS_FEATURE(feature) __has_feature(feature)
#else
#define SKIPGRAD_HAS_FEATURE(feature) 0
#endif

namespace skipgrad::detail {

/// A step sweeps through far more small pages than the processor can keep translated. This is only advice.
inline void prefer_huge_pages([[maybe_unused]] const Bytes& memory) {
#if defined(__linux__)
  constexpr Index kHugePage = Index{2} << 20;
  const Index skipped = kHugePage - static_cast<Index>(reinterpret_cast<std::uintptr_t>(memory.data()) % kHugePage);
  const Index length = (memory.size() - skipped) / kHugePage * kHugePage;
  if (length > 0) madvise(memory.data() + skipped, static_cast<std::size_t>(length), MADV_HUGEPAGE);
#endif
}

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
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset, size);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    const Index offset = join_before(end_);
    end_ = offset + bytes;
    constexpr Index kLargest = Index{1} << 60;  // beyond any machine, and well short of overflow
    if (end_ > kLargest) fail_to_allocate(static_cast<double>(end_), {"the values of a plan"});
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    Index end = offset + bytes;
    const auto after = by_offset_.lower_bound({end, 0});
    if (after != by_offset_.end() && after->first == end) end += remove(end, after->second);
    offset = join_before(offset);
    insert(offset, end - offset);
  }

  Index end() const { return end_; }

 private:
  /// Removes the gap that ends at `offset`, if any, and returns where it began.
  Index join_before(Index offset) {
    auto before = by_offset_.lower_bound({offset, 0});
    if (before == by_offset_.begin()) return offset;
    const auto [start, size] = *--before;
    return start + size == offset ? offset - remove(start, size) : offset;
  }

  SKIPGRAD_NOINLINE void insert(Index offset, Index bytes) {
    by_size_.insert({bytes, offset});
    by_offset_.insert({offset, bytes});
  }

  /// Returns `bytes`.
  SKIPGRAD_NOINLINE Index remove(Index offset, Index bytes) {
    by_size_.erase(by_size_.lower_bound({bytes, offset}));
    by_offset_.erase(by_offset_.lower_bound({offset, bytes}));
    return bytes;
  }

  std::set<std::pair<Index, Index>> by_size_;    // bytes, offset
  std::set<std::pair<Index, Index>> by_offset_;  // offset, bytes
  Index end_ = 0;
};

/// The instructions for which what was written stays in the cache.
inline constexpr int kRecent = 32;

/// Sets the offsets for a plan of `length` instructions, and returns the arena's size.
SKIPGRAD_FUNC Index plan_memory(List<Reservation>& reservations, int length, bool reuse) {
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
