#pragma once

// A schedule is a function of the optimizer's step count alone, so restoring that count restores it.

#include <cmath>
#include <numbers>

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

/// Multiplies the rate by `gamma` after every `step_size` steps.
inline Schedule step_schedule(Index step_size, double gamma = 0.1) {
  if (step_size < 1) detail::fail("step_schedule", {"step_size must be at least 1, not ", step_size, "."});
  return [=](Index step) { return std::pow(gamma, step / step_size); };
}

/// Falls from 1 to `floor` along half a cosine in `steps` steps, and stays there.
inline Schedule cosine_schedule(Index steps, double floor = 0) {
  if (steps < 1) detail::fail("cosine_schedule", {"steps must be at least 1, not ", steps, "."});
  return [=](Index step) {
    const double progress = static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
    return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  };
}

/// Rises in equal parts to 1 at the last of `steps` steps. `after` then starts from its own step 0.
inline Schedule warmup_schedule(Index steps, Schedule after = nullptr) {
  if (steps < 0) detail::fail("warmup_schedule", {"steps must be at least 0, not ", steps, "."});
  return [steps, after = std::move(after)](Index step) {
    if (step < steps) return static_cast<double>(step + 1) / static_cast<double>(steps);
    return after ? after(step - steps) : 1.0;
  };
}

}  // namespace skipgrad
