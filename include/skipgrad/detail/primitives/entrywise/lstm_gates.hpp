#pragma once

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

/// (gates, cell, d_hidden, d_new_cell) to (d_scores, d_cell).
struct LstmGatesGradient {
  static constexpr const char* kName = "lstm_gates_gradient";

  static Cost cost(Value result) { return {.flops = 24 * row_size(result, 1), .effort = 150 * row_size(result, 1)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  static void run(const Call& call) {
    call.gemm<T>().lstm_backward({call.rows, call.in_row(1).size, call.in<T>(0), call.in<T>(1), call.in<T>(2),
                                   call.in<T>(3), call.out<T>(0), call.out<T>(1)});
  }
};

/// (scores, cell) to (new hidden, new cell, gates).
struct LstmGates {
  static constexpr const char* kName = "lstm_gates";

  static Cost cost(Value result) { return {.flops = 9 * row_size(result), .effort = 150 * row_size(result)}; }

  static Execution execution(Value result) {
    return {.scratch = row_size(result) * bytes_of(result.dtype()), .overwrites = 0, .overwriter = 2};
  }

  SKIPGRAD_COLD static Value hidden_from(Value result, Value new_cell) {
    const Value output_gate = unary<formula::Sigmoid>(split(result.input(0), row_size(result), -1)[3]);
    return output_gate * unary<formula::Tanh>(new_cell);
  }

  SKIPGRAD_COLD static List<Value> definition(Value result) {
    const List<Value> scores = split(result.input(0), row_size(result), -1);
    const auto gate = [&](int i) { return unary<formula::Sigmoid>(scores[i]); };
    const Value kept = gate(1) * result.input(1);
    const Value cell = kept + gate(0) * unary<formula::Tanh>(scores[2]);
    return {gate(3) * unary<formula::Tanh>(cell), cell};
  }

  template <class T>
  static void run(const Call& call) {
    call.gemm<T>().lstm_forward({call.rows, call.out_row().size, call.in<T>(0), call.in<T>(1), call.out<T>(0),
                                  call.out<T>(1), call.out<T>(2), call.scratch<T>()});
  }

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value cell = back.input(1);
    const List<Value> g = aligned_cotangents(back, 2);
    const Value d_scores =
        emit(LstmGatesGradient{}, back.input(0).type(),
             {.operands = {back.result.result(2), cell, g[0], g[1]}, .live = g[0].live(), .row_axes = cell.rank() - 1});
    back.gradients = {d_scores, emit_result(d_scores, cell.type())};
  }
};

/// Returns the new hidden and cell states.
SKIPGRAD_FUNC std::pair<Value, Value> lstm_gates(Value scores, Value cell) {
  const int axes = cell.rank() - 1;
  const Mask live = live_rows(scores, axes) & live_rows(cell, axes);
  const Value hidden =
      emit(LstmGates{}, cell.type(),
           {.operands = {zero_fill(scores, live), zero_fill(cell, live)}, .live = live, .row_axes = axes});
  const Value new_cell = emit_result(hidden, cell.type());
  emit_result(hidden, scores.type());
  const Value shown = alias(hidden);
  graph().siblings.push_back({shown, new_cell, [=] { return LstmGates::hidden_from(hidden, new_cell); }});
  return {shown, new_cell};
}

}  // namespace skipgrad::detail
