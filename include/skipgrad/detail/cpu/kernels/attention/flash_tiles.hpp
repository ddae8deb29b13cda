#pragma once

// Flash attention: scores in tiles, with an online softmax. A tile is [keys, queries], one panel wide: each query has a
// lane, so its maximum and its sum need no shuffle, and the tile is already packed as the right operand of the next
// GEMM. The backward pass computes each tile again.

#include "skipgrad/detail/cpu/kernels/attention/flash_memory.hpp"
#include "skipgrad/detail/cpu/kernels/attention/flash_rows.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/gemm.hpp"
#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"

namespace skipgrad::detail {
namespace SKIPGRAD_SET {

inline constexpr Index kFewestTileQueries = 4;

template <class T>
[[gnu::always_inline]] inline void copy_row(const T* from, Index count, T* to) {
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(to, lanes.load(from)); });
}

/// Some adjacent queries of one head.
template <class T>
class QueryTiles {
 public:
  [[gnu::noinline]] QueryTiles(const KeyHead<T>& h, const TileMemory<T>& m, Index head, Range queries)
      : h_(h),
        m_(m),
        head_(head),
        q_(h.queries + queries.begin),
        count_(queries.size()),
        lanes_(round_up(count_, kLanes<T>)),
        seen_{h.key_count, 0},
        seen_by_all_{0, h.key_count} {
    for (Index i = 0; i < lanes_; ++i) {
      const Range own = q_[std::min(i, count_ - 1)].keys;
      if (own.size() > 0) seen_ = {std::min(seen_.begin, own.begin), std::max(seen_.end, own.end)};
      seen_by_all_ = {std::max(seen_by_all_.begin, own.begin), std::min(seen_by_all_.end, own.end)};
      draws_[i] = h.draws && i < count_ ? h.draws(head, q_[i]) : 0;
    }
    for (Index i = 0; h.bias && i < count_; ++i) h.bias(head, q_[i], m.biases + i * m.bias_room + q_[i].keys.begin);
    to_lanes(&QueryToken<T>::query, h.width, h.scale, m.queries);
  }

  /// Returns the pairs that it computed.
  [[gnu::noinline]] Index attend() const {
    PerQuery tops;
    PerQuery totals{};
    tops.fill(std::numeric_limits<T>::lowest());
    bool is_first = true;

    const Index pairs = for_each_tile([&](Range keys) {
      if (h_.draws) draw(keys);
      for (Index lane = 0; lane < lanes_; lane += kLanes<T>) {
        const Vec<T> before = load(tops.data() + lane);
        const Vec<T> top = xsimd::max(before, largest_in(m_.scores + lane, keys.size()));
        const Vec<T> shrink = math::exp_of_negative(before - top);
        Vec<T> sum(T{0});
        for (Index at = lane, end = keys.size() * lanes_, stride = lanes_; at < end; at += stride) {
          const Vec<T> term = math::exp_of_negative(load(m_.scores + at) - top);
          term.store_unaligned(m_.scores + at);
          sum += term;
        }
        top.store_unaligned(tops.data() + lane);
        fused_multiply_add(load(totals.data() + lane), shrink, sum).store_unaligned(totals.data() + lane);
        if (is_first || xsimd::all(top == before)) continue;
        for (Index at = lane; at < h_.value_width * lanes_; at += lanes_)
          (load(m_.total + at) * shrink).store_unaligned(m_.total + at);
      }
      if (h_.draws) drop(m_.scores, keys);
      add_over_keys(m_.values, h_.value_width, keys, m_.scores, std::exchange(is_first, false));
    });
    for (Index i = 0; i < lanes_; ++i) totals[i] = 1 / totals[i];  // not finite if it saw nothing
    from_lanes(h_.value_width, totals, [&](Index i) { return q_[i].context + head_ * h_.value_width; });
    for (Index i = 0; i < count_; ++i) {
      if (q_[i].summary) q_[i].summary[head_] = {tops[i], totals[i]};
      if (!are_finite(q_[i].context + head_ * h_.value_width, h_.value_width))
        QueryRow<T>(h_, head_, q_[i], m_.line).attend();
    }
    return pairs;
  }

