#pragma once

// The kernels of additive attention: how a query scores keys, and the gradients of that. All vectors are [width].

#include "skipgrad/detail/cpu/kernels/attention/blocks.hpp"
#include "skipgrad/detail/cpu/kernels/math/math.hpp"
#include "skipgrad/detail/primitives/attention/sizes.hpp"

namespace skipgrad::detail {

template <class T>
struct Scorer {
  Scoring scoring;
  Index width;
  const T* v;
};

namespace SKIPGRAD_SET {

template <class T, std::size_t N>
[[gnu::always_inline]] inline Block<T> activation(Scoring scoring, const std::array<Lanes<T>, N>& block, const T* query,
                                                  const T* key) {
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
template <class T, class F>
[[gnu::always_inline]] inline void sum_slopes(const Scorer<T> s, std::span<const Term<T>> terms, T* out,
                                              const F& activation_of) {
  const Vec<T> zero(T{0});
  const Vec<T> one(T{1});
  for_blocks<T>(s.width, [&, s](const auto& block) {
    Block<T> sums = zero_block<T>();
    for (const Term<T>& term : terms) {
      const Block<T> y = activation_of(block, term.vector);
      each(block, [&](auto i) {
        const Vec<T> slope = s.scoring == Scoring::tanh ? one - y[i] * y[i] : xsimd::select(y[i] > zero, one, zero);
        sums[i] = fused_multiply_add(Vec<T>(term.factor), slope, sums[i]);
      });
    }
    each(block, [&](auto i) { block[i].store(out, sums[i] * block[i].load(s.v)); });
  });
}

/// Writes the activation of query + key, except for Scoring::dot, which has none. The memory outgrows the cache and is
/// read once a step, so it fetches [width] of each of `soon` meanwhile.
template <class T>
[[gnu::noinline]] void activate(const Scorer<T>& scorer, const T* query, const T* key, T* hidden,
                                std::array<const T*, 2> soon) {
  if (scorer.scoring == Scoring::dot) return;
  for_blocks<T>(scorer.width, [=, scoring = scorer.scoring](const auto& block) {
    each(block, [&](auto i) {
      for (const T* wanted : soon) __builtin_prefetch(wanted + block[i].at, 0, 2);
    });
    const Block<T> y = activation(scoring, block, query, key);
    each(block, [&](auto i) { block[i].store(hidden, y[i]); });
  });
}

/// Each term is a score's cotangent with its activation, or for Scoring::dot with its key. `d_v` may be null.
template <class T>
void query_gradient(const Scorer<T>& s, std::span<const Term<T>> terms, T* d_query, T* d_v) {
  if (d_v) weighted_sum(s.scoring == Scoring::dot ? terms.first(0) : terms, s.width, d_v);
  if (s.scoring == Scoring::dot) return weighted_sum(terms, s.width, d_query);
  sum_slopes(s, terms, d_query, [](const auto& block, const T* hidden) {
    Block<T> y;
    each(block, [&](auto i) { y[i] = block[i].load(hidden); });
    return y;
  });
}

/// Each term is a score's cotangent with its query. This comes after all the steps, so it recomputes the activations.
template <class T>
void key_gradient(const Scorer<T>& s, std::span<const Term<T>> terms, const T* key, T* d_key) {
  if (s.scoring == Scoring::dot) return weighted_sum(terms, s.width, d_key);
  sum_slopes(s, terms, d_key, [=, scoring = s.scoring](const auto& block, const T* query) {
    return activation(scoring, block, query, key);
  });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(activate);
SKIPGRAD_KERNEL(query_gradient);
SKIPGRAD_KERNEL(key_gradient);

}  // namespace skipgrad::detail
