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
  static void apply(const SgdOptions& options, const StepPart& part);
};

}  // namespace detail

class Sgd : public detail::OptimizerOf<SgdOptions, detail::SgdRule> {
 public:
  using OptimizerOf::OptimizerOf;
};

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_INLINE void detail::SgdRule::apply(const SgdOptions& options, const StepPart& part) {
  with_update(part, options.weight_decay, [&]<class T>(const Update<T>& update) {
    kernel::sgd_update<T>({options.momentum, options.nesterov}, update);
  });
}

#endif

}  // namespace skipgrad
