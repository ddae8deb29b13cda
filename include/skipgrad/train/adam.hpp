#pragma once

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

/// As in PyTorch's `Adam`.
struct AdamOptions {
  double learning_rate = 1e-3;  ///< before the schedule's factor
  double beta1 = 0.9;           ///< the decay of the gradients' mean
  double beta2 = 0.999;         ///< the decay of their squares' mean
  double eps = 1e-8;            ///< added to the denominator
  double weight_decay = 0;      ///< this times a parameter is added to its gradient
  bool lazy = false;            ///< of an Embedding, step only the rows that were used
};

/// As in PyTorch's `AdamW`.
struct AdamWOptions {
  double learning_rate = 1e-3;  ///< before the schedule's factor
  double beta1 = 0.9;           ///< the decay of the gradients' mean
  double beta2 = 0.999;         ///< the decay of their squares' mean
  double eps = 1e-8;            ///< added to the denominator
  double weight_decay = 1e-2;   ///< each step shrinks a parameter by this times the learning rate
  bool lazy = false;            ///< step only the rows of an embedding that were used
};

namespace detail {

void adam_step(const AdamOptions& options, bool decoupled, const StepPart& part);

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
  static void apply(const auto& o, const StepPart& part) {
    adam_step({0, o.beta1, o.beta2, o.eps, o.weight_decay}, Decoupled, part);
  }
};

}  // namespace detail

/// Adam (Kingma and Ba, 2015), made from a view of the parameters and AdamOptions. Optimizer has the calls.
class Adam : public detail::OptimizerOf<AdamOptions, detail::AdamRule<false>> {
 public:
  using OptimizerOf::OptimizerOf;
};

/// Adam with decoupled weight decay, made from a view of the parameters and AdamWOptions. Optimizer has the calls.
class AdamW : public detail::OptimizerOf<AdamWOptions, detail::AdamRule<true>> {
 public:
  using OptimizerOf::OptimizerOf;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/adam-inl.hpp"
#endif
