#pragma once

#include "skipgrad/kernels/math.hpp"
#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

struct RmsPropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

namespace detail {

struct RmsPropRule {
  static constexpr const char* kName = "RmsProp";

  static void check(const RmsPropOptions& options) {
    require_range("alpha", options.alpha, 0, 1);
    require_range("eps", options.eps, 0, kUnbounded);
    require_range("momentum", options.momentum, 0, kUnbounded);
  }

  static std::array<const char*, 3> moments(const RmsPropOptions& options) {
    return {"square_avg", options.centered ? "grad_avg" : nullptr, options.momentum > 0 ? "momentum_buffer" : nullptr};
  }

  template <class T>
  static void apply(const RmsPropOptions options, const Update<T> update) {
    const auto constant = [](double value) { return Vec<T>(static_cast<T>(value)); };
    for_lanes<T>(update.count, [&](Lanes<T> lanes) {
      const auto advance = [&](int moment, double keep, Vec<T> term) {
        const Vec<T> next = fused_multiply_add(constant(keep), lanes.load(update.moments[moment]), term);
        lanes.store(update.moments[moment], next);
        return next;
      };
      const Vec<T> value = lanes.load(update.value);
      Vec<T> gradient = lanes.load(update.gradient);
      if (options.weight_decay > 0) gradient = fused_multiply_add(constant(options.weight_decay), value, gradient);
      const Vec<T> share = constant(1 - options.alpha) * gradient;
      Vec<T> power = advance(0, options.alpha, share * gradient);
      if (options.centered) {
        const Vec<T> mean = advance(1, options.alpha, share);
        power = math::at_least(fused_multiply_add<T>(-mean, mean, power), T{0});
      }
      Vec<T> direction = gradient / (math::sqrt(power) + constant(options.eps));
      if (options.momentum > 0) direction = advance(2, options.momentum, direction);
      lanes.store(update.value, fused_multiply_add(constant(-update.learning_rate), direction, value));
    });
  }
};

}  // namespace detail

class RmsProp : public detail::OptimizerOf<RmsPropOptions, detail::RmsPropRule> {
 public:
  using OptimizerOf::OptimizerOf;
};

}  // namespace skipgrad
