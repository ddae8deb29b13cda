#pragma once

// The scratch memory of flash attention.

#include <algorithm>
#include <utility>

#include "skipgrad/detail/cpu/kernels/attention/flash_inputs.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/panels.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

inline constexpr Index kTileKeys = 96;

/// Rows this far apart fall in all the sets of the first-level cache, which a power of two would not.
template <class T>
Index row_room(Index width) {
  constexpr Index kLine = kAlignment / Index{sizeof(T)};
  return width % (2 * kLine) == 0 ? width + kLine : width;
}

/// The arrays of one thread. Without memory it only counts their size.
template <class T>
struct TileMemory {
  Index size = 0;
  T* keys;     // [keys, width], side by side
  T* values;   // [keys, value_width]
  T* line;     // [2, keys], for a QueryRow
  T* queries;  // [width, lanes], scaled
  T* total;    // [value_width, lanes] of the context; or [width, lanes] of the queries' gradient
  T* scores;   // [tile keys, lanes]
  T* extra;    // [tile keys, lanes]: what is added to the scores, and then dropout's factors
  T* biases;   // [lanes, bias_room]: for each query, by key
  Index bias_room;
  T* d_scores = nullptr;          // [tile keys, lanes]
  T* cotangents = nullptr;        // [value_width, lanes]
  T* query_panels = nullptr;      // of [queries, width]
  T* cotangent_panels = nullptr;  // of [queries, value_width]
  T* d_keys = nullptr;
  T* d_values = nullptr;

  TileMemory(const HeadSizes& h, Index key_count, bool backward, T* memory) {
    const auto take = [&](Index count) {
      const Index first = std::exchange(size, size + round_up(count, kAlignment / Index{sizeof(T)}));
      return memory ? memory + first : nullptr;
    };
    scores = take(kTileKeys * kPanel<T>);
    queries = take(h.width * kPanel<T>);
    total = take(std::max(h.width, h.value_width) * kPanel<T>);
    keys = take(key_count * row_room<T>(h.width));
    values = take(key_count * row_room<T>(h.value_width));
    line = take(2 * key_count);
    extra = take(kTileKeys * kPanel<T>);
    bias_room = row_room<T>(round_up(key_count + kLanes<T>, kAlignment / Index{sizeof(T)}));
    biases = take(kPanel<T> * bias_room);
    if (!backward) return;
    d_scores = take(kTileKeys * kPanel<T>);
    cotangents = take(h.value_width * kPanel<T>);
    query_panels = take(panels_size<T>(kPanel<T>, h.width));
    cotangent_panels = take(panels_size<T>(kPanel<T>, h.value_width));
    d_keys = take(key_count * h.width);
    d_values = take(key_count * h.value_width);
  }
};

}  // namespace skipgrad::detail::SKIPGRAD_SET
