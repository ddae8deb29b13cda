#pragma once

#include "skipgrad/graph/var.hpp"

namespace skipgrad {

namespace detail {
Value interpolate(Value x, int axis, Index size, double scale, bool is_linear, bool aligns_corners);
}

/// How `interpolate` fills the new steps.
enum class Interpolation { nearest, linear };

/// As in PyTorch. Give one of the first two.
struct InterpolateOptions {
  Index size = 0;                               ///< the steps of every sequence afterwards
  double scale_factor = 0;                      ///< or what each sequence's own length is multiplied by
  Interpolation mode = Interpolation::nearest;  ///< linear along each of two axes in turn is bilinear
  bool align_corners = false;                   ///< for `linear`: the first and the last step keep their values
};

/// Resamples each sequence along one axis, as it would be alone. With a scale factor, one whose first live step is f
/// starts at f times that, rounded down. A step that is made from a hole is dead.
template <detail::Real T>
Var<T> interpolate(const Var<T>& x, int axis, const InterpolateOptions& options, Place place = caller()) {
  const detail::At at(place);
  constexpr double kLargestScale = 1e6;
  const bool has_size = options.size > 0 && options.scale_factor == 0;
  const bool has_scale = options.size == 0 && options.scale_factor > 0 && options.scale_factor <= kLargestScale;
  if (!has_size && !has_scale)
    detail::fail("interpolate", {"give either a size above 0, or a scale_factor above 0 and up to a million."});
  const bool is_linear = options.mode == Interpolation::linear;
  if (options.align_corners && !is_linear) detail::fail("interpolate", {"align_corners needs the mode linear."});
  return Var<T>(detail::interpolate(x, axis, options.size, options.scale_factor, is_linear, options.align_corners));
}

}  // namespace skipgrad
