#pragma once

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

struct SgdOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

namespace detail {

struct SgdRule {
  static constexpr const char* kName = "Sgd";

  static void check(const SgdOptions& options) {
    require_range("momentum", options.momentum, 0, kUnbounded);
    if (options.nesterov && options.momentum == 0) fail("Sgd", {"nesterov needs a momentum above 0."});
  }

  static std::array<const char*, 3> moments(const SgdOptions& options) {
    return {options.momentum > 0 ? "momentum_buffer" : nullptr};
  }

  template <class T>
  static void apply(const SgdOptions options, const Update<T> update) {
    const Vec<T> decay(static_cast<T>(options.weight_decay));
    const Vec<T> momentum(static_cast<T>(options.momentum));
    const Vec<T> rate(static_cast<T>(-update.learning_rate));
    for_lanes<T>(update.count, [&](Lanes<T> lanes) {
      const Vec<T> value = lanes.load(update.value);
      Vec<T> direction = lanes.load(update.gradient);
      if (options.weight_decay > 0) direction = fused_multiply_add(decay, value, direction);
      if (options.momentum > 0) {
        const Vec<T> velocity = fused_multiply_add(momentum, lanes.load(update.moments[0]), direction);
        lanes.store(update.moments[0], velocity);
        direction = options.nesterov ? fused_multiply_add(momentum, velocity, direction) : velocity;
      }
      lanes.store(update.value, fused_multiply_add(rate, direction, value));
    });
  }
};

}  // namespace detail

class Sgd : public detail::OptimizerOf<SgdOptions, detail::SgdRule> {
 public:
  using OptimizerOf::OptimizerOf;
};

}  // namespace skipgrad
