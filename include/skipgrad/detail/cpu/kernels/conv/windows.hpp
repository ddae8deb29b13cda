#pragma once

// The kernels of convolution and pooling. They are given each row's taps: the rows of channels that it sees.

#include <limits>

#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"

namespace skipgrad::detail {

template <class T>
struct Taps {
  const T* const* seen;  // [count, stride]; null for a tap that sees nothing live
  Index stride;          // at least `rows`
  Index rows;
  Index count;
  Range channels;  // to work on

  Index index_of(Index row, Index tap) const { return tap * stride + row; }
  const T* at(Index row, Index tap) const { return seen[index_of(row, tap)]; }
};

namespace SKIPGRAD_SET {

/// patches: [rows, taps, channels].
template <class T>
void unfold(const Taps<T> taps, T* patches) {
  const Index width = taps.channels.size();
  for (Index row = 0; row < taps.rows; ++row) {
    for (Index tap = 0; tap < taps.count; ++tap, patches += width) {
      if (const T* from = taps.at(row, tap)) {
        from += taps.channels.begin;
        for_lanes_peeled<T>(width, [=](Lanes<T> lanes) { lanes.store(patches, lanes.load(from)); });
      } else {
        zero_bytes(patches, width * Index{sizeof(T)});
      }
    }
  }
}

/// Calls `f(lanes)` with an array of three vectors' lanes while there are so many, so that three sums run side by side.
template <class T, class F>
[[gnu::flatten]] inline void for_lanes_in_threes(Index count, const F& f) {
  Index at = 0;
  for (; at + 3 * kLanes<T> <= count; at += 3 * kLanes<T>)
    f(std::array<Lanes<T>, 3>{{{at, kLanes<T>}, {at + kLanes<T>, kLanes<T>}, {at + 2 * kLanes<T>, kLanes<T>}}});
  for (; at < count; at += kLanes<T>) f(std::array{Lanes<T>{at, std::min(kLanes<T>, count - at)}});
}

/// out[rows, channels] = bias + the sum over taps of each times weight[taps, channels]. Either may be null, for 0
/// and 1.
template <class T>
void weigh_taps(const Taps<T> taps, const T* weight, const T* bias, T* out) {
  const Index width = taps.channels.size();
  for (Index row = 0; row < taps.rows; ++row, out += width) {
    for_lanes_in_threes<T>(width, [&]<std::size_t N>(const std::array<Lanes<T>, N>& lanes) {
      std::array<Vec<T>, N> sums;
#pragma GCC unroll 3
      for (std::size_t i = 0; i < N; ++i) sums[i] = bias ? lanes[i].load(bias) : Vec<T>(T{0});
      for (Index tap = 0; tap < taps.count; ++tap) {
        const T* from = taps.at(row, tap);
        if (!from) continue;
#pragma GCC unroll 3
        for (std::size_t i = 0; i < N; ++i)
          sums[i] = fused_multiply_add(lanes[i].load(from), weight ? lanes[i].load(weight + tap * width) : Vec<T>(T{1}),
                                       sums[i]);
      }
#pragma GCC unroll 3
      for (std::size_t i = 0; i < N; ++i) lanes[i].store(out, sums[i]);
    });
  }
}

/// sums[taps, width] += the sum over rows of each tap times factors[rows, width].
template <class T>
void sum_tap_products(const Taps<T> taps, const T* factors, Index width, T* sums) {
  const Index first = taps.channels.begin;
  for_lanes_in_threes<T>(taps.channels.size(), [&]<std::size_t N>(const std::array<Lanes<T>, N>& lanes) {
    for (Index tap = 0; tap < taps.count; ++tap) {
      std::array<Vec<T>, N> own;
      own.fill(Vec<T>(T{0}));
      for (Index row = 0; row < taps.rows; ++row) {
        const T* from = taps.at(row, tap);
        if (!from) continue;
#pragma GCC unroll 3
        for (std::size_t i = 0; i < N; ++i)
          own[i] =
              fused_multiply_add(lanes[i].load(from + first), lanes[i].load(factors + row * width + first), own[i]);
      }
#pragma GCC unroll 3
      for (std::size_t i = 0; i < N; ++i)
        lanes[i].store(sums + tap * width + first, lanes[i].load(sums + tap * width + first) + own[i]);
    }
  });
}

/// `winners`, unless it is null, gets the tap of each maximum.
template <class T>
void largest_taps(const Taps<T> taps, T* out, T* winners) {
  const Index width = taps.channels.size();
  for (Index row = 0; row < taps.rows; ++row) {
    for_lanes<T>(width, [&](Lanes<T> lanes) {
      Vec<T> best(-std::numeric_limits<T>::infinity());
      Vec<T> winner(T{-1});
      for (Index tap = 0; tap < taps.count; ++tap) {
        if (!taps.at(row, tap)) continue;
        const Vec<T> value = lanes.load(taps.at(row, tap));
        const auto wins = (value > best) | ~(value == value);  // NOLINT(misc-redundant-expression): NaN wins
        best = xsimd::select(wins, value, best);
        winner = xsimd::select(wins, Vec<T>(static_cast<T>(tap)), winner);
      }
      lanes.store(out + row * width, best);
      if (winners) lanes.store(winners + row * width, winner);
    });
  }
}

/// Sums each tap where the winner that goes with it names that tap. `winners` is laid out like the taps.
template <class T>
void sum_winning_taps(const Taps<T> taps, const T* const* winners, T* out) {
  const Index width = taps.channels.size();
  for (Index row = 0; row < taps.rows; ++row, out += width) {
    for_lanes<T>(width, [&](Lanes<T> lanes) {
      Vec<T> sum(T{0});
      for (Index tap = 0; tap < taps.count; ++tap) {
        const T* winner = taps.at(row, tap) ? winners[taps.index_of(row, tap)] : nullptr;
        if (winner)
          sum += xsimd::select(lanes.load(winner) == Vec<T>(static_cast<T>(tap)), lanes.load(taps.at(row, tap)),
                               Vec<T>(T{0}));
      }
      lanes.store(out, sum);
    });
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(unfold);
SKIPGRAD_KERNEL(weigh_taps);
SKIPGRAD_KERNEL(sum_tap_products);
SKIPGRAD_KERNEL(largest_taps);
SKIPGRAD_KERNEL(sum_winning_taps);

}  // namespace skipgrad::detail
