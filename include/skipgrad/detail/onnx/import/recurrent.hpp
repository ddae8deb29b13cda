#pragma once

// The rules of ONNX's RNN, GRU and LSTM.

#include "skipgrad/detail/onnx/import/shapes.hpp"

namespace skipgrad::detail::onnx {

/// The weights and the attributes of one direction.
class Direction {
 public:
  enum Input { kX, kWeights, kRecurrence, kBias, kLengths, kHidden, kCell, kPeepholes };

  /// Puts the gates in `order`.
  Direction(const Call& call, Index index, const Indices& order)
      : call_(call), index_(index), units_(call[kRecurrence].size(2)) {
    Indices rows;
    for (const Index gate : order) {
      for (Index unit = 0; unit < units_; ++unit) rows.push_back(gate * units_ + unit);
    }
    weights = take(own(kWeights), 0, rows);
    recurrence = take(own(kRecurrence), 0, rows);
    const Index size = std::ssize(rows);
    const Value biases = call.has(kBias) ? own(kBias) : full(weights.dtype(), {2 * size}, 0);
    input_bias = take(slice(biases, 0, 0, size), 0, rows);
    hidden_bias = take(slice(biases, 0, size, size), 0, rows);
  }

  Value own(Input input) const { return select(call_[input].plain(), 0, index_); }
  bool has(Input input) const { return call_.has(input); }
  bool flag(const char* name) const { return call_.flag(name); }
  Index units() const { return units_; }

  /// All the gates' scores, for a cell that only adds its two products.
  Value scores(Value x, Value hidden) const {
    return linear(hidden, recurrence, Stored::transposed,
                  linear(x, weights, Stored::transposed, input_bias + hidden_bias));
  }

  /// Whether `activate` would give a cell's `usual` activations, and nothing else.
  bool has_only(const List<std::string>& usual) const {
    bool is_usual = !call_.has_attribute("clip");
    for (std::size_t i = 0; i < usual.size(); ++i) is_usual = is_usual && name_of(i, usual) == usual[i];
    return is_usual;
  }

  /// Applies one of the cell's activations, which by default are `usual`.
  Value activate(std::size_t which, const List<std::string>& usual, Value x, bool clips = true) const {
    if (clips && call_.has_attribute("clip"))
      x = at_most(at_least(x, -call_.number("clip", 0)), call_.number("clip", 0));
    const std::string name = name_of(which, usual);
    if (name == "Relu") return relu(x);
    return name == "Tanh" ? tanh(x) : sigmoid(x);
  }

  Value weights;     // [gates * units, features]
  Value recurrence;  // [gates * units, units]
  Value input_bias;
  Value hidden_bias;

 private:
  std::string name_of(std::size_t which, const List<std::string>& usual) const {
    if (!call_.has_attribute("activations")) return usual[which];
    const List<std::string>& names = call_.attribute("activations").texts;
    const std::size_t position = static_cast<std::size_t>(index_) * usual.size() + which;
    if (position >= names.size()) call_.refuse({"it has too few activations."});
    return names[position];
  }

