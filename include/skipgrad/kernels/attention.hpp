#pragma once

// How one query scores one key. All vectors are [width].

#include "skipgrad/kernels/softmax.hpp"

namespace skipgrad::detail {

enum class Scoring : std::uint8_t {
  tanh,  // v . tanh(query + key)
  relu,  // v . relu(query + key)
  dot,   // query . key
};

template <class T>
struct Scorer {
  /// The memory outgrows the cache and is read once a step, so a kernel fetches [width] of each of these meanwhile.
  using Soon = std::array<const T*, 2>;

  Scoring scoring;
  Index width;
  const T* v;

  [[gnu::noinline]] T score(const T* query, const T* key, Soon soon) const {
    if (scoring == Scoring::dot) return dot(query, key, width);
    Vec<T> total(T{0});
    for_each_activation(query, key, [&, factors = v](Lanes<T> lanes, Vec<T> y, Vec<T> /*slope*/) {
      fetch(soon, lanes);
      total = fused_multiply_add(lanes.load(factors), y, total);
    });
    return sum_lanes(total);
  }

  /// Computes the `hidden` layer, for `add_query_gradient`.
  [[gnu::noinline]] void activate(const T* query, const T* key, T* hidden, Soon soon) const {
    if (scoring == Scoring::dot) return;
    for_each_activation(query, key, [=](Lanes<T> lanes, Vec<T> y, Vec<T> /*slope*/) {
      fetch(soon, lanes);
      lanes.store(hidden, y);
    });
  }

  /// Adds `d_score` times the score's gradient to `d_query`, and to `d_v` unless that is null.
  [[gnu::noinline]] void add_query_gradient(T d_score, const T* key, const T* hidden, T* d_query, T* d_v) const {
    if (scoring == Scoring::dot) return add_scaled(d_query, d_score, key, width);
    const Vec<T> factor(d_score);
    for_lanes_peeled<T>(width, [=, *this](Lanes<T> lanes) {
      const Vec<T> y = lanes.load(hidden);
      const Vec<T> slope = scoring == Scoring::tanh ? tanh_slope(y) : relu_slope(y);
      lanes.store(d_query, fused_multiply_add(factor * lanes.load(v), slope, lanes.load(d_query)));
      if (d_v) lanes.store(d_v, fused_multiply_add(factor, y, lanes.load(d_v)));
    });
  }

  /// The same for a key. Its turn comes after all the steps, so the activation is recomputed.
  [[gnu::noinline]] void add_key_gradient(T d_score, const T* query, const T* key, T* d_key) const {
    if (scoring == Scoring::dot) return add_scaled(d_key, d_score, query, width);
    const Vec<T> factor(d_score);
    for_each_activation(query, key, [=, factors = v](Lanes<T> lanes, Vec<T> /*y*/, Vec<T> slope) {
      lanes.store(d_key, fused_multiply_add(factor * lanes.load(factors), slope, lanes.load(d_key)));
    });
  }

 private:
  static Vec<T> tanh_slope(Vec<T> y) { return Vec<T>(T{1}) - y * y; }
  static Vec<T> relu_slope(Vec<T> y) { return xsimd::select(y > Vec<T>(T{0}), Vec<T>(T{1}), Vec<T>(T{0})); }

  static void fetch(Soon soon, Lanes<T> lanes) {
    for (const T* wanted : soon) __builtin_prefetch(wanted + lanes.at, 0, 2);
  }

  /// Calls `f(lanes, activation, its slope)`.
  template <class F>
  [[gnu::always_inline]] void for_each_activation(const T* query, const T* key, const F& f) const {
    if (scoring == Scoring::tanh) {
      return for_lanes_peeled<T>(width, [=](Lanes<T> lanes) {
        const Vec<T> y = math::tanh(lanes.load(query) + lanes.load(key));
        f(lanes, y, tanh_slope(y));
      });
    }
    for_lanes<T>(width, [=](Lanes<T> lanes) {
      const Vec<T> y = math::at_least(lanes.load(query) + lanes.load(key), T{0});
      f(lanes, y, relu_slope(y));
    });
  }
};

}  // namespace skipgrad::detail
