#pragma once

#include "skipgrad/detail/primitives/indexing/lookup.hpp"

namespace skipgrad::detail {

/// Adds to a parameter's gradient. It runs only if the cotangent has a live entry, and that is what makes the
/// gradient present.
struct AccumulateGradient {
  static constexpr const char* kName = "add_to_gradient";
  static constexpr Traits kTraits{.role = Role::sink};
  SlotId to;
  SKIPGRAD_ATTRIBUTES(to)
};

/// The weight that comes with a call of `accumulate`.
struct GivenWeight {
  static constexpr const char* kName = "batch_weight";

  static bool varies() { return true; }
};

/// Views its last input, and sends the gradient to its first.
struct GradientOfFirst {
  static constexpr const char* kName = "gradient_of_first";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};
  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

}  // namespace skipgrad::detail
