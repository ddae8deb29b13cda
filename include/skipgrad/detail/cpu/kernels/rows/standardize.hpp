#pragma once

// Layer normalization and RMS normalization of rows, and their gradients.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"

namespace skipgrad::detail {

/// How one row was standardized: (x - mean) * scale + shift. The shift is what rounding left of the mean.
template <class T>
struct RowScaling {
  static constexpr Index kSize = 3;
  T mean;
  T scale;
  T shift;
};

template <class T>
struct StandardRows {
  Index rows;
  Index width;
  bool centres;
  const T* in;
  const T* weight;  // [width], or null
};

namespace SKIPGRAD_SET {

template <class T>
[[gnu::always_inline]] inline Vec<T> scaled(Vec<T> x, RowScaling<T> by) {
  return fused_multiply_add(x - by.mean, Vec<T>(by.scale), Vec<T>(by.shift));
}

template <class T>
[[gnu::always_inline]] inline RowScaling<T> scaling_of(const T* in, Index width, bool centres, T eps) {
  const auto average = [&](const auto& term) { return sum_over<T>(width, term) / static_cast<T>(width); };
  const T mean = centres ? average([&](Lanes<T> lanes) { return lanes.load(in); }) : 0;
  T variance = average([&](Lanes<T> lanes) {
    const Vec<T> offset = lanes.load(in, mean) - mean;
    return offset * offset;
  });
  T rest = 0;  // of the mean, whose rounding matters only if it dwarfs the spread
  if (mean * mean > 16 * variance) [[unlikely]] {
    rest = average([&](Lanes<T> lanes) { return lanes.load(in, mean) - mean; });
    variance = std::max(variance - rest * rest, T{0});
  }
  const T scale = 1 / std::sqrt(variance + eps);
  return {mean, scale, -rest * scale};
}

/// `bias` and `scalings` may be null.
template <class T>
void standardize_rows(const StandardRows<T>& r, T eps, const T* bias, T* out, RowScaling<T>* scalings) {
  const T* in = r.in;
  const T* const weight = r.weight;
  for (Index row = 0; row < r.rows; ++row, in += r.width, out += r.width) {
    const RowScaling<T> by = scaling_of(in, r.width, r.centres, eps);
    for_lanes<T>(r.width, [&](Lanes<T> lanes) {
      Vec<T> y = scaled(lanes.load(in), by);
      if (weight) y = fused_multiply_add(y, lanes.load(weight), bias ? lanes.load(bias) : Vec<T>(T{0}));
      lanes.store(out, y);
    });
    if (scalings) scalings[row] = by;
  }
}

/// `terms`, unless it is null, gets each row's share of the weight's gradient.
template <class T>
void standardize_gradient_rows(const StandardRows<T>& r, const RowScaling<T>* scalings, const T* g, T* out, T* terms) {
  const T* in = r.in;
  const T* const weight = r.weight;
  const Index width = r.width;
  for (Index row = 0; row < r.rows; ++row, in += width, g += width, out += width, terms += terms ? width : 0) {
    const RowScaling<T> by = scalings[row];
    const auto weighted = [&](Lanes<T> lanes) { return weight ? lanes.load(g) * lanes.load(weight) : lanes.load(g); };
    const T mean = r.centres ? sum_over<T>(width, weighted) / static_cast<T>(width) : 0;
    const T along =
        sum_over<T>(width, [&](Lanes<T> lanes) { return weighted(lanes) * scaled(lanes.load(in, by.mean), by); }) /
        static_cast<T>(width);
    for_lanes<T>(width, [&](Lanes<T> lanes) {
      const Vec<T> y = scaled(lanes.load(in), by);
      if (terms) lanes.store(terms, lanes.load(g) * y);
      lanes.store(out, (weighted(lanes) - mean - y * along) * by.scale);
    });
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(standardize_rows);
SKIPGRAD_KERNEL(standardize_gradient_rows);

}  // namespace skipgrad::detail
