#pragma once

// Sums over short vectors, kept in registers four at a time.

#include <span>

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail {

template <class T>
struct Term {
  const T* vector;
  T factor;
};

namespace SKIPGRAD_SET {

/// Calls `f(array of lanes)` for four vectors at a time, whose chains of instructions overlap, and then for one.
template <class T, class F>
[[gnu::flatten]] inline void for_blocks(Index width, const F& f) {
  constexpr Index kOne = kLanes<T>;
  Index at = 0;
  for (; at + 4 * kOne <= width; at += 4 * kOne)
    f(std::array<Lanes<T>, 4>{{{at, kOne}, {at + kOne, kOne}, {at + 2 * kOne, kOne}, {at + 3 * kOne, kOne}}});
  for (; at < width; at += kOne) f(std::array<Lanes<T>, 1>{{{at, std::min(kOne, width - at)}}});
}

/// Calls `f(i)` for each of a block's vectors, unrolled so that they stay in registers.
template <class T, std::size_t N, class F>
[[gnu::always_inline]] inline void each(const std::array<Lanes<T>, N>& /*block*/, const F& f) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i < N; ++i) f(i);
}

template <class T>
using Block = std::array<Vec<T>, 4>;

template <class T>
[[gnu::always_inline]] inline Block<T> zero_block() {
  const Vec<T> zero(T{0});
  return {zero, zero, zero, zero};
}

template <class T>
[[gnu::always_inline]] inline T sum_block(const Block<T>& sums) {
  return sum_lanes<T>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class T>
[[gnu::noinline]] T block_dot(const T* a, const T* b, Index width) {
  Block<T> sums = zero_block<T>();
  for_blocks<T>(width, [&](const auto& block) {
    each(block, [&](auto i) { sums[i] = fused_multiply_add(block[i].load(a), block[i].load(b), sums[i]); });
  });
  return sum_block(sums);
}

template <class T>
[[gnu::noinline]] void weighted_sum(std::span<const Term<T>> terms, Index width, T* out) {
  for_blocks<T>(width, [&](const auto& block) {
    Block<T> sums = zero_block<T>();
    for (const Term<T>& term : terms)
      each(block,
           [&](auto i) { sums[i] = fused_multiply_add(Vec<T>(term.factor), block[i].load(term.vector), sums[i]); });
    each(block, [&](auto i) { block[i].store(out, sums[i]); });
  });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(block_dot);
SKIPGRAD_KERNEL(weighted_sum);

}  // namespace skipgrad::detail
