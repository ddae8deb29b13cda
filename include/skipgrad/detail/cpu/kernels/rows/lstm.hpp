#pragma once

// The entrywise part of an LSTM step, forward and backward: from the gates' scores to the new state.

#include "skipgrad/detail/cpu/kernels/math/math.hpp"

namespace skipgrad::detail {

/// Scores and gates are [rows, 4, units], in the order input, forget, candidate, output; the others [rows, units].
template <class T>
struct LstmRows {
  Index rows;
  Index units;
  const T* scores;
  const T* cell;
  T* new_hidden;
  T* new_cell;  // may be null
  T* gates;     // null, when no backward pass will need them
  T* spare;     // [units]
};

template <class T>
struct LstmGradientRows {
  Index rows;
  Index units;
  const T* gates;
  const T* cell;
  const T* d_hidden;
  const T* d_new_cell;
  T* d_scores;
  T* d_cell;  // may be null
};

namespace SKIPGRAD_SET {

template <class T>
void lstm_row(Index units, const T* scores, const T* cell, T* new_hidden, T* new_cell, T* gates) {
  for_lanes_peeled<T>(units, [=](Lanes<T> lanes) {
    const Vec<T> input = math::sigmoid(lanes.load(scores));
    const Vec<T> forget = math::sigmoid(lanes.load(scores + units));
    const Vec<T> candidate = math::tanh(lanes.load(scores + 2 * units));
    const Vec<T> output = math::sigmoid(lanes.load(scores + 3 * units));
    lanes.store(new_cell, fused_multiply_add(forget, lanes.load(cell), input * candidate));
    lanes.store(new_hidden, output);
    if (!gates) return;
    lanes.store(gates, input);
    lanes.store(gates + units, forget);
    lanes.store(gates + 2 * units, candidate);
    lanes.store(gates + 3 * units, output);
  });
  // A second loop keeps each chain of dependent instructions short enough for the processor to overlap them.
  for_lanes_peeled<T>(units, [=](Lanes<T> lanes) {
    lanes.store(new_hidden, lanes.load(new_hidden) * math::tanh(lanes.load(new_cell)));
  });
}

/// The new cell is recomputed, which is cheaper than storing it.
template <class T>
void lstm_gradient_row(Index units, const T* gates, const T* cell, const T* d_hidden, const T* d_new_cell, T* d_scores,
                       T* d_cell) {
  const Vec<T> one(T{1});
  for_lanes_peeled<T>(units, [=](Lanes<T> lanes) {
    // What was saved for backward has left the cache, so a later row is fetched while this one is computed.
    for (Index gate = 8; gate < 12; ++gate) {
      __builtin_prefetch(gates + gate * units + lanes.at);
    }
    __builtin_prefetch(cell + 2 * units + lanes.at);
    const Vec<T> input = lanes.load(gates);
    const Vec<T> forget = lanes.load(gates + units);
    const Vec<T> candidate = lanes.load(gates + 2 * units);
    const Vec<T> output = lanes.load(gates + 3 * units);
    const Vec<T> before = lanes.load(cell);
    const Vec<T> squashed = math::tanh(fused_multiply_add(forget, before, input * candidate));
    const Vec<T> through = lanes.load(d_hidden) * output;
    const Vec<T> total = fused_multiply_add(through, one - squashed * squashed, lanes.load(d_new_cell));
    lanes.store(d_scores, total * candidate * input * (one - input));
    lanes.store(d_scores + units, total * before * forget * (one - forget));
    lanes.store(d_scores + 2 * units, total * input * (one - candidate * candidate));
    lanes.store(d_scores + 3 * units, through * squashed * (one - output));
    if (d_cell) lanes.store(d_cell, total * forget);
  });
}

template <class T>
void lstm_forward(const LstmRows<T>& r) {
  for (Index at = 0; at < r.rows * r.units; at += r.units)
    lstm_row(r.units, r.scores + 4 * at, r.cell + at, r.new_hidden + at, r.new_cell ? r.new_cell + at : r.spare,
             r.gates ? r.gates + 4 * at : nullptr);
}

template <class T>
void lstm_backward(const LstmGradientRows<T>& r) {
  for (Index at = 0; at < r.rows * r.units; at += r.units)
    lstm_gradient_row(r.units, r.gates + 4 * at, r.cell + at, r.d_hidden + at, r.d_new_cell + at, r.d_scores + 4 * at,
                      r.d_cell ? r.d_cell + at : nullptr);
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(lstm_forward);
SKIPGRAD_KERNEL(lstm_backward);

}  // namespace skipgrad::detail
