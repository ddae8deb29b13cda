#pragma once

// Attention for one query at a time. It touches no hidden pair, so it also recomputes the results of flash attention
// that are not finite.

#include "skipgrad/detail/cpu/kernels/attention/flash_inputs.hpp"
#include "skipgrad/detail/cpu/kernels/rows/softmax.hpp"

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
    if (bias_) h.bias(head, q, bias_);
    const T* query = q.query + head * h.width;
    for_lanes<T>(count_, [&](Lanes<T> own) {
      const Vec<T> scores =
          dots(query, h.keys + q.keys.begin + own.at, own.count, count_ - own.at - own.count) * h.scale;
      const Vec<T> bias = bias_ ? own.load(bias_, h.hidden) : Vec<T>(T{0});
      const auto hidden = bias == Vec<T>(h.hidden);
      own.store(scores_, xsimd::select(hidden, Vec<T>(kMinusInfinity<T>), scores + bias));
      sees_any_ = sees_any_ || !xsimd::all(hidden);
    });
  }

  [[gnu::noinline]] void attend() const {
    const T top = sees_any_ ? largest(scores_, count_) : 0;
    const T inverse_total = sees_any_ ? 1 / sum_exponentials(scores_, count_, top, scores_) : 0;
    if (q_.summary) q_.summary[head_] = {top, inverse_total};
    for (Index i = 0; h_.draws && i < count_; ++i) scores_[i] *= kept(i);
    const KeyToken<T>* const keys = h_.keys + q_.keys.begin;
    const T* const weights = scores_;
    const Index count = count_;
    for (Index at = 0, width = h_.value_width; at < width; at += 2 * kLanes<T>) {
      const Lanes<T> front{at, std::min(kLanes<T>, width - at)};
      const Lanes<T> back{at + front.count, std::min(kLanes<T>, width - at - front.count)};
      const Index offset = h_.index * width;
      std::array<Vec<T>, 2> sums{Vec<T>(T{0}), Vec<T>(T{0})};
      for (Index i = 0; i < count; ++i) {
        if (at == 0 && head_ == 0) fetch(keys[std::min(i + kAhead, count - 1)].value, h_.key_heads * width);
        if (is_hidden(i)) continue;
        sums[0] = fused_multiply_add(Vec<T>(weights[i]), front.load(keys[i].value + offset), sums[0]);
        sums[1] = fused_multiply_add(Vec<T>(weights[i]), back.load(keys[i].value + offset), sums[1]);
      }
      front.store(q_.context + head_ * width, sums[0] * inverse_total);
      back.store(q_.context + head_ * width, sums[1] * inverse_total);
    }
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
  static constexpr Index kAhead = 8;  // tokens

  /// The first head fetches whole tokens for all, as memory is far slower when it is read in strides.
  [[gnu::always_inline]] static void fetch(const T* from, Index count) {
    for (Index at = 0; at < count; at += kAlignment / Index{sizeof(T)}) __builtin_prefetch(from + at, 0, 2);
  }

  /// With up to a vector's worth of keys, which `more` follow.
  [[gnu::always_inline]] Vec<T> dots(const T* query, const KeyToken<T>* keys, Index count, Index more) const {
    const Index width = h_.width;
    const Index offset = h_.index * width;

    std::array<Vec<T>, kLanes<T>> sums;
    for (Index i = 0; i < kLanes<T>; ++i) {
      if (head_ == 0 && i + kAhead < count + more) fetch(keys[i + kAhead].key, h_.key_heads * width);
      Vec<T> sum(T{0});
      for (Index at = 0; at < width && i < count; at += kLanes<T>) {
        const Lanes<T> lanes{at, std::min(kLanes<T>, width - at)};
        sum = fused_multiply_add(lanes.load(query), lanes.load(keys[i].key + offset), sum);
      }
      sums[i] = sum;
    }
    return sum_each<T>(sums, std::make_index_sequence<kLanes<T>>());
  }

  bool is_hidden(Index i) const { return bias_ && bias_[i] == h_.hidden; }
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
