#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad {
namespace detail {

/// Derives a key from a key and a counter, with the SplitMix64 finaliser. Every random number is a chain of these,
/// so it depends on its coordinates alone and not on what was drawn before.
constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

constexpr std::uint64_t mix(std::uint64_t key, std::string_view name) {
  for (const char letter : name) key = mix(key, static_cast<unsigned char>(letter));
  return key;
}

/// In [0, 1), using as many bits as T holds exactly.
template <class T>
T unit_interval(std::uint64_t bits) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<Index>(bits >> (64 - kDigits))) / static_cast<T>(Index{1} << kDigits);
}

/// What dropout multiplies the entries of a row by. Two neighbours share one draw.
template <class T>
class Dropping {
 public:
  explicit Dropping(T p)
      : threshold_(static_cast<std::uint64_t>(static_cast<double>(p) * 0x1p32)), scale_(p < 1 ? 1 / (1 - p) : 0) {}

  T factor(std::uint64_t row_key, Index column) const {
    const std::uint64_t bits = mix(row_key, column & ~Index{1}) >> (column % 2 == 0 ? 32U : 0U) & 0xFFFFFFFFU;
    return static_cast<T>(static_cast<int>(bits >= threshold_)) * scale_;
  }

 private:
  std::uint64_t threshold_;
  T scale_;
};

inline double standard_normal(std::uint64_t bits) {
  const double radius = std::sqrt(-2 * std::log(1 - unit_interval<double>(bits)));
  return radius * std::cos(2 * std::numbers::pi * unit_interval<double>(mix(bits, 0)));
}

}  // namespace detail

/// Random numbers for preparing data. Unlike `<random>`'s distributions, they are the same in every standard library.
class Random {
 public:
  /// Different streams of one seed are independent: use the epoch or the step, and a run can resume anywhere.
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : key_(detail::mix(detail::mix(0, seed), stream)) {}

  /// From `low` up to but not including `high`.
  double uniform(double low = 0, double high = 1) { return low + (high - low) * detail::unit_interval<double>(next()); }
  /// From the standard normal distribution.
  double normal() { return detail::standard_normal(next()); }

  /// From 0 to `count - 1`.
  Index below(Index count) {
    if (count <= 0) detail::fail("Random::below", {"there is nothing to choose among ", count, " values."});
    return static_cast<Index>(next() % static_cast<std::uint64_t>(count));
  }

  /// Puts the items in a random order.
  template <class Container>
  void shuffle(Container& items) {
    using std::swap;
    for (auto left = static_cast<Index>(items.size()); left > 1; --left) swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t next() { return detail::mix(key_, drawn_++); }

  std::uint64_t key_;
  std::uint64_t drawn_ = 0;
};

}  // namespace skipgrad
