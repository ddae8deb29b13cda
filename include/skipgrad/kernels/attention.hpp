#pragma once

// How a query scores keys. All vectors are [width].

#include "skipgrad/kernels/blocks.hpp"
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

  /// Writes the activation of query + key, except for Scoring::dot, which has none.
  [[gnu::noinline]] void activate(const T* query, const T* key, T* hidden, Soon soon) const {
    if (scoring == Scoring::dot) return;
    for_blocks<T>(width, [=, self = *this](const auto& block) {
      each(block, [&](auto i) {
        for (const T* wanted : soon) __builtin_prefetch(wanted + block[i].at, 0, 2);
      });
      const Block<T> y = self.activation(block, query, key);
      each(block, [&](auto i) { block[i].store(hidden, y[i]); });
    });
  }

  T score(const T* query, const T* key, const T* hidden) const {
    return scoring == Scoring::dot ? block_dot(query, key, width) : block_dot(v, hidden, width);
  }

  /// Each term is a score's cotangent with its activation, or for Scoring::dot with its key. `d_v` may be null.
  [[gnu::noinline]] void query_gradient(std::span<const Term<T>> terms, T* d_query, T* d_v) const {
    if (d_v) weighted_sum(scoring == Scoring::dot ? terms.first(0) : terms, width, d_v);
    if (scoring == Scoring::dot) return weighted_sum(terms, width, d_query);
    sum_slopes(terms, d_query, [](const auto& block, const T* hidden) {
      Block<T> y;
      each(block, [&](auto i) { y[i] = block[i].load(hidden); });
      return y;
    });
  }

  /// Each term is a score's cotangent with its query. This comes after all the steps, so it recomputes the activations.
  [[gnu::noinline]] void key_gradient(std::span<const Term<T>> terms, const T* key, T* d_key) const {
    if (scoring == Scoring::dot) return weighted_sum(terms, width, d_key);
    sum_slopes(terms, d_key,
               [=, self = *this](const auto& block, const T* query) { return self.activation(block, query, key); });
  }

 private:
  template <std::size_t N>
  [[gnu::always_inline]] Block<T> activation(const std::array<Lanes<T>, N>& block, const T* query, const T* key) const {
    Block<T> y;
    each(block, [&](auto i) { y[i] = block[i].load(query) + block[i].load(key); });
    if (scoring == Scoring::tanh) {
      each(block, [&](auto i) { y[i] = math::tanh(y[i]); });
    } else {
      each(block, [&](auto i) { y[i] = math::at_least(y[i], T{0}); });
    }
    return y;
  }

  /// out = v * the sum of each factor times the slope at `activation_of(block, vector)`.
  template <class F>
  [[gnu::always_inline]] void sum_slopes(std::span<const Term<T>> terms, T* out, const F& activation_of) const {
    const Vec<T> zero(T{0});
    const Vec<T> one(T{1});
    for_blocks<T>(width, [&, *this](const auto& block) {
      Block<T> sums = zero_block<T>();
      for (const Term<T>& term : terms) {
        const Block<T> y = activation_of(block, term.vector);
        each(block, [&](auto i) {
          const Vec<T> slope = scoring == Scoring::tanh ? one - y[i] * y[i] : xsimd::select(y[i] > zero, one, zero);
          sums[i] = fused_multiply_add(Vec<T>(term.factor), slope, sums[i]);
        });
      }
      each(block, [&](auto i) { block[i].store(out, sums[i] * block[i].load(v)); });
    });
  }
};

}  // namespace skipgrad::detail
