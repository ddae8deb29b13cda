#pragma once

#include "skipgrad/nn/cells.hpp"
#include "skipgrad/ops/scan.hpp"

namespace skipgrad {

struct RecurrentOptions {
  int layers = 1;
  bool bias = true;
  bool bidirectional = false;
};

/// Layers of a cell, each a `scan` along the axis before the features.
template <class Cell>
class Recurrent {
 public:
  using value_type = typename Cell::value_type;
  /// One state for each layer and direction, with a layer's two directions side by side.
  using State = std::vector<typename Cell::State>;

  struct Result {
    Var<value_type> outputs;  // [rows..., steps, hidden * directions]
    State last;

    auto fields() const { return std::tuple{outputs, last}; }
  };

  Recurrent(const Parameters<value_type>& parameters, Index in, Index hidden, const RecurrentOptions& options = {}) : options_(options) {
    detail::require_positive("Recurrent", {options.layers});
    for (int layer = 0; layer < options.layers; ++layer) {
      for (int direction = 0; direction < directions(); ++direction) {
        const CellOptions cell{.bias = options.bias, .suffix = detail::join({"_l", layer, direction == 1 ? "_reverse" : ""})};
        cells_.emplace_back(parameters, layer == 0 ? in : hidden * directions(), hidden, cell);
      }
    }
  }

  State initial_state(const Shape& rows) const {
    State state;
    for (const Cell& cell : cells_) state.push_back(cell.initial_state(rows));
    return state;
  }

  /// x: [rows..., steps, in].
  Result operator()(const Var<value_type>& x) const { return (*this)(x, initial_state(x.shape().before(step_axis(x)))); }

  Result operator()(Var<value_type> x, State state) const {
    if (state.size() != cells_.size()) {
      detail::fail("Recurrent", {"it needs ", cells_.size(), " initial states, one for each layer and direction, not ", state.size(), "."});
    }
    for (int layer = 0; layer < options_.layers; ++layer) {
      std::vector<Var<value_type>> outputs(directions());
      for (int direction = 0; direction < directions(); ++direction) {
        const int index = layer * directions() + direction;
        const auto advance = [&](const typename Cell::State& before, const Var<value_type>& input) {
          const auto after = cells_[index](input, before);
          return std::pair{after, cells_[index].output(after)};
        };
        std::tie(state[index], outputs[direction]) = scan(state[index], x, advance, {.axis = step_axis(x), .reverse = direction == 1});
      }
      x = concat(outputs, -1);
    }
    return {x, state};
  }

 private:
  int directions() const { return options_.bidirectional ? 2 : 1; }

  static int step_axis(const Var<value_type>& x) {
    if (x.rank() < 2) detail::fail("Recurrent", {"the input is ", x.shape(), ", but it needs [rows..., steps, features]."});
    return x.rank() - 2;
  }

  RecurrentOptions options_;
  std::vector<Cell> cells_;
};

template <class T>
class Lstm : public Recurrent<LstmCell<T>> {
 public:
  Lstm(const Parameters<T>& parameters, Index in, Index hidden, const RecurrentOptions& options = {})
      : Recurrent<LstmCell<T>>(parameters, in, hidden, options) {}
};

}  // namespace skipgrad
