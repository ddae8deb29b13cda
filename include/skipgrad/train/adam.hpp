#pragma once

#include <cmath>

#include "skipgrad/kernels/math.hpp"
#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool lazy = false;  // of an Embedding, step only the rows that were used
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool lazy = false;
};

namespace detail {

/// Adam adds the decay to the gradient; AdamW, `Decoupled`, applies it to the value.
template <bool Decoupled>
struct AdamRule {
  static constexpr const char* kName = Decoupled ? "AdamW" : "Adam";

  static void check(const auto& options) {
    require_range("beta1", options.beta1, 0, 1);
    require_range("beta2", options.beta2, 0, 1);
    require_range("eps", options.eps, 0, kUnbounded);
  }

  static std::array<const char*, 3> moments(const auto& /*options*/) { return {"exp_avg", "exp_avg_sq"}; }

  template <class T>
  static void apply(const auto options, const Update<T> update) {
    const auto constant = [](double value) { return Vec<T>(static_cast<T>(value)); };
    const auto steps = static_cast<double>(update.steps);
    const Vec<T> rate = constant(-update.learning_rate / (1 - std::pow(options.beta1, steps)));
    const Vec<T> correction = constant(1 / std::sqrt(1 - std::pow(options.beta2, steps)));
    for_lanes<T>(update.count, [&](Lanes<T> lanes) {
      Vec<T> value = lanes.load(update.value);
      Vec<T> gradient = lanes.load(update.gradient);
      if (Decoupled) value *= constant(1 - update.learning_rate * options.weight_decay);
      if (!Decoupled && options.weight_decay > 0)
        gradient = fused_multiply_add(constant(options.weight_decay), value, gradient);
      const Vec<T> mean = fused_multiply_add(constant(options.beta1), lanes.load(update.moments[0]),
                                             constant(1 - options.beta1) * gradient);
      const Vec<T> power = fused_multiply_add(constant(options.beta2), lanes.load(update.moments[1]),
                                              constant(1 - options.beta2) * gradient * gradient);
      lanes.store(update.moments[0], mean);
      lanes.store(update.moments[1], power);
      lanes.store(update.value,
                  fused_multiply_add(
                      rate, mean / fused_multiply_add(math::sqrt(power), correction, constant(options.eps)), value));
    });
  }
};

}  // namespace detail

class Adam : public detail::OptimizerOf<AdamOptions, detail::AdamRule<false>> {
 public:
  using OptimizerOf::OptimizerOf;
};

class AdamW : public detail::OptimizerOf<AdamWOptions, detail::AdamRule<true>> {
 public:
  using OptimizerOf::OptimizerOf;
};

}  // namespace skipgrad
