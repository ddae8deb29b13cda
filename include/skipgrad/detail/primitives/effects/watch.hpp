#pragma once

#include "skipgrad/detail/primitives/control/steps.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// A view that gives its value a name, under which the user can read it after a call.
struct Watch {
  static constexpr const char* kName = "watch";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};
  std::string label;
  SKIPGRAD_ATTRIBUTES(label)

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

SKIPGRAD_API Value watch(const std::string& label, Value x) {
  return graph().effects.push_back(emit(Watch{label}, x.type(), {.operands = {x}, .live = x.live()}));
}

/// A copy that lasts until the next call, with 0 where `x` is dead, and a first axis for each loop that it is in.
inline Value as_watched(Value x) {
  while (x.frame() != kTopFrame) x = stack_steps(x, 0, x.frame());
  return in_frame(zero_fill(x), kTopFrame);
}

}  // namespace skipgrad::detail
