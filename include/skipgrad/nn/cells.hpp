#pragma once

// A cell has `initial_state(rows)`, `cell(x, state) -> state` and `output(state)`.

#include "skipgrad/nn/normalization.hpp"
#include "skipgrad/ops/activations.hpp"

namespace skipgrad {

/// What an LSTM carries from step to step.
template <class T>
struct LstmState {
  Var<T> h;  ///< [rows..., hidden], or [rows..., proj_size]; it is also the output
  Var<T> c;  ///< [rows..., hidden]

  /// Makes it a tree.
  auto fields() const { return std::tuple{h, c}; }
};

/// What a GRU carries from step to step.
template <class T>
struct GruState {
  Var<T> h;  ///< [rows..., hidden]; it is also the output

  /// Makes it a tree.
  auto fields() const { return std::tuple{h}; }
};

/// For the recurrent cells.
struct CellOptions {
  bool bias = true;      ///< whether the gates have biases
  std::string suffix{};  ///< of the parameters' names, as in "weight_ih_l0"
  Index proj_size = 0;   ///< if not 0, an LSTM's `h` is projected down to this many features by `weight_hr`
};

namespace detail {
std::pair<Value, Value> lstm_gates(Value scores, Value cell);

/// A leaf of a cell's state, and the features that it must have.
struct StateLeaf {
  Shape shape;
  Index features;
};

/// Each part meets its own columns of the weight, so a part that does not depend on a loop's carry is hoisted.
Value project_parts(const char* cell, const List<Value>& parts, Value weight, Value bias,
                    std::initializer_list<StateLeaf> states);

inline void require_no_projection(const char* cell, const CellOptions& options) {
  if (options.proj_size != 0) fail(cell, {"only Lstm and LstmCell take a proj_size."});
}

/// The parameters of a cell with some gates, named and laid out as in PyTorch.
template <class T>
struct CellWeights {
  Parameter<T> input;   // [gates * hidden, in]
  Parameter<T> hidden;  // [gates * hidden, outputs]
  std::optional<Parameter<T>> input_bias;
  std::optional<Parameter<T>> hidden_bias;
  std::optional<Parameter<T>> projection;  // [outputs, hidden]

  CellWeights(const char* cell, const Parameters<T>& parameters, Index in, Index units, Index gates,
              const CellOptions& options) {
    require_positive(cell, {in, units});
    const auto add = [&](const char* name, const Shape& shape) {
      return parameters.add_uniform(name + options.suffix, shape, fan_in_bound(units));
    };
    input = add("weight_ih", {gates * units, in});
    if (options.proj_size < 0 || options.proj_size >= units)
      fail(cell, {"proj_size must be 0, or less than the ", units, " hidden units, not ", options.proj_size, "."});
    const bool projects = options.proj_size > 0;
    hidden = add("weight_hh", {gates * units, projects ? options.proj_size : units});
    if (options.bias) {
      input_bias = add("bias_ih", {gates * units});
      hidden_bias = add("bias_hh", {gates * units});
    }
    if (projects) projection = add("weight_hr", {options.proj_size, units});
  }

  Index outputs() const { return hidden.shape()[1]; }
  Index units() const { return projection ? projection->shape()[1] : outputs(); }

  LstmState<T> zero_lstm_state(const Shape& rows) const {
    return {zeros<T>(rows + Shape{outputs()}), zeros<T>(rows + Shape{units()})};
  }

  /// These check the shapes, and multiply the input by its weight.
  Value project(const char* cell, std::initializer_list<Var<T>> parts, Value bias, const LstmState<T>& state) const {
    return project_parts(cell, {parts.begin(), parts.end()}, input, bias,
                         {{state.h.shape(), outputs()}, {state.c.shape(), units()}});
  }
  Value project(const char* cell, std::initializer_list<Var<T>> parts, Value bias, const GruState<T>& state) const {
    return project_parts(cell, {parts.begin(), parts.end()}, input, bias, {{state.h.shape(), units()}});
  }

  Value recur(Value h, Value addend) const { return linear(h, hidden, Stored::transposed, addend); }
};

}  // namespace detail

// The cells also take their input as a list of parts, {x, context}, which stands for their concatenation.

/// One step of PyTorch's `LSTMCell`, with its parameters' names and gate order. A row whose input is dead has a dead
/// result.
template <class T>
class LstmCell {
 public:
  /// The type of the entries.
  using value_type = T;
  /// What it carries.
  using State = LstmState<T>;

  /// Adds the weights for `in` inputs and `hidden` units.
  LstmCell(const Parameters<T>& parameters, Index in, Index hidden, const CellOptions& options = {})
      : name_("LstmCell", detail::Access::view(parameters)), weights_("LstmCell", parameters, in, hidden, 4, options) {}

  /// Zeros for rows of this shape.
  State initial_state(const Shape& rows) const { return weights_.zero_lstm_state(rows); }

  /// x: [rows..., in].
  State operator()(const Var<T>& x, const State& state, Place place = caller()) const {
    const detail::At at(place, name_);
    return (*this)({x}, state);
  }

