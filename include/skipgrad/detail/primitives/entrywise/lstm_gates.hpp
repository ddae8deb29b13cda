#pragma once

#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

/// (gates, cell, d_hidden, d_new_cell) to (d_scores, d_cell).
struct LstmGatesGradient {
  static constexpr const char* kName = "lstm_gates_gradient";
};

/// (scores, cell) to (new hidden, new cell, gates).
struct LstmGates {
  static constexpr const char* kName = "lstm_gates";

  static Value hidden_from(Value result, Value new_cell) {
    const Value output_gate = sigmoid(split(result.input(0), row_size(result), -1)[3]);
    return output_gate * tanh(new_cell);
  }

  static List<Value> definition(Value result) {
    const List<Value> scores = split(result.input(0), row_size(result), -1);
    const auto gate = [&](int i) { return sigmoid(scores[i]); };
    const Value kept = gate(1) * result.input(1);
    const Value cell = kept + gate(0) * tanh(scores[2]);
    return {gate(3) * tanh(cell), cell};
  }

  static void gradient(Backward& back) {
    const Value cell = back.input(1);
    const List<Value> g = aligned_cotangents(back, 2);
    const Value d_scores =
        emit(LstmGatesGradient{}, back.input(0).type(),
             {.operands = {back.result.result(2), cell, g[0], g[1]}, .live = g[0].live(), .row_axes = cell.rank() - 1});
    back.gradients = {d_scores, emit_result(d_scores, cell.type())};
  }
};

/// Returns the new hidden and cell states.
SKIPGRAD_API std::pair<Value, Value> lstm_gates(Value scores, Value cell) {
  const int axes = cell.rank() - 1;
  const Mask live = live_rows(scores, axes) & live_rows(cell, axes);
  const Value hidden =
      emit(LstmGates{}, cell.type(),
           {.operands = {zero_fill(scores, live), zero_fill(cell, live)}, .live = live, .row_axes = axes});
  const Value new_cell = emit_result(hidden, cell.type());
  emit_result(hidden, scores.type());
  const Value shown = alias(hidden);
  tracer().siblings.push_back({shown, new_cell, [=] { return LstmGates::hidden_from(hidden, new_cell); }});
  return {shown, new_cell};
}

}  // namespace skipgrad::detail
