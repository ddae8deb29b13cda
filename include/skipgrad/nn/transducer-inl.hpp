#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/transducer.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

SKIPGRAD_API detail::Value detail::live_places(Value logits) {
  const int frames = logits.rank() - 3;
  const Shape places = logits.shape().without(-1).with(frames, 1);
  return spread(shift_axes(any_over(logits.live(), logits.shape(), places), frames, false), places.without(frames));
}

}  // namespace skipgrad

SKIPGRAD_END_COLD
