#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/train/rmsprop.hpp"

namespace skipgrad {

SKIPGRAD_API void detail::RmsPropRule::apply(const RmsPropOptions& options, const StepPart& part) {
  with_update(part, options.weight_decay, [&]<class T>(const Update<T>& update) {
    kernel::rmsprop_update<T>({options.alpha, options.eps, options.momentum, options.centered}, update);
  });
}

}  // namespace skipgrad
