#pragma once

// Attention for one query at a time. It touches no hidden pair, so it also mends what a tile made of values that are
// not finite.

#include "skipgrad/detail/kernels/heads.hpp"
#include "skipgrad/detail/kernels/softmax.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

template <class T>
[[gnu::noinline]] void add_scaled(T* total, const T* term, T factor, Index count) {
  for_lanes<T>(count, [&](Lanes<T> lanes) {
    lanes.store(total, fused_multiply_add(lanes.load(term), Vec<T>(factor), lanes.load(total)));
  });
}

/// A plain dot product, for the short vectors of a head.
template <class T>
[[gnu::always_inline]] inline T short_dot(const T* a, const T* b, Index count) {
  Vec<T> sum(T{0});
  for_lanes<T>(count, [&](Lanes<T> lanes) { sum = fused_multiply_add(lanes.load(a), lanes.load(b), sum); });
  return sum_lanes(sum);
}

/// One query's row of the weights. scratch: [2, keys].
template <class T>
class QueryRow {
 public:
  [[gnu::noinline]] QueryRow(const KeyHead<T>& h, Index head, const QueryToken<T>& q, T* scratch)
      : h_(h),
        head_(head),
        q_(q),
        count_(q.keys.size()),
        scores_(scratch),
        bias_(h.bias ? scratch + count_ : nullptr),
        draws_(h.draws ? h.draws(head, q) : 0),
        dropping_(h.dropout) {
    if (bias_) h.bias(head, q, q.keys, bias_, 1);
    const T* query = q.query + head * h.width;
    for (Index i = 0; i < count_; ++i) {
      scores_[i] = is_hidden(i) ? kMinusInfinity<T>
                                : short_dot(query, h.key(q.keys.begin + i), h.width) * h.scale + (bias_ ? bias_[i] : 0);
      sees_any_ = sees_any_ || !is_hidden(i);
    }
  }

  [[gnu::noinline]] void attend() const {
    const T top = sees_any_ ? largest(scores_, count_) : 0;
    const T inverse_total = sees_any_ ? 1 / sum_exponentials(scores_, count_, top, scores_) : 0;
    if (q_.summary) q_.summary[head_] = {top, inverse_total};
    for (Index i = 0; h_.draws && i < count_; ++i) scores_[i] *= kept(i);
    for_lanes<T>(h_.value_width, [&](Lanes<T> lanes) {
      Vec<T> even(T{0});  // two chains, so that neither waits long
      Vec<T> odd(T{0});
      for (Index i = 0; i < count_; ++i) {
        if (is_hidden(i)) continue;
        even =
            std::exchange(odd, fused_multiply_add(Vec<T>(scores_[i]), lanes.load(h_.value(q_.keys.begin + i)), even));
      }
      lanes.store(q_.context + head_ * h_.value_width, (even + odd) * inverse_total);
    });
  }

  /// Writes the query's gradient, and adds to those of the keys and values.
  [[gnu::noinline]] void add_gradients() const {
    const auto [top, inverse_total] = q_.summary[head_];
    sum_exponentials(scores_, count_, top, scores_);
    const T* cotangent = q_.cotangent + head_ * h_.value_width;
    const T along = short_dot(cotangent, q_.context + head_ * h_.value_width, h_.value_width);
    T* d_query = h_.d_query(head_, q_);
    zero_bytes(d_query, h_.width * Index{sizeof(T)});
    for (Index i = 0, key = q_.keys.begin; i < count_; ++i, ++key) {
      if (h_.d_scores) h_.d_score(head_, q_, key) = 0;
      if (is_hidden(i)) continue;
      const T weight = scores_[i] * inverse_total;
      const T factor = h_.draws ? kept(i) : 1;
      const T d_score = weight * (short_dot(cotangent, h_.value(key), h_.value_width) * factor - along);
      if (h_.d_scores) h_.d_score(head_, q_, key) = d_score;
      add_scaled(h_.d_value(key), cotangent, weight * factor, h_.value_width);
      add_scaled(h_.d_key(key), q_.query + head_ * h_.width, d_score * h_.scale, h_.width);
      add_scaled(d_query, h_.key(key), d_score * h_.scale, h_.width);
    }
  }

 private:
  bool is_hidden(Index i) const { return bias_ && bias_[i] == kMinusInfinity<T>; }
  T kept(Index i) const { return dropping_.factor(draws_, h_.keys[q_.keys.begin + i].position); }

  const KeyHead<T>& h_;
  Index head_;
  const QueryToken<T>& q_;
  Index count_;
  T* scores_;
  T* bias_;
  std::uint64_t draws_;
  Dropping<T> dropping_;
  bool sees_any_ = false;
};

}  // namespace skipgrad::detail::SKIPGRAD_SET
