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
  /// It holds one step of some rows, so a block of them can have its part elsewhere: see detail/cpu/stage_memory.hpp.
  bool is_by_rows = false;
  Index offset_in_group = -1;  // if blocks do have that
};

/// Under AddressSanitizer, poisons during a call all of the arena that the running instruction has not reserved.
class ArenaGuard {
 public:
#if defined(__SANITIZE_ADDRESS__) || SKIPGRAD_HAS_FEATURE(address_sanitizer)
  static constexpr bool kActive = true;
#else
  static constexpr bool kActive = false;
#endif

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
  void poison(Index offset, Index bytes, bool on) const {
    (on ? __asan_poison_memory_region : __asan_unpoison_memory_region)(arena_.data() + offset,
                                                                       static_cast<std::size_t>(bytes));
  }
#else
  static void poison(Index /*offset*/, Index /*bytes*/, bool /*on*/) {}
#endif

  const Bytes& arena_;
  const List<Reservation>& reservations_;
};

/// The instructions for which what was written stays in the cache.
inline constexpr int kRecent = 32;

}  // namespace skipgrad::detail
