#pragma once

// The update rules. Each takes its optimizer's options as plain numbers.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/math/math.hpp"
#include "skipgrad/detail/cpu/kernels/rows/scattered.hpp"

namespace skipgrad::detail {

/// Some adjacent elements of a parameter.
template <class T>
struct Update {
  Index count;
  T* value;
  T* gradient;
  std::array<T*, 3> moments;
  Index steps;  // including this one
  double learning_rate;
  double weight_decay;
  /// For a lazy step, which takes these rows of `count` elements instead, and zeroes their gradient.
  const Index* rows;
  Index row_count;
};

struct AdamFactors {
  double beta1;
  double beta2;
  double eps;
  bool decoupled;  // Adam adds the decay to the gradient; AdamW applies it to the value
};

struct RmsPropFactors {
  double alpha;
  double eps;
  double momentum;
  bool centered;
};

struct SgdFactors {
  double momentum;
  bool nesterov;
};

namespace SKIPGRAD_SET {

/// Calls `f(lanes)` for each vector of an update with two moments, which may be lazy.
template <class T, class F>
[[gnu::flatten]] inline void for_lanes_of_rows(const Update<T>& update, const F& f) {
  const bool is_lazy = update.row_count > 0;
  for (Index i = 0; i < (is_lazy ? update.row_count : 1); ++i) {
    if (i + kRowsAhead < update.row_count) {
      for (const T* array : {update.value, update.gradient, update.moments[0], update.moments[1]})
        prefetch_row(array + update.rows[i + kRowsAhead] * update.count, update.count * Index{sizeof(T)});
    }
    const Index first = is_lazy ? update.rows[i] * update.count : 0;
    for_lanes<T>(update.count, [&](Lanes<T> in_row) {
      const Lanes<T> lanes{first + in_row.at, in_row.count};
      f(lanes);
      if (is_lazy) lanes.store(update.gradient, Vec<T>(T{0}));
    });
  }
}

template <class T>
void adam_update(const AdamFactors options, const Update<T> update) {
  const auto constant = [](double value) { return Vec<T>(static_cast<T>(value)); };
  const auto steps = static_cast<double>(update.steps);
  const Vec<T> rate = constant(-update.learning_rate / (1 - std::pow(options.beta1, steps)));
  const Vec<T> correction = constant(1 / std::sqrt(1 - std::pow(options.beta2, steps)));
  for_lanes_of_rows(update, [&](Lanes<T> lanes) {
    Vec<T> value = lanes.load(update.value);
    Vec<T> gradient = lanes.load(update.gradient);
    if (options.decoupled) value *= constant(1 - update.learning_rate * update.weight_decay);
    if (!options.decoupled && update.weight_decay > 0)
      gradient = fused_multiply_add(constant(update.weight_decay), value, gradient);
    const Vec<T> mean = fused_multiply_add(constant(options.beta1), lanes.load(update.moments[0]),
                                           constant(1 - options.beta1) * gradient);
    const Vec<T> power = fused_multiply_add(constant(options.beta2), lanes.load(update.moments[1]),
                                            constant(1 - options.beta2) * gradient * gradient);
    lanes.store(update.moments[0], mean);
    lanes.store(update.moments[1], power);
    lanes.store(
        update.value,
        fused_multiply_add(
            rate, divided(mean, fused_multiply_add(square_root(power), correction, constant(options.eps))), value));
  });
}

template <class T>
void rmsprop_update(const RmsPropFactors options, const Update<T> update) {
  const auto constant = [](double value) { return Vec<T>(static_cast<T>(value)); };
  for_lanes<T>(update.count, [&](Lanes<T> lanes) {
    const auto advance = [&](int moment, double keep, Vec<T> term) {
      const Vec<T> next = fused_multiply_add(constant(keep), lanes.load(update.moments[moment]), term);
      lanes.store(update.moments[moment], next);
      return next;
    };
    const Vec<T> value = lanes.load(update.value);
    Vec<T> gradient = lanes.load(update.gradient);
    if (update.weight_decay > 0) gradient = fused_multiply_add(constant(update.weight_decay), value, gradient);
    const Vec<T> share = constant(1 - options.alpha) * gradient;
    Vec<T> power = advance(0, options.alpha, share * gradient);
    if (options.centered) {
      const Vec<T> mean = advance(1, options.alpha, share);
      power = math::at_least(fused_multiply_add<T>(-mean, mean, power), T{0});
    }
    Vec<T> direction = divided(gradient, square_root(power) + constant(options.eps));
    if (options.momentum > 0) direction = advance(2, options.momentum, direction);
    lanes.store(update.value, fused_multiply_add(constant(-update.learning_rate), direction, value));
  });
}

template <class T>
void sgd_update(const SgdFactors options, const Update<T> update) {
  const Vec<T> decay(static_cast<T>(update.weight_decay));
  const Vec<T> momentum(static_cast<T>(options.momentum));
  const Vec<T> rate(static_cast<T>(-update.learning_rate));
  for_lanes<T>(update.count, [&](Lanes<T> lanes) {
    const Vec<T> value = lanes.load(update.value);
    Vec<T> direction = lanes.load(update.gradient);
    if (update.weight_decay > 0) direction = fused_multiply_add(decay, value, direction);
    if (options.momentum > 0) {
      const Vec<T> velocity = fused_multiply_add(momentum, lanes.load(update.moments[0]), direction);
      lanes.store(update.moments[0], velocity);
      direction = options.nesterov ? fused_multiply_add(momentum, velocity, direction) : velocity;
    }
    lanes.store(update.value, fused_multiply_add(rate, direction, value));
  });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(adam_update);
SKIPGRAD_KERNEL(rmsprop_update);
SKIPGRAD_KERNEL(sgd_update);

}  // namespace skipgrad::detail
