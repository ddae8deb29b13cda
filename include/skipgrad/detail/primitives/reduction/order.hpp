#pragma once

#include <algorithm>

#include "skipgrad/detail/primitives/entrywise/logic.hpp"
#include "skipgrad/detail/primitives/indexing/gather.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// The positions of the first few of a row's live entries, in order. Inputs: the row, and perhaps which of it is live.
/// It is stable, and takes NaN for the largest. Past the live entries it gives 0.
struct Order {
  static constexpr const char* kName = "argsort";
  static constexpr Traits kTraits{.constant = true, .fuses = true};
  bool descending;
  SKIPGRAD_ATTRIBUTES(descending)
};

/// The first `count` along an axis. They are live as far as the line has live entries.
SKIPGRAD_API Value argsort(const char* op, Value x, int axis, std::optional<Index> count, bool descending) {
  axis = x.shape().resolve(axis, op);
  const int last = x.rank() - 1;
  if (axis != last) return transpose(argsort(op, transpose(x, axis, last), last, count, descending), axis, last);
  const Index size = count.value_or(x.shape()[last]);
  if (size < 0 || size > x.shape()[last])
    fail(op, {"it cannot take ", size, " entries along an axis of ", x.shape()[last], "."});
  const bool is_ragged = varies_along(x.live(), last);
  const Value order = emit(Op(Order{descending}, op), {x.shape().with(last, size), DType::i32},
                           {.operands = {x, is_ragged ? spread(x.live(), x.shape()) : unread(value_of(kAll))},
                            .live = live_rows(x, last),
                            .row_axes = last});
  if (!is_ragged) return order;
  const Mask taken =
      raw_mask(less(with_rank(numbered(size), x.rank()), count_live(x, x.shape().with(last, 1), DType::i32)));
  return with_mask(order, steady_part(x.live(), along_axis(last)) & taken);
}

/// By an index that broadcasts along the other axes.
inline Value gather_along(Value x, int axis, Value index) {
  return gather(x, axis, expand(index, x.shape().with(axis, index.shape()[axis])));
}

/// The numbers of an axis, with the rank of `x` and its mask.
inline Value numbered_like(Value x, int axis) {
  const Shape shape = padded(shape_of(x.live()), x.rank()).with(axis, x.shape()[axis]);
  return restrict(expand(reshape(numbered(shape[axis]), padded({}, x.rank()).with(axis, shape[axis])), shape),
                  x.live());
}

}  // namespace skipgrad::detail
