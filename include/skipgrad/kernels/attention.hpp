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
  Scoring scoring;
  Index width;
  const T* v;

  [[gnu::noinline]] T score(const T* query, const T* key) const {
    if (scoring == Scoring::dot) return dot(query, key, width);
    return sum_over<T>(width, [*this, query, key](Lanes<T> lanes) {
      return lanes.load(v) * activation(lanes.load(query) + lanes.load(key));
    });
  }

  /// Adds `d_score` times the score's gradient to `d_own`, the cotangent of `own`, and to `d_v` unless that is null.
  /// The score is symmetric, so `own` may be the query or the key. The activation is recomputed, never stored.
  [[gnu::noinline]] void add_gradient(T d_score, const T* own, const T* other, T* d_own, T* d_v) const {
    if (scoring == Scoring::dot) return add_scaled(d_own, d_score, other, width);
    const Vec<T> factor(d_score);
    const Vec<T> zero(T{0});
    const Vec<T> one(T{1});
    for_lanes<T>(width, [=, *this](Lanes<T> lanes) {
      const Vec<T> y = activation(lanes.load(own) + lanes.load(other));
      const Vec<T> slope = scoring == Scoring::tanh ? one - y * y : xsimd::select(y > zero, one, zero);
      lanes.store(d_own, fused_multiply_add(factor * lanes.load(v), slope, lanes.load(d_own)));
      if (d_v) lanes.store(d_v, fused_multiply_add(factor, y, lanes.load(d_v)));
    });
  }

  [[gnu::always_inline]] Vec<T> activation(Vec<T> x) const {
    return scoring == Scoring::tanh ? math::tanh(x) : math::at_least(x, T{0});
  }
};

}  // namespace skipgrad::detail
