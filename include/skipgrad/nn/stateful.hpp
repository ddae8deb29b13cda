#pragma once

#include "skipgrad/nn/recurrent.hpp"

namespace skipgrad {

/// For Stateful and StatefulConv1d.
struct StatefulOptions {
  std::optional<Index> evaluation_streams{};  ///< by default as many as in training
  bool shared = false;                        ///< one state for both modes
};

/// What a call of Stateful says of its rows.
struct Streams {
  std::optional<Var<int>> ids{};     ///< [rows]: the stream that each row continues. By default row i is stream i.
  std::optional<Var<bool>> reset{};  ///< [rows], or [rows, steps]: start afresh before the batch, or before a live step
};

namespace detail {

/// Turns a flag for each row into one for each step of x[rows, steps, ...].
Var<bool> at_first_live_step(const Var<bool>& flags, Value x);

/// The states that a layer carries between calls in one mode: a [streams, ...] table for each leaf.
class CarriedState {
 public:
  CarriedState() = default;
  // Moving copies, so that a Stateful that was moved from stays usable.
  CarriedState(const CarriedState&) = default;
  CarriedState& operator=(const CarriedState&) = default;
  /// `initial` is traced, in a graph of its own, for the types of the leaves alone.
  CarriedState(const View& view, const char* mode, Callback<List<Value>()> initial);

  const List<SlotPtr>& slots() const { return slots_; }
  Index streams() const { return slots_.front()->shape[0]; }

  /// The id of each row's stream, dead for rows that have no live step; or nothing, if row i is stream i.
  Value address(Value x, Value ids) const;

  List<Value> read(Value ids) const;
  void write(Value ids, const List<Value>& leaves) const;
  void reset(const Tensor<bool>& which) const;
  void resize(Index streams) const;

 private:
  List<SlotPtr> slots_;
};

/// A layer's carried state in both modes.
class CarriedStates {
 public:
  CarriedStates() = default;

  /// `initial(streams)` gives the leaves. `training_name` starts the names of the states of that mode.
  CarriedStates(const View& view, const char* training_name, Index streams, const StatefulOptions& options,
                Callback<List<Value>(Index)> initial);

  const CarriedState& in(Mode mode) const { return mode == Mode::training ? training_ : evaluation_; }

  /// With no mode, these are for both; or for the one whose streams `which` fits.
  void reset(std::optional<Mode> mode) const;
  void reset(const Tensor<bool>& which, std::optional<Mode> mode) const;

 private:
  CarriedState training_;
  CarriedState evaluation_;
};

}  // namespace detail

/// Makes a recurrent layer start each batch from the state in which the last one ended. The state starts at zero,
/// lives with the parameters, and passes no gradient. Training and evaluation each have their own.
template <class Layer>
class Stateful {
 public:
  /// The type of the entries.
  using value_type = typename Layer::value_type;

  /// Adds States that carry `layer`'s state for `streams` rows from call to call.
  Stateful(const Parameters<value_type>& parameters, Layer layer, Index streams, StatefulOptions options = {})
      : name_("Stateful", detail::Access::view(parameters)), layer_(std::move(layer)) {
    if (layer_.bidirectional()) detail::fail("Stateful", {"a bidirectional layer cannot carry its state on in time."});
    carried_ = detail::CarriedStates(detail::Access::view(parameters), "training", streams, options,
                                     [&](Index count) { return detail::leaves_of(layer_.initial_state({count})); });
  }

  /// x: [rows, steps, in]. A row with no live step keeps its state.
  auto operator()(const Var<value_type>& x, const Streams& streams = {}, Place place = caller()) const {
    const detail::At at(place, name_);
    const detail::CarriedState& carried = in(is_training() ? Mode::training : Mode::evaluation);
    const detail::Value ids = carried.address(x, streams.ids ? detail::Value(*streams.ids) : detail::Value{});
    const auto start = detail::with_leaves(layer_.initial_state(x.shape().before(1)), carried.read(ids));
    std::optional<Var<bool>> reset = streams.reset;
    if (reset && reset->rank() == 1) reset = detail::at_first_live_step(*reset, x);
    auto result = layer_(x, start, reset);
    carried.write(ids, detail::leaves_of(result.last));
    return result;
  }

  /// Starts every stream afresh, in one mode or in both.
  void reset(std::optional<Mode> mode = {}) const { carried_.reset(mode); }
  /// Starts the streams afresh where `which`, [streams], is true: in one mode, or in each that has so many.
  void reset(const Tensor<bool>& which, std::optional<Mode> mode = {}) const { carried_.reset(which, mode); }

  /// Keeps the streams that still fit, and starts new ones at zero.
  void resize(Index count, Mode mode = Mode::training) const { in(mode).resize(count); }
  /// The number of streams in this mode.
  Index streams(Mode mode = Mode::training) const { return in(mode).streams(); }

  /// The stored leaves of the layer's state, in order: for an Lstm, h and c of each layer.
  std::vector<State<value_type>> states(Mode mode = Mode::training) const {
    return {in(mode).slots().begin(), in(mode).slots().end()};
  }

  /// The layer that it wraps.
  const Layer& layer() const { return layer_; }

 private:
  const detail::CarriedState& in(Mode mode) const { return carried_.in(mode); }

  detail::LayerName name_;
  Layer layer_;
  detail::CarriedStates carried_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/stateful-inl.hpp"
#endif
