#pragma once

#include "skipgrad/detail/primitives/window/sizes.hpp"

namespace skipgrad {

/// One number for both spatial axes, or {height, width}.
struct Size2d {
  Index height;  ///< along the first of the two axes
  Index width;   ///< along the second

  /// One size for both axes.
  Size2d(Index both) : height(both), width(both) {}
  /// Height, then width.
  Size2d(Index down, Index across) : height(down), width(across) {}
};
namespace detail {

inline WindowSizes::Pair pair_of(Size2d size) { return {size.height, size.width}; }

}  // namespace detail

}  // namespace skipgrad