  /// Writes the queries' gradients, and adds to TileMemory's of the keys and values.
  [[gnu::noinline]] Index add_gradients() const {
    PerQuery tops{};
    PerQuery inverse_totals{};
    PerQuery alongs{};
    for (Index i = 0, offset = head_ * h_.value_width; i < count_; ++i) {
      tops[i] = q_[i].summary[head_].top;
      inverse_totals[i] = q_[i].summary[head_].inverse_total;
      alongs[i] = short_dot(q_[i].cotangent + offset, q_[i].context + offset, h_.value_width);
    }
    to_lanes(&QueryToken<T>::cotangent, h_.value_width, 1, m_.cotangents);
    to_query_panels(&QueryToken<T>::query, h_.width, h_.scale, m_.query_panels);
    to_query_panels(&QueryToken<T>::cotangent, h_.value_width, 1, m_.cotangent_panels);
    zero_bytes(m_.total, h_.width * lanes_ * Index{sizeof(T)});
    const Index pairs = for_each_tile([&](Range keys) {
      over_features(m_.values, h_.value_width, keys, m_.cotangents, nullptr, m_.d_scores);
      if (h_.draws) {
        draw(keys);
        drop(m_.d_scores, keys);
      }
      for (Index lane = 0; lane < lanes_; lane += kLanes<T>) {
        const Vec<T> top = load(tops.data() + lane);
        const Vec<T> inverse_total = load(inverse_totals.data() + lane);
        const Vec<T> along = load(alongs.data() + lane);
        T* const scores = m_.scores;
        T* const d_scores = m_.d_scores;
        for (Index at = lane, end = keys.size() * lanes_, stride = lanes_; at < end; at += stride) {
          const Vec<T> weight = math::exp_of_negative(load(scores + at) - top) * inverse_total;
          weight.store_unaligned(scores + at);
          (weight * (load(d_scores + at) - along)).store_unaligned(d_scores + at);
        }
      }
      if (h_.draws) drop(m_.scores, keys);
      add_over_queries(m_.scores, keys, m_.cotangent_panels, h_.value_width, m_.d_values);
      add_over_queries(m_.d_scores, keys, m_.query_panels, h_.width, m_.d_keys);
      add_over_keys(m_.keys, h_.width, keys, m_.d_scores, false);
      for (Index i = 0; h_.d_scores && i < count_; ++i) {
        for (Index key = keys.begin; key < keys.end; ++key)
          h_.d_score(head_, q_[i], key) = m_.d_scores[(key - keys.begin) * lanes_ + i];
      }
    });
    tops.fill(h_.scale);
    from_lanes(h_.width, tops, [&](Index i) { return h_.d_query(head_, q_[i]); });
    return pairs;
  }

  bool has_finite_gradient() const { return are_finite(m_.total, h_.width * lanes_); }

 private:
  using PerQuery = std::array<T, kPanel<T>>;
  using Square = std::array<Vec<T>, kLanes<T>>;
  using Member = const T* QueryToken<T>::*;

  [[gnu::always_inline]] static Vec<T> load(const T* from) { return Vec<T>::load_unaligned(from); }

  /// Calls `f(keys)` for each tile with a pair to see, once its scores are there.
  template <class F>
  [[gnu::always_inline]] Index for_each_tile(const F& f) const {
    Index pairs = 0;
    const Index each = round_up(even_share(seen_.size(), kTileKeys), 6);
    for (Index first = seen_.begin; first < seen_.end; first += each) {
      const Range keys{first, std::min(first + each, seen_.end)};
      if (!find_scores(keys)) continue;
      f(keys);
      pairs += keys.size() * count_;
    }
    return pairs;
  }

