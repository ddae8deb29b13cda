#pragma once

#include <cmath>

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/train/clip.hpp"

namespace skipgrad {

SKIPGRAD_API double clip_grad_norm(const Views& parameters, double most) {
  if (!(most >= 0)) detail::fail("clip_grad_norm", {"the largest norm must be at least 0, not ", most, "."});
  for (const detail::View& view : detail::Access::views(parameters)) view.require_match("clip_grad_norm");
  int threads = 1;  // the most that a function which made the gradients was given
  detail::for_each_parameter(parameters, [&](const detail::Slot& slot) {
    if (slot.history.source) threads = std::max(threads, slot.history.source->threads);
  });
  detail::GradientPasses passes(threads);
  detail::for_each_parameter(parameters, [&](detail::Slot& slot) { passes.slots.push_back(&slot); });
  const detail::FlushDenormals flush;  // as the other threads do
  passes.end_batches();
  const double norm = passes.length();
  if (norm > most && std::isfinite(norm)) passes.scale(most / norm);
  return norm;
}

}  // namespace skipgrad
