#pragma once

#include <cmath>

#include "skipgrad/detail/kernels/sums.hpp"

namespace skipgrad::detail {

namespace SKIPGRAD_SET {

/// Gives each row mean 0 and variance 1. scales: [rows], or null.
template <class T>
void standardize_rows(Index rows, Index width, T eps, const T* in, T* out, T* scales) {
  for (Index row = 0; row < rows; ++row, in += width, out += width) {
    const T mean = sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in); }) / static_cast<T>(width);
    const T squares = sum_over<T>(width, [&](Lanes<T> lanes) {
      const Vec<T> offset = lanes.load(in, mean) - mean;
      return offset * offset;
    });
    T variance = squares / static_cast<T>(width);
    T rest = 0;  // of the mean, whose rounding matters only if it dwarfs the spread
    if (mean * mean > 16 * variance) [[unlikely]] {
      rest = sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in, mean) - mean; }) / static_cast<T>(width);
      variance = std::max(variance - rest * rest, T{0});
    }
    const T scale = 1 / std::sqrt(variance + eps);
    const Vec<T> shift(-rest * scale);
    for_lanes<T>(width, [&](Lanes<T> lanes) {
      lanes.store(out, fused_multiply_add(lanes.load(in) - mean, Vec<T>(scale), shift));
    });
    if (scales) scales[row] = scale;
  }
}

template <class T>
void standardize_gradient_rows(Index rows, Index width, const T* result, const T* scales, const T* in, T* out) {
  for (Index row = 0; row < rows; ++row, result += width, in += width, out += width) {
    const T mean = sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in); }) / static_cast<T>(width);
    const T along = dot(result, in, width) / static_cast<T>(width);
    const T scale = scales[row];
    for_lanes<T>(
        width, [&](Lanes<T> lanes) { lanes.store(out, (lanes.load(in) - mean - lanes.load(result) * along) * scale); });
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(standardize_rows);
SKIPGRAD_KERNEL(standardize_gradient_rows);

}  // namespace skipgrad::detail
