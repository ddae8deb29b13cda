#pragma once

// What the kernels of flash attention are given: the live tokens of one sequence, and one of its key heads.

#include "skipgrad/detail/cpu/kernels/gemm/lookahead.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/tile.hpp"
#include "skipgrad/detail/primitives/attention/sizes.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad::detail {

template <class T>
struct KeyToken {
  const T* key;    // [key heads, width]
  const T* value;  // [key heads, value_width]
  Index position;
};

/// What the backward pass needs of one query's softmax.
template <class T>
struct SoftmaxSummary {
  static constexpr Index kSize = 2;
  T top;
  T inverse_total;  // of exp(scores - top); 0 if it sees no key
};

template <class T>
struct QueryToken {
  const T* query;              // [heads, width]
  T* context;                  // [heads, value_width]
  SoftmaxSummary<T>* summary;  // [heads], or null
  const T* cotangent;          // [heads, value_width], in the backward pass
  Index position;
  Range keys;  // that causality, the window and the mask on pairs leave, among the KeyTokens
};

template <class T>
struct KeyHead : HeadSizes {
  Index index;
  T scale;
  const KeyToken<T>* keys;
  Index key_count;
  const QueryToken<T>* queries;
  Index query_count;

  /// If set, `(head, query, out)` writes what is added to the scores of that query's keys, or `hidden` for a pair that
  /// is not seen.
  Callback<void(Index, const QueryToken<T>&, T*)> bias{};
  T hidden = -std::numeric_limits<T>::infinity();
  /// If set, `(head, query)` is the key of that row of weights in the dropout.
  Callback<std::uint64_t(Index, const QueryToken<T>&)> draws{};
  T dropout = 0;
  Lookahead* upcoming = nullptr;  // the tokens of the next sequence
  void (*multiply_rounded)(const Product<T>&, Lookahead&) = nullptr;

  // The sequence's gradients, dense.
  Index steps = 0;
  Index positions = 0;
  T* d_queries = nullptr;  // [steps, heads, width]
  T* d_keys = nullptr;     // [positions, key heads, width]
  T* d_values = nullptr;   // [positions, key heads, value_width]
  T* d_scores = nullptr;   // [heads, steps, positions], or null

  Range own_heads() const { return {index * group(), (index + 1) * group()}; }
  const T* key(Index i) const { return keys[i].key + index * width; }
  const T* value(Index i) const { return keys[i].value + index * value_width; }
  T* d_query(Index head, const QueryToken<T>& q) const { return d_queries + (q.position * heads + head) * width; }
  T* d_key(Index i) const { return d_keys + (keys[i].position * key_heads + index) * width; }
  T* d_value(Index i) const { return d_values + (keys[i].position * key_heads + index) * value_width; }
  T& d_score(Index head, const QueryToken<T>& q, Index i) const {
    return d_scores[(head * steps + q.position) * positions + keys[i].position];
  }
};

}  // namespace skipgrad::detail
