#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/stateful_conv.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

SKIPGRAD_API std::pair<detail::Value, detail::Value> detail::after_past(Value past, Value x, Index stride) {
  const Index kept = past.shape()[1];
  const Index steps = x.shape()[1];
  if (past.shape()[2] != x.shape()[2])
    fail("StatefulConv1d", {"the input is ", x.shape(), ", but the layer takes ", past.shape()[2], " channels."});
  if (steps % stride != 0 || (stride > 1 && varies_along(x.live(), 1)))
    fail("StatefulConv1d",
         {"with a stride of ", stride, ", each piece must be a multiple of that many steps, with no mask on them."});
  const Mask rows = live_rows(x, 1);
  const Value both = concat({restrict(past, rows), x}, 1);
  if (!varies_along(x.live(), 1))
    return {both, where(rows, zero_fill(slice(both, 1, steps, kept)), past, past.shape())};
  // The past goes right before a row's first live step.
  const Value places = numbered_like(slice(fill_rows(x, 2), 2, 0, 1), 1);
  const Reduced line("StatefulConv1d", places.shape(), {1}, true);
  const Value first = extreme(places, line, false, false);
  const Value own = reshape(numbered(kept + steps), {1, kept + steps, 1});
  const Value sources = where(raw_mask(less(own, first + static_cast<double>(kept))), own - first, own,
                              first.shape().with(1, kept + steps), first.live());
  const Value joined = gather_along(both, 1, restrict(sources, raw_mask(less_equal(first, own))));
  const Value last_ones = extreme(places, line, true, false) + reshape(numbered(kept), {1, kept, 1}) + 1;
  return {joined, where(rows, zero_fill(gather_along(joined, 1, last_ones)), past, past.shape())};
}

}  // namespace skipgrad

SKIPGRAD_END_COLD
