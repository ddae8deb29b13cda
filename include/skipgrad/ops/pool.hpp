#pragma once

// Pooling. A window sees its live entries only.

#include <optional>

#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/windows.hpp"

namespace skipgrad {

/// For the pooling ops.
struct PoolOptions {
  std::optional<Size2d> stride{};  ///< by default the window's size
  Size2d padding = 0;              ///< entries on each side
  bool causal = false;  ///< in one dimension: pad before the sequence alone, so that a window ends at its own step
};
namespace detail {

Value pool(const char* op, Value x, int axes, const WindowSizes& sizes, bool maximum);

inline WindowSizes pool_sizes(Size2d size, const PoolOptions& options) {
  return {pair_of(size), pair_of(options.stride.value_or(size)), pair_of(options.padding), {1, 1}, options.causal};
}

}  // namespace detail

/// The largest live entry of each window along the steps of [rows..., steps, channels].
template <detail::Real T>
Var<T> max_pool1d(const Var<T>& x, Index size, const PoolOptions& options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::pool("max_pool1d", x, 1, detail::pool_sizes(size, options), true));
}

/// The mean of each window's live entries along the steps of [rows..., steps, channels].
template <detail::Real T>
Var<T> avg_pool1d(const Var<T>& x, Index size, const PoolOptions& options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::pool("avg_pool1d", x, 1, detail::pool_sizes(size, options), false));
}

/// The largest live entry of each window of [rows..., height, width, channels].
template <detail::Real T>
Var<T> max_pool2d(const Var<T>& x, Size2d size, const PoolOptions& options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::pool("max_pool2d", x, 2, detail::pool_sizes(size, options), true));
}

/// The mean of each window's live entries in [rows..., height, width, channels].
template <detail::Real T>
Var<T> avg_pool2d(const Var<T>& x, Size2d size, const PoolOptions& options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::pool("avg_pool2d", x, 2, detail::pool_sizes(size, options), false));
}

}  // namespace skipgrad
