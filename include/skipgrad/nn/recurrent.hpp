#pragma once

#include "skipgrad/nn/cells.hpp"
#include "skipgrad/ops/random.hpp"
#include "skipgrad/ops/scan.hpp"

namespace skipgrad {

/// For Recurrent, Lstm, Gru and LayerNormLstm.
struct RecurrentOptions {
  int layers = 1;              ///< each reads the outputs of the one before
  bool bias = true;            ///< whether the gates have biases
  double dropout = 0;          ///< between layers
  bool bidirectional = false;  ///< a second cell runs backward, and their outputs are joined
  Index keep_every = 0;        ///< as in ScanOptions
  Index proj_size = 0;         ///< if not 0, an Lstm's outputs and `h` are projected down to this many features
};

namespace detail {
/// Along the axis before the features. A cell's state and output have the input's rows by contract.
ScanOptions over_steps(Value x, const List<Value>& state, bool reverse, Index keep_every);

Value handed_out(Value result, Value made);

/// True at each live step of `x` whose next live step has a reset.
Value before_resets(Value resets, Value x);

/// Leaf by leaf, `yes` in the rows where `flags` is true and `no` in the others.
List<Value> choose_rows(Mask flags, List<Value> yes, const List<Value>& no);

}  // namespace detail

/// A recurrent network made of any cell. Each layer is a `scan` along the axis before the features.
template <class Cell>
class Recurrent {
 public:
  /// The type of the entries.
  using value_type = typename Cell::value_type;
  /// One state for each layer and direction, with a layer's two directions side by side.
  using State = std::vector<typename Cell::State>;

  /// What a call returns.
  struct Result {
    Var<value_type> outputs;  ///< [rows..., steps, hidden * directions], or with proj_size for hidden
    State last;               ///< each row's state after its last live step

    /// Makes it a tree.
    auto fields() const { return std::tuple{outputs, last}; }
  };

  /// Adds a cell for each layer and direction.
  SKIPGRAD_NOINLINE Recurrent(const Parameters<value_type>& parameters, Index in, Index hidden,
                              const RecurrentOptions& options = {})
      : name_("Recurrent", detail::Access::view(parameters)), options_(options) {
    detail::require_positive("Recurrent", {options.layers});
    const Index outputs = options.proj_size > 0 ? options.proj_size : hidden;
    for (int layer = 0; layer < options.layers; ++layer) {
      for (int direction = 0; direction < directions(); ++direction) {
        const CellOptions cell{.bias = options.bias,
                               .suffix = detail::join({"_l", layer, direction == 1 ? "_reverse" : ""}),
                               .proj_size = options.proj_size};
        cells_.emplace_back(parameters, layer == 0 ? in : outputs * directions(), hidden, cell);
      }
    }
  }

  /// One layer of a cell that exists already.
  explicit Recurrent(Cell cell) : name_("Recurrent"), cells_{std::move(cell)} {}
  // Moving copies, so that the source stays usable.
  Recurrent(const Recurrent&) = default;
  Recurrent& operator=(const Recurrent&) = default;

  /// Whether it also runs backward.
  bool bidirectional() const { return options_.bidirectional; }

  /// Zeros for rows of this shape.
  SKIPGRAD_NOINLINE State initial_state(const Shape& rows) const {
    State state;
    for (const Cell& cell : cells_) state.push_back(cell.initial_state(rows));
    return state;
  }

  /// x: [rows..., steps, in].
  SKIPGRAD_NOINLINE Result operator()(const Var<value_type>& x, Place place = caller()) const {
    const detail::At at(place, name_);
    return (*this)(x, initial_state(x.shape().before(step_axis(x))));
  }

  /// Where `reset`, of [rows..., steps], is true, a row starts afresh before that step, and no gradient goes further
  /// back. The backward direction starts afresh at the live step before it.
  SKIPGRAD_NOINLINE Result operator()(Var<value_type> x, State state, const std::optional<Var<bool>>& reset = {},
                                      Place place = caller()) const {
    const detail::At at(place, name_);
    check(state, nullptr);
    step_axis(x);
    if (reset && reset->shape() != x.shape().without(-1))
      detail::fail(name_.kind, {"resets of ", reset->shape(), " do not fit an input of ", x.shape(), "."});
    std::array<std::vector<Var<bool>>, 2> resets;  // by direction: none, or the flags
    if (reset) resets[0].push_back(unmask(*reset));
    if (reset && options_.bidirectional) resets[1].emplace_back(detail::before_resets(resets[0][0], x));
    for (int layer = 0; layer < options_.layers; ++layer) {
      if (layer > 0) x = dropout(x, options_.dropout);
      std::vector<Var<value_type>> outputs(directions());
      for (int direction = 0; direction < directions(); ++direction) {
        const int index = layer * directions() + direction;
        const auto advance = [&, &cell = cells_[index]](typename Cell::State carry, const auto& input) {
          for (const Var<bool>& flags : input.second)
            carry = choose_rows(detail::as_mask(flags), cell.initial_state(flags.shape()), carry);
          carry = cell(input.first, carry);
          return std::pair{carry, cell.output(carry)};
        };
        std::tie(state[index], outputs[direction]) =
            scan(state[index], std::pair{x, resets[direction]}, advance,
                 detail::over_steps(x, detail::leaves_of(state[index]), direction == 1, options_.keep_every));
      }
      x = concat(outputs, -1);
    }
    return {x, state};
  }

