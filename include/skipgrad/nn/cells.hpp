#pragma once

// A cell has `initial_state(rows)`, `cell(x, state) -> state` and `output(state)`.

#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/lstm_gates.hpp"

namespace skipgrad {

template <class T>
struct LstmState {
  Var<T> h;
  Var<T> c;

  auto fields() const { return std::tuple{h, c}; }
};

struct CellOptions {
  bool bias = true;
  std::string suffix{};  // of the parameters' names, as in "weight_ih_l0"
};

namespace detail {

/// The parameters of a cell with some gates, named and laid out as in PyTorch.
template <class T>
struct CellWeights {
  Parameter<T> input;   // [gates * hidden, in]
  Parameter<T> hidden;  // [gates * hidden, hidden]
  std::optional<Parameter<T>> input_bias;
  std::optional<Parameter<T>> hidden_bias;

  CellWeights(const char* cell, const Parameters<T>& parameters, Index in, Index units, Index gates, const CellOptions& options) {
    require_positive(cell, {in, units});
    const auto add = [&](const char* name, const Shape& shape) { return parameters.add_uniform(name + options.suffix, shape, fan_in_bound(units)); };
    input = add("weight_ih", {gates * units, in});
    hidden = add("weight_hh", {gates * units, units});
    if (!options.bias) return;
    input_bias = add("bias_ih", {gates * units});
    hidden_bias = add("bias_hh", {gates * units});
  }

  Index units() const { return hidden.shape()[1]; }

  void check(const char* cell, const Shape& x, std::initializer_list<Shape> states) const {
    require_features(cell, x, input.shape()[1]);
    for (const Shape& state : states) {
      if (state != x.with(-1, units())) fail(cell, {"an input of ", x, " needs a state of ", x.with(-1, units()), ", not ", state, "."});
    }
  }
};

}  // namespace detail

template <class T>
class LstmCell {
 public:
  using value_type = T;
  using State = LstmState<T>;

  LstmCell(const Parameters<T>& parameters, Index in, Index hidden, const CellOptions& options = {})
      : weights_("LstmCell", parameters, in, hidden, 4, options) {}

  State initial_state(const Shape& rows) const {
    const Shape shape = rows + Shape{weights_.units()};
    return {zeros<T>(shape), zeros<T>(shape)};
  }

  /// x: [rows..., in].
  State operator()(const Var<T>& x, const State& state) const {
    using detail::Value;
    weights_.check("LstmCell", x.shape(), {state.h.shape(), state.c.shape()});
    const Value bias = weights_.input_bias ? detail::or_absent(weights_.input_bias) + detail::or_absent(weights_.hidden_bias) : Value{};
    const Value from_input = detail::linear(x, weights_.input, detail::Stored::transposed, bias);
    const auto [h, c] = detail::lstm_gates(detail::linear(state.h, weights_.hidden, detail::Stored::transposed, from_input), state.c);
    return {Var<T>(h), Var<T>(c)};
  }

  static Var<T> output(const State& state) { return state.h; }

 private:
  detail::CellWeights<T> weights_;
};

}  // namespace skipgrad