  /// The input is given in parts, as if joined along the last axis.
  State operator()(std::initializer_list<Var<T>> x, const State& state, Place place = caller()) const {
    const detail::At at(place, name_);
    using detail::Value;
    const Value bias = weights_.input_bias
                           ? detail::or_absent(weights_.input_bias) + detail::or_absent(weights_.hidden_bias)
                           : Value{};
    const Value from_input = weights_.project("LstmCell", x, bias, state);
    const auto [h, c] = detail::lstm_gates(weights_.recur(state.h, from_input), state.c);
    return {Var<T>(weights_.projection ? detail::linear(h, *weights_.projection, detail::Stored::transposed, {}) : h),
            Var<T>(c)};
  }

  /// The part of a state that the next layer reads.
  static Var<T> output(const State& state) { return state.h; }

 private:
  detail::LayerName name_;
  detail::CellWeights<T> weights_;
};

/// One step of PyTorch's `GRUCell`, with its parameters' names and gate order. A row whose input is dead has a dead
/// result.
template <class T>
class GruCell {
 public:
  /// The type of the entries.
  using value_type = T;
  /// What it carries.
  using State = GruState<T>;

  /// Adds the weights for `in` inputs and `hidden` units.
  GruCell(const Parameters<T>& parameters, Index in, Index hidden, const CellOptions& options = {})
      : name_("GruCell", detail::Access::view(parameters)), weights_("GruCell", parameters, in, hidden, 3, options) {
    detail::require_no_projection("GruCell", options);
  }

  /// Zeros for rows of this shape.
  State initial_state(const Shape& rows) const { return {zeros<T>(rows + Shape{weights_.units()})}; }

  /// The next state. `x` is [rows..., in].
  State operator()(const Var<T>& x, const State& state, Place place = caller()) const {
    const detail::At at(place, name_);
    return (*this)({x}, state);
  }

  /// The input is given in parts, as if joined along the last axis.
  State operator()(std::initializer_list<Var<T>> x, const State& state, Place place = caller()) const {
    const detail::At at(place, name_);
    const auto from_input =
        chunk(Var<T>(weights_.project("GruCell", x, detail::or_absent(weights_.input_bias), state)), 3, -1);
    const auto from_state = chunk(Var<T>(weights_.recur(state.h, detail::or_absent(weights_.hidden_bias))), 3, -1);
    const Var<T> keep = sigmoid(from_input[1] + from_state[1]);
    const Var<T> reset = sigmoid(from_input[0] + from_state[0]);
    const Var<T> candidate = tanh(from_input[2] + reset * from_state[2]);
    return {candidate + keep * (state.h - candidate)};
  }

  /// The part of a state that the next layer reads.
  static Var<T> output(const State& state) { return state.h; }

 private:
  detail::LayerName name_;
  detail::CellWeights<T> weights_;
};

/// Normalises both products, and the cell on its way out (Ba, Kiros and Hinton, 2016). The norms' biases are the
/// gates'.
template <class T>
class LayerNormLstmCell {
 public:
  /// The type of the entries.
  using value_type = T;
  /// What it carries.
  using State = LstmState<T>;

  /// Adds the weights for `in` inputs and `hidden` units.
  LayerNormLstmCell(const Parameters<T>& parameters, Index in, Index hidden, const CellOptions& options = {})
      : name_("LayerNormLstmCell", detail::Access::view(parameters)),
        weights_("LayerNormLstmCell", parameters, in, hidden, 4, {.bias = false, .suffix = options.suffix}),
        input_norm_(parameters / ("norm_ih" + options.suffix), 4 * hidden, {.bias = options.bias}),
        hidden_norm_(parameters / ("norm_hh" + options.suffix), 4 * hidden, {.bias = options.bias}),
        cell_norm_(parameters / ("norm_cell" + options.suffix), hidden, {.bias = options.bias}) {
    detail::require_no_projection("LayerNormLstmCell", options);
  }

  /// Zeros for rows of this shape.
  State initial_state(const Shape& rows) const { return weights_.zero_lstm_state(rows); }

  /// The next state. `x` is [rows..., in].
  State operator()(const Var<T>& x, const State& state, Place place = caller()) const {
    const detail::At at(place, name_);
    const Var<T> from_input(weights_.project("LayerNormLstmCell", {x}, {}, state));
    const auto gates = chunk(input_norm_(from_input) + hidden_norm_(Var<T>(weights_.recur(state.h, {}))), 4, -1);
    const Var<T> c = sigmoid(gates[1]) * state.c + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(cell_norm_(c)), c};
  }

  /// The part of a state that the next layer reads.
  static Var<T> output(const State& state) { return state.h; }

 private:
  detail::LayerName name_;
  detail::CellWeights<T> weights_;
  LayerNorm<T> input_norm_;
  LayerNorm<T> hidden_norm_;
  LayerNorm<T> cell_norm_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/cells-inl.hpp"
#endif
