#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/train/adam.hpp"

namespace skipgrad {

SKIPGRAD_API void detail::adam_step(const AdamOptions& options, bool decoupled, const StepPart& part) {
  with_update(part, options.weight_decay, [&]<class T>(const Update<T>& update) {
    kernel::adam_update<T>({options.beta1, options.beta2, options.eps, decoupled}, update);
  });
}

}  // namespace skipgrad
