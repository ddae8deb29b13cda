#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/sampling.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

SKIPGRAD_API detail::Value detail::sample(Value scores, const SamplingOptions& options) {
  if (!(options.temperature >= 0) || !(options.top_p > 0 && options.top_p <= 1) || options.top_k.value_or(1) < 1)
    fail("sample", {"the temperature must be at least 0, top_k at least 1, and top_p above 0 and at most 1."});
  const int last = scores.shape().resolve(-1, "sample");
  const Reduced row("sample", scores.shape(), {last}, true);
  require_some_class("sample", scores);
  const double least =
      scores.dtype() == DType::f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  if (options.temperature < least) return position_of_extreme(scores, {last}, false, true);
  // With the largest at 0, a small temperature overflows only the scores that have no chance anyway.
  if (options.temperature != 1) scores = (scores - finite_top(scores, row)) * (1 / options.temperature);
  if (!options.top_k && options.top_p == 1) return draw_class(scores);
  const Index classes = scores.shape()[last];
  const Value order = argsort("sample", scores, last, std::min(options.top_k.value_or(classes), classes), true);
  Value kept = gather(scores, last, order);
  if (options.top_p < 1) {
    const Value shares = softmax(kept, last, false);
    const Value is_beyond = less_equal(scalar(kept.dtype(), options.top_p), cumsum(shares, last) - shares);
    kept = where(raw_mask(is_beyond), scalar(kept.dtype(), kMinusInfinity<double>), kept, kept.shape(), kept.live());
  }
  return reshape(gather(order, last, reshape(draw_class(kept), scores.shape().with(last, 1))),
                 scores.shape().without(last));
}

}  // namespace skipgrad

SKIPGRAD_END_COLD
