#pragma once

#include "skipgrad/nn/conv.hpp"
#include "skipgrad/nn/stateful.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/view.hpp"
#include "skipgrad/ops/where.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/movement/rearrange.hpp"
#endif

namespace skipgrad {

namespace detail {

/// Returns the steps of `x` with the `past` ones before them, and the last few of those, which are the next past.
std::pair<Value, Value> after_past(Value past, Value x, Index stride);

}  // namespace detail

/// Makes a causal Conv1d go on from the steps of its last call, so that a sequence may come in pieces. Those start as
/// zeros, live with the parameters, and pass no gradient. Training and evaluation each have their own.
template <class T>
class StatefulConv1d {
 public:
  /// Adds a State that holds the last steps of `streams` rows, for a causal `layer`.
  StatefulConv1d(const Parameters<T>& parameters, const Conv1d<T>& layer, Index streams, StatefulOptions options = {})
      : layer_(layer.without_padding()), stride_(layer.stride()) {
    pasts_ = detail::CarriedStates(detail::Access::view(parameters), "stream", streams, options, [&](Index count) {
      return detail::leaves_of(zeros<T>({count, layer.span() - 1, layer.in_channels()}));
    });
    // A checkpoint may hold one past for both modes.
    if (!options.shared) pasts_.in(Mode::evaluation).slots()[0]->fallback = pasts_.in(Mode::training).slots()[0].get();
  }

  /// x: [rows, steps, channels]. A row with no live step keeps its past. `reset` has a flag for each row.
  Var<T> operator()(const Var<T>& x, const Streams& streams = {}) const {
    const detail::CarriedState& carried = pasts_.in(is_training() ? Mode::training : Mode::evaluation);
    const detail::Value ids = carried.address(x, streams.ids ? detail::Value(*streams.ids) : detail::Value{});
    Var<T> past(carried.read(ids)[0]);
    if (streams.reset && streams.reset->rank() != 1)
      detail::fail("StatefulConv1d", {"reset needs a flag for each row, not ", streams.reset->shape(), "."});
    if (streams.reset) past = unmask(masked(past, !unmask(*streams.reset && mask_of(x, 1), false)));
    const auto [joined, next] = detail::after_past(past, x, stride_);
    carried.write(ids, {next});
    return layer_(Var<T>(joined));
  }

  /// Starts every stream afresh, in one mode or in both.
  void reset(std::optional<Mode> mode = {}) const { pasts_.reset(mode); }
  /// Starts the streams afresh where `which`, [streams], is true: in one mode, or in each that has so many.
  void reset(const Tensor<bool>& which, std::optional<Mode> mode = {}) const { pasts_.reset(which, mode); }

 private:
  Conv1d<T> layer_;
  Index stride_;
  detail::CarriedStates pasts_;
};

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_FUNC std::pair<detail::Value, detail::Value> detail::after_past(Value past, Value x, Index stride) {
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

#endif

}  // namespace skipgrad
