#pragma once

#include "skipgrad/detail/kernels/window_sizes.hpp"

namespace skipgrad {

/// One number for both spatial axes, or {height, width}.
struct Size2d {
  Index height;
  Index width;

  Size2d(Index both) : height(both), width(both) {}
  Size2d(Index down, Index across) : height(down), width(across) {}
};
namespace detail {

inline WindowSizes::Pair pair_of(Size2d size) { return {size.height, size.width}; }

}  // namespace detail

}  // namespace skipgrad
