#pragma once

#include "skipgrad/nn/conv.hpp"
#include "skipgrad/nn/stateful.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/view.hpp"
#include "skipgrad/ops/where.hpp"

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
      : name_("StatefulConv1d", detail::Access::view(parameters)),
        layer_(layer.without_padding()),
        stride_(layer.stride()) {
    pasts_ = detail::CarriedStates(detail::Access::view(parameters), "stream", streams, options, [&](Index count) {
      return detail::leaves_of(zeros<T>({count, layer.span() - 1, layer.in_channels()}));
    });
    // A checkpoint may hold one past for both modes.
    if (!options.shared) pasts_.in(Mode::evaluation).slots()[0]->fallback = pasts_.in(Mode::training).slots()[0].get();
  }

  /// x: [rows, steps, channels]. A row with no live step keeps its past. `reset` has a flag for each row.
  Var<T> operator()(const Var<T>& x, const Streams& streams = {}, Place place = caller()) const {
    const detail::At at(place, name_);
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
  detail::LayerName name_;
  Conv1d<T> layer_;
  Index stride_;
  detail::CarriedStates pasts_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/stateful_conv-inl.hpp"
#endif