  [[gnu::noinline]] bool find_scores(Range keys) const {
    const bool is_plain = !h_.bias && keys.begin >= seen_by_all_.begin && keys.end <= seen_by_all_.end;
    if (h_.bias) turn_biases(keys);
    bool sees_any = is_plain;
    for (Index lane = 0; !is_plain && lane < lanes_; lane += kLanes<T>) {
      std::array<std::array<T, kLanes<T>>, 2> bounds{};  // from the tile's first key, so that they are exact
      for (Index i = lane; i < std::min(count_, lane + kLanes<T>); ++i) {
        bounds[0][i - lane] = static_cast<T>(q_[i].keys.begin - keys.begin);
        bounds[1][i - lane] = static_cast<T>(q_[i].keys.end - keys.begin);
      }
      const Vec<T> hidden(kMinusInfinity<T>);
      const Vec<T> marker(h_.hidden);
      const bool has_bias = static_cast<bool>(h_.bias);
      auto seen = hidden != hidden;  // NOLINT(misc-redundant-expression)
      Vec<T> key(T{0});
      for (Index at = lane; at < keys.size() * lanes_; at += lanes_, key += T{1}) {
        const Vec<T> extra = has_bias ? load(m_.extra + at) : Vec<T>(T{0});
        const auto is_seen = (key >= load(bounds[0].data())) & (key < load(bounds[1].data())) & ~(extra == marker);
        xsimd::select(is_seen, extra, hidden).store_unaligned(m_.extra + at);
        seen = seen | is_seen;
      }
      sees_any = sees_any || xsimd::any(seen);
    }
    if (sees_any) over_features(m_.keys, h_.width, keys, m_.queries, is_plain ? nullptr : m_.extra, m_.scores);
    return sees_any;
  }

  /// Transposes the queries' biases into a tile. It holds anything for the keys outside a query's own.
  [[gnu::noinline]] void turn_biases(Range keys) const {
    for (Index lane = 0; lane < lanes_; lane += kLanes<T>) {
      for (Index first = 0; first < keys.size(); first += kLanes<T>) {
        Square square;
        for (Index i = 0; i < kLanes<T>; ++i)
          square[i] = load(m_.biases + (lane + i) * m_.bias_room + keys.begin + first);
        transpose(square);
        for (Index i = 0; i < std::min(kLanes<T>, keys.size() - first); ++i)
          square[i].store_unaligned(m_.extra + (first + i) * lanes_ + lane);
      }
    }
  }

  /// It may miss a NaN, which then shows in the sum.
  [[gnu::always_inline]] Vec<T> largest_in(const T* column, Index count) const {
    Vec<T> even = load(column);
    Vec<T> odd = load(column + (count - 1) * lanes_);
    for (Index i = 1; i + 1 < count; i += 2) {
      even = xsimd::max(even, load(column + i * lanes_));
      odd = xsimd::max(odd, load(column + (i + 1) * lanes_));
    }
    return xsimd::max(even, odd);
  }

  [[gnu::noinline]] void draw(Range keys) const {
    const Dropping<T> dropping(h_.dropout);
    for (Index key = keys.begin; key < keys.end; ++key) {
      const Index position = h_.keys[key].position;
      for (Index lane = 0; lane < lanes_; lane += kLanes<T>) {
        std::array<T, kLanes<T>> factors;
        for (Index i = 0; i < kLanes<T>; ++i) factors[i] = dropping.factor(draws_[lane + i], position);
        load(factors.data()).store_unaligned(m_.extra + (key - keys.begin) * lanes_ + lane);
      }
    }
  }

  [[gnu::noinline]] void drop(T* tile, Range keys) const {
    for (Index at = 0; at < keys.size() * lanes_; at += kLanes<T>)
      (load(tile + at) * load(m_.extra + at)).store_unaligned(tile + at);
  }

