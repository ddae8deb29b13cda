#pragma once

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

/// As in PyTorch's `RMSprop`.
struct RmsPropOptions {
  double learning_rate = 1e-2;  ///< before the schedule's factor
  double alpha = 0.99;          ///< the decay of their squares' mean
  double eps = 1e-8;            ///< added to the denominator
  double weight_decay = 0;      ///< this times a parameter is added to its gradient
  double momentum = 0;          ///< the decay of the sum of past steps
  bool centered = false;        ///< divide by the gradients' deviation, not by their root mean square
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

/// RMSprop, made from a view of the parameters and RmsPropOptions. Optimizer has the calls.
class RmsProp : public detail::OptimizerOf<RmsPropOptions, detail::RmsPropRule> {
 public:
  using OptimizerOf::OptimizerOf;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/rmsprop-inl.hpp"
#endif
