#pragma once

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
  static void apply(const RmsPropOptions& options, const StepPart& part);
};

}  // namespace detail

class RmsProp : public detail::OptimizerOf<RmsPropOptions, detail::RmsPropRule> {
 public:
  using OptimizerOf::OptimizerOf;
};

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_INLINE void detail::RmsPropRule::apply(const RmsPropOptions& options, const StepPart& part) {
  with_update(part, options.weight_decay, [&]<class T>(const Update<T>& update) {
    kernel::rmsprop_update<T>({options.alpha, options.eps, options.momentum, options.centered}, update);
  });
}

#endif

}  // namespace skipgrad