  [[gnu::noinline]] void multiply(Product<T> p) const {
    if (!p.start) {
      p.start = kZeros<T>.data();
      p.start_stride = 0;
    }
    if (h_.multiply_rounded) {
      h_.multiply_rounded(p, *h_.upcoming);
    } else {
      multiply_panel(p, *h_.upcoming);
    }
  }

  /// tile = start + rows[keys, width] x right[width, lanes].
  void over_features(const T* rows, Index width, Range keys, const T* right, const T* start, T* tile) const {
    multiply({keys.size(), width, lanes_, rows + keys.begin * row_room<T>(width), row_room<T>(width), 1, right, start,
              lanes_, tile, lanes_});
  }

  /// total (+)= transpose(rows[keys, width]) x tile.
  void add_over_keys(const T* rows, Index width, Range keys, const T* tile, bool is_first) const {
    multiply({width, keys.size(), lanes_, rows + keys.begin * row_room<T>(width), 1, row_room<T>(width), tile,
              is_first ? nullptr : m_.total, lanes_, m_.total, lanes_});
  }

  /// rows[keys, width] += tile x panels[queries, width].
  void add_over_queries(const T* tile, Range keys, const T* panels, Index width, T* rows) const {
    for (Index column = 0; column < width; column += kPanel<T>) {
      T* out = rows + keys.begin * width + column;
      multiply({keys.size(), count_, std::min(kPanel<T>, width - column), tile, lanes_, 1, panels + column * count_,
                out, width, out, width});
    }
  }

  /// to[width, lanes] = the transpose of the queries' rows, times a factor.
  [[gnu::noinline]] void to_lanes(Member rows, Index width, T factor, T* to) const {
    for (Index lane = 0; lane < lanes_; lane += kLanes<T>) {
      for_lanes<T>(width, [&](Lanes<T> features) {
        Square square;
        for (Index i = 0; i < kLanes<T>; ++i)
          square[i] = lane + i < count_ ? features.load(q_[lane + i].*rows + head_ * width) * factor : Vec<T>(T{0});
        transpose(square);
        for (Index i = 0; i < features.count; ++i) square[i].store_unaligned(to + (features.at + i) * lanes_ + lane);
      });
    }
  }

  /// The other way, from `total` to `row_of(query)`.
  template <class F>
  [[gnu::always_inline]] void from_lanes(Index width, const PerQuery& factors, const F& row_of) const {
    for (Index lane = 0; lane < lanes_; lane += kLanes<T>) {
      for (Index at = 0; at < width; at += kLanes<T>) {
        const Lanes<T> features{at, std::min(kLanes<T>, width - at)};
        Square square;
        for (Index i = 0; i < kLanes<T>; ++i)
          square[i] = load(m_.total + std::min(at + i, width - 1) * lanes_ + lane) * load(factors.data() + lane);
        transpose(square);
        for (Index i = lane; i < std::min(count_, lane + kLanes<T>); ++i) features.store(row_of(i), square[i - lane]);
      }
    }
  }

  [[gnu::noinline]] static void transpose(Square& square) {
    Square own = square;
    transpose_square<T>(own, std::make_index_sequence<kLanes<T>>());
    square = own;
  }

  [[gnu::noinline]] void to_query_panels(Member rows, Index width, T factor, T* to) const {
    for (Index column = 0; column < width; column += kPanel<T>) {
      const Index columns = std::min(kPanel<T>, width - column);
      for (Index i = 0; i < count_; ++i, to += round_up(columns, kLanes<T>)) {
        const T* from = q_[i].*rows + head_ * width + column;
        for_lanes<T>(columns, [&](Lanes<T> lanes) { (lanes.load(from) * factor).store_unaligned(to + lanes.at); });
      }
    }
  }

  const KeyHead<T>& h_;
  const TileMemory<T>& m_;
  Index head_;
  const QueryToken<T>* q_;
  Index count_;
  Index lanes_;
  Range seen_;  // by any query
  Range seen_by_all_;
  std::array<std::uint64_t, kPanel<T>> draws_;
};

