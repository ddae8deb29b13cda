#pragma once

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

/// As in PyTorch's `SGD`.
struct SgdOptions {
  double learning_rate = 1e-3;  ///< before the schedule's factor
  double momentum = 0;          ///< the decay of the sum of past steps
  double weight_decay = 0;      ///< this times a parameter is added to its gradient
  bool nesterov = false;        ///< look one step ahead along the momentum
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
  static void apply(const SgdOptions& options, const StepPart& part);
};

}  // namespace detail

/// Gradient descent, made from a view of the parameters and SgdOptions. Optimizer has the calls.
class Sgd : public detail::OptimizerOf<SgdOptions, detail::SgdRule> {
 public:
  using OptimizerOf::OptimizerOf;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/sgd-inl.hpp"
#endif