  const Call& call_;
  Index index_;
  Index units_;
};

/// From an input and the state, which starts with the hidden one, to the next state.
using Step = List<Value> (*)(const Direction&, Value, const List<Value>&);

inline List<Value> rnn_step(const Direction& cell, Value x, const List<Value>& state) {
  return {cell.activate(0, {"Tanh"}, cell.scores(x, state[0]))};
}

inline List<Value> gru_step(const Direction& cell, Value x, const List<Value>& state) {
  const List<std::string> usual{"Sigmoid", "Tanh"};
  const Value hidden = state[0];
  const Index units = cell.units();
  const auto recur = [&](Value from, Index first, Index count) {
    return linear(from, slice(cell.recurrence, 0, first, count), Stored::transposed,
                  slice(cell.hidden_bias, 0, first, count));
  };
  const bool resets_product = cell.flag("linear_before_reset");
  const List<Value> from_input = split(linear(x, cell.weights, Stored::transposed, cell.input_bias), units, -1);
  const List<Value> from_state = split(recur(hidden, 0, (resets_product ? 3 : 2) * units), units, -1);
  const Value keep = cell.activate(0, usual, from_input[0] + from_state[0]);
  const Value reset = cell.activate(0, usual, from_input[1] + from_state[1]);
  const Value remembered = resets_product ? reset * from_state[2] : recur(reset * hidden, 2 * units, units);
  const Value candidate = cell.activate(1, usual, from_input[2] + remembered);
  return {candidate + keep * (hidden - candidate)};
}

/// The gates are in our order: input, forget, candidate, output.
inline List<Value> lstm_step(const Direction& cell, Value x, const List<Value>& state) {
  const List<std::string> usual{"Sigmoid", "Tanh", "Tanh"};
  const Value scores = cell.scores(x, state[0]);
  if (cell.has_only(usual) && !cell.has(Direction::kPeepholes)) {
    const auto [hidden, memory] = lstm_gates(scores, state[1]);
    return {hidden, memory};
  }
  const List<Value> parts = split(scores, cell.units(), -1);
  const auto gate = [&](int part, Index peephole, Value seen) {
    if (!cell.has(Direction::kPeepholes)) return cell.activate(0, usual, parts[part]);
    const Value weights = slice(cell.own(Direction::kPeepholes), 0, peephole * cell.units(), cell.units());
    return cell.activate(0, usual, parts[part] + weights * seen);
  };
  const Value kept = gate(1, 2, state[1]) * state[1];
  const Value memory = kept + gate(0, 0, state[1]) * cell.activate(1, usual, parts[2]);
  return {gate(3, 1, memory) * cell.activate(2, usual, memory, false), memory};
}

/// x: [rows, steps, features].
inline void check_recurrent(const Call& call, const Shape& x, Index directions, Index gates) {
  call.require_rank(Direction::kRecurrence, 3, 3);
  const Index units = call[Direction::kRecurrence].size(2);
  if (units < 1 || call.integer("hidden_size", units) != units)
    call.refuse({"its hidden_size does not fit its weights."});
  call.require_shape(Direction::kWeights, {directions, gates * units, x[2]});
  call.require_shape(Direction::kRecurrence, {directions, gates * units, units});
  call.require_shape(Direction::kBias, {directions, 2 * gates * units});
  call.require_shape(Direction::kLengths, {x[0]});
  call.require_shape(Direction::kPeepholes, {directions, 3 * units});
  for (const auto state : {Direction::kHidden, Direction::kCell})
    call.require_shape(state, call.flag("layout") ? Shape{x[0], directions, units} : Shape{directions, x[0], units});
}

/// `order` lists ONNX's gates as `step` wants them. The results are stored with the rows first.
inline Outputs recurrent_layer(const Call& call, const Indices& order, int states, Step step) {
  const bool has_rows_first = call.flag("layout");
  const Places places = has_rows_first ? Places{0, 1, 2} : Places{1, 0, 2};
  const Value given = call[Direction::kX].stored_as(places);
  const Shape& shape = given.shape();
  const std::string way = call.text("direction", "forward");
  const Index directions = way == "bidirectional" ? 2 : 1;
  check_recurrent(call, shape, directions, std::ssize(order));
  const Index units = call[Direction::kRecurrence].size(2);

  Value x = given;
  const bool has_lengths = call.has(Direction::kLengths);
  if (has_lengths)
    x = masked("sequence_lens", x,
               less(positions_along(2, 1, shape[1]), unsqueeze(call[Direction::kLengths].stored, 1)));
  // To the nodes that follow, the steps past a length are zeros. Only the user's own padding stays dead.
  const auto filled = [&](Value y, int axes) {
    return has_lengths ? restrict(checked_unmask(restrict(y, live_rows(x, axes)), 0), live_rows(given, axes)) : y;
  };

  List<List<Value>> parts(1 + states);  // for each result, those of each direction
  for (Index index = 0; index < directions; ++index) {
    const Direction cell(call, index, order);
    List<Value> start;
    for (int i = Direction::kHidden; i < Direction::kHidden + states; ++i)
      start.push_back(call.has(i) ? select(call[i].plain(), has_rows_first ? 1 : 0, index)
                                  : full(x.dtype(), {shape[0], units}, 0));
    const LoopValues ends =
        scan({start, {x}}, 0, over_steps(x, start, index == 1 || way == "reverse", 0), [&](const LoopValues& now) {
          const List<Value> next = step(cell, now.others[0], now.carries);
          return LoopValues{next, {next[0]}};
        });
    parts[0].push_back(filled(ends.others[0], 2));
    for (int i = 0; i < states; ++i) parts[1 + i].push_back(filled(ends.carries[i], 1));
  }
  Arrays results;
  for (const List<Value>& each : parts) {
    const Value joined = reshape(checked_concat(each, -1), each[0].shape().without(-1) + Shape{directions, units});
    if (results.empty()) {
      results.push_back({joined, has_rows_first ? in_order(4) : Places{1, 2, 0, 3}});
    } else {
      results.push_back({joined, places});
    }
  }
  return results;
}

inline Outputs import_rnn(const Call& call) { return recurrent_layer(call, {0}, 1, rnn_step); }
inline Outputs import_gru(const Call& call) { return recurrent_layer(call, {0, 1, 2}, 1, gru_step); }
inline Outputs import_lstm(const Call& call) { return recurrent_layer(call, {0, 2, 3, 1}, 2, lstm_step); }

}  // namespace skipgrad::detail::onnx