/// Calls `f(head, queries)` for each panel of queries, once the keys and values are side by side.
template <class T, class F>
[[gnu::always_inline]] inline Index for_each_panel(const KeyHead<T>& h, const TileMemory<T>& m, const F& f) {
  Range seen{h.key_count, 0};
  for (Index i = 0; i < h.query_count; ++i)
    seen = {std::min(seen.begin, h.queries[i].keys.begin), std::max(seen.end, h.queries[i].keys.end)};
  for (Index i = seen.begin; i < seen.end; ++i) {
    copy_row(h.key(i), h.width, m.keys + i * row_room<T>(h.width));
    copy_row(h.value(i), h.value_width, m.values + i * row_room<T>(h.value_width));
  }
  Index pairs = 0;
  const Index each = round_up(even_share(h.query_count, kPanel<T>), kLanes<T>);
  for (Index head = h.own_heads().begin; head < h.own_heads().end; ++head) {
    for (Index first = 0; first < h.query_count; first += each)
      pairs += f(QueryTiles<T>(h, m, head, {first, std::min(first + each, h.query_count)}));
  }
  return pairs;
}

template <class T>
[[gnu::noinline]] Index for_each_query_row(const KeyHead<T>& h, T* line, void (QueryRow<T>::*act)() const) {
  Index pairs = 0;
  for (Index head = h.own_heads().begin; head < h.own_heads().end; ++head) {
    for (Index i = 0; i < h.query_count; pairs += h.queries[i++].keys.size())
      (QueryRow<T>(h, head, h.queries[i], line).*act)();
  }
  return pairs;
}

/// In bytes.
template <class T>
Index head_scratch(const HeadSizes& sizes, Index keys, bool backward) {
  return TileMemory<T>(sizes, keys, backward, nullptr).size * Index{sizeof(T)};
}

/// These two return the pairs that they computed.
template <class T>
Index attend_head(const KeyHead<T>& h, T* scratch) {
  if (h.query_count < kFewestTileQueries) return for_each_query_row(h, scratch, &QueryRow<T>::attend);
  const TileMemory<T> m(h, h.key_count, false, scratch);
  return for_each_panel(h, m, [](const QueryTiles<T>& tiles) { return tiles.attend(); });
}

template <class T>
Index attend_head_backward(const KeyHead<T>& h, T* scratch) {
  constexpr Index kSize = sizeof(T);
  if (h.query_count >= kFewestTileQueries) {
    const TileMemory<T> m(h, h.key_count, true, scratch);
    zero_bytes(m.d_keys, h.key_count * h.width * kSize);
    zero_bytes(m.d_values, h.key_count * h.value_width * kSize);
    bool finite = true;
    const Index pairs = for_each_panel(h, m, [&](const QueryTiles<T>& tiles) {
      const Index own = tiles.add_gradients();
      finite = finite && tiles.has_finite_gradient();
      return own;
    });
    for (Index i = 0; i < h.key_count; ++i) {
      copy_row(m.d_keys + i * h.width, h.width, h.d_key(i));
      copy_row(m.d_values + i * h.value_width, h.value_width, h.d_value(i));
    }
    if (finite && are_finite(m.d_keys, h.key_count * h.width) && are_finite(m.d_values, h.key_count * h.value_width))
      return pairs;
  }
  for (Index i = 0; i < h.key_count; ++i) {
    zero_bytes(h.d_key(i), h.width * kSize);
    zero_bytes(h.d_value(i), h.value_width * kSize);
  }
  return for_each_query_row(h, scratch, &QueryRow<T>::add_gradients);
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(head_scratch);
SKIPGRAD_KERNEL(attend_head);
SKIPGRAD_KERNEL(attend_head_backward);

}  // namespace skipgrad::detail