  /// One step, with x and the outputs lacking the axis of steps. Dead rows keep their state.
  SKIPGRAD_NOINLINE Result step(Var<value_type> x, State state, Place place = caller()) const {
    const detail::At at(place, name_);
    check(state, "step");
    const detail::Mask running = detail::live_rows(x, x.rank() - 1);
    for (int layer = 0; layer < options_.layers; ++layer) {
      const auto next = cells_[layer](layer > 0 ? dropout(x, options_.dropout) : x, state[layer]);
      const detail::Value output = cells_[layer].output(next);
      x = Var<value_type>(detail::handed_out(detail::restrict(output, running), output));
      state[layer] = choose_rows(running, next, state[layer]);
    }
    return {x, state};
  }

 protected:
  /// Says what a derived layer is called in errors.
  void set_kind(const char* kind) { name_.kind = kind; }

 private:
  int directions() const { return options_.bidirectional ? 2 : 1; }

  void check(const State& state, const char* one_way_use) const {
    if (state.size() != cells_.size()) {
      detail::fail(name_.kind,
                   {"it needs ", cells_.size(), " states, one for each layer and direction, not ", state.size(), "."});
    }
    if (one_way_use && options_.bidirectional)
      detail::fail(name_.kind, {"a bidirectional layer cannot ", one_way_use, ": it reads whole sequences."});
  }

  static typename Cell::State choose_rows(detail::Mask flags, const typename Cell::State& yes,
                                          const typename Cell::State& no) {
    return detail::with_leaves(no, detail::choose_rows(flags, detail::leaves_of(yes), detail::leaves_of(no)));
  }

  int step_axis(const Var<value_type>& x) const {
    if (x.rank() < 2)
      detail::fail(name_.kind, {"the input is ", x.shape(), ", but it needs [rows..., steps, features]."});
    return x.rank() - 2;
  }

  detail::LayerName name_;
  RecurrentOptions options_;
  std::vector<Cell> cells_;
};

/// PyTorch's `LSTM` with `batch_first`, and its parameters' names. Recurrent has the calls.
template <class T>
class Lstm : public Recurrent<LstmCell<T>> {
 public:
  /// From [rows..., steps, in] to [rows..., steps, hidden], or twice that if bidirectional.
  Lstm(const Parameters<T>& parameters, Index in, Index hidden, const RecurrentOptions& options = {})
      : Recurrent<LstmCell<T>>(parameters, in, hidden, options) {
    this->set_kind("Lstm");
  }
};

/// PyTorch's `GRU` with `batch_first`, and its parameters' names. Recurrent has the calls.
template <class T>
class Gru : public Recurrent<GruCell<T>> {
 public:
  /// From [rows..., steps, in] to [rows..., steps, hidden], or twice that if bidirectional.
  Gru(const Parameters<T>& parameters, Index in, Index hidden, const RecurrentOptions& options = {})
      : Recurrent<GruCell<T>>(parameters, in, hidden, options) {
    this->set_kind("Gru");
  }
};

/// Layers of LayerNormLstmCell. Recurrent has the calls.
template <class T>
class LayerNormLstm : public Recurrent<LayerNormLstmCell<T>> {
 public:
  /// From [rows..., steps, in] to [rows..., steps, hidden], or twice that if bidirectional.
  LayerNormLstm(const Parameters<T>& parameters, Index in, Index hidden, const RecurrentOptions& options = {})
      : Recurrent<LayerNormLstmCell<T>>(parameters, in, hidden, options) {
    this->set_kind("LayerNormLstm");
  }
};

#if defined(SKIPGRAD_COMPILED)
SKIPGRAD_PREBUILT class Recurrent<LstmCell<float>>;
SKIPGRAD_PREBUILT class Recurrent<LstmCell<double>>;
SKIPGRAD_PREBUILT class Recurrent<GruCell<float>>;
SKIPGRAD_PREBUILT class Recurrent<GruCell<double>>;
#endif

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/recurrent-inl.hpp"
#endif
