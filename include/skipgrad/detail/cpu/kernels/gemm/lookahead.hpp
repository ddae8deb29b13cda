#pragma once

// Prefetching for GEMM. One core reads memory far more slowly than it multiplies, but it can do both at once. So at
// each step of its depth a tile fetches a few bytes that something after it will need. It is only advice: no result
// depends on it.

#include <array>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

/// An operand up to this size is fetched by the GEMM before its reader. A GEMM fetches its larger ones itself.
inline constexpr Index kWarmBytes = Index{256} << 10;

/// `runs` runs of `bytes`, which start `stride` apart.
struct Region {
  const std::byte* start;
  Index bytes;
  Index runs;
  Index stride;
};

/// A stack of regions to fetch, with the most urgent on top.
class Lookahead {
 public:
  /// For each of `steps`, fetch `at` and then advance it by `pace`.
  struct Stretch {
    const std::byte* at;
    Index pace;
    Index steps;
  };

  int size() const { return size_; }

  /// Returns the bytes that it added.
  Index push(const void* start, Index bytes, Index runs = 1, Index stride = 0);

  /// Takes over the share from `begin` to `end`, of `whole`, of each of the contiguous regions of another.
  void push_share(const Lookahead& other, Index begin, Index end, Index whole);

  /// Forgets what was pushed since the stack had this size, as it is too late for it.
  void drop_to(int size) { size_ = std::min(size_, size); }

  Index bytes() const {
    Index total = 0;
    for (int i = 0; i < size_; ++i) total += entries_[i].region.bytes * entries_[i].region.runs - entries_[i].done;
    return total;
  }

  /// Chooses the slowest pace that covers `bytes` in `steps`, as a burst would hold up the tile's own loads. Only
  /// what the GEMM itself is about to read, the `urgent` part, is worth the `fastest`.
  void spread(Index bytes, Index urgent, Index steps, Index fastest) {
    const Index wanted = std::min(bytes, std::max(steps * fastest * 3 / 4, urgent + steps * fastest / 4));
    pace_ = wanted > 0 && steps > 0 ? static_cast<std::uint32_t>(std::min(wanted / steps + 1, fastest)) : 1;
  }

  void set_pace(Index bytes) { pace_ = static_cast<std::uint32_t>(bytes); }

  /// At least one step, and at most `most`.
  [[gnu::always_inline]] Stretch take(Index most) {
    if (size_ == 0) return {reinterpret_cast<const std::byte*>(this), 0, most};
    auto& [region, done] = entries_[size_ - 1];
    const Stretch stretch{region.start + done, pace_,
                          std::min(most, Index{static_cast<std::uint32_t>(region.bytes - done - 1) / pace_} + 1)};
    done += stretch.steps * pace_;
    if (done >= region.bytes) {
      done = 0;
      region.start += region.stride;
      if (--region.runs == 0) --size_;
    }
    return stretch;
  }

 private:
  struct Entry {
    Region region;
    Index done;  // bytes of its first run
  };

  std::array<Entry, 24> entries_;  // left unset: clearing them would cost as much as a small GEMM
  int size_ = 0;
  std::uint32_t pace_ = 1;
};

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_API Index Lookahead::push(const void* start, Index bytes, Index runs, Index stride) {
  if (bytes <= 0 || runs <= 0 || size_ == std::ssize(entries_)) return 0;
  const auto* first = static_cast<const std::byte*>(start);
  entries_[size_++] = {stride == bytes ? Region{first, bytes * runs, 1, 0} : Region{first, bytes, runs, stride}, 0};
  return bytes * runs;
}

SKIPGRAD_API void Lookahead::push_share(const Lookahead& other, Index begin, Index end, Index whole) {
  for (int i = other.size_; i-- > 0;) {
    const Region& region = other.entries_[i].region;
    push(region.start + region.bytes * begin / whole, region.bytes * (end - begin) / whole);
  }
}

#endif

}  // namespace skipgrad::detail
