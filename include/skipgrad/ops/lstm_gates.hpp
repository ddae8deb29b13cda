#pragma once

#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

inline Form cell_form(const char* name, const Shape& state, Index flops_per_unit) {
  return {.name = name,
          .row_axes = state.rank() - 1,
          .flops = flops_per_unit * state[-1],
          .effort = 150 * state[-1],
          .overwrites = 0};
}

/// (gates, cell, d_hidden, d_new_cell) to (d_scores, d_cell).
class LstmGatesGradient : public Op {
 public:
  LstmGatesGradient(const Shape& state, DType dtype)
      : Op(cell_form("lstm_gates_gradient", state, 24)), units_(state[-1]), dtype_(dtype) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      for (Index at = 0; at < call.rows * units_; at += units_) {
        call.heavy<T>().lstm_backward(units_, call.in<T>(0) + 4 * at, call.in<T>(1) + at, call.in<T>(2) + at,
                                      call.in<T>(3) + at, call.out<T>(0) + 4 * at,
                                      call.outputs[1] ? call.out<T>(1) + at : nullptr);
      }
    });
  }

 private:
  Index units_;
  DType dtype_;
};

/// (scores, cell) to (new hidden, new cell, gates).
class LstmGates : public Op {
 public:
  LstmGates(const Shape& state, DType dtype) : Op(form_for(state, dtype)), units_(state[-1]), dtype_(dtype) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      for (Index at = 0; at < call.rows * units_; at += units_) {
        call.heavy<T>().lstm_forward(units_, call.in<T>(0) + 4 * at, call.in<T>(1) + at, call.out<T>(0) + at,
                                     call.outputs[1] ? call.out<T>(1) + at : call.scratch<T>(),
                                     call.outputs[2] ? call.out<T>(2) + 4 * at : nullptr);
      }
    });
  }

  void differentiate(Backward& back) const override {
    const Value cell = back.input(1);
    const List<Value> g = aligned_cotangents(back, {cell.shape(), cell.shape()});
    const Value d_scores =
        emit(make_op<LstmGatesGradient>(cell.shape(), dtype_), {sibling(back.result, 2), cell, g[0], g[1]},
             back.input(0).shape(), dtype_, g[0].live());
    back.gradients = {d_scores, emit_sibling(d_scores, cell.shape(), dtype_)};
  }

 private:
  static Form form_for(const Shape& state, DType dtype) {
    Form form = cell_form("lstm_gates", state, 9);
    form.scratch = state[-1] * bytes_of(dtype);
    form.overwriter = 2;
    return form;
  }

  Index units_;
  DType dtype_;
};

/// Returns the new hidden and cell states.
[[gnu::cold]] inline std::pair<Value, Value> lstm_gates(Value scores, Value cell) {
  const int axes = cell.rank() - 1;
  const Mask live = live_rows(scores, axes) & live_rows(cell, axes);
  const List<Value> inputs{zero_fill(scores, live), zero_fill(cell, live)};
  const Value hidden = emit(make_op<LstmGates>(cell.shape(), cell.dtype()), inputs, cell.shape(), cell.dtype(), live);
  const Value new_cell = emit_sibling(hidden, cell.shape(), cell.dtype());
  emit_sibling(hidden, scores.shape(), cell.dtype());
  return {hidden, new_cell};
}

}  // namespace skipgrad::detail
