#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/train/sgd.hpp"

namespace skipgrad {

SKIPGRAD_API void detail::SgdRule::apply(const SgdOptions& options, const StepPart& part) {
  with_update(part, options.weight_decay, [&]<class T>(const Update<T>& update) {
    kernel::sgd_update<T>({options.momentum, options.nesterov}, update);
  });
}

}  // namespace skipgrad
