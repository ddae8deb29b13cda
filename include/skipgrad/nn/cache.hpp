#pragma once

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/state.hpp"

namespace skipgrad {

/// What a row has added to a cache inside a loop. It is a tree, to be carried: beams that are reordered move only this.
struct CachePath {
  Var<int> steps;    ///< [rows..., capacity]
  Var<int> lengths;  ///< [rows...]: the position of the next step

  /// Makes it a tree.
  auto fields() const { return std::tuple{steps, lengths}; }
};

/// A layer's result with the path after it.
template <class T>
struct Continued {
  Var<T> outputs;  ///< [rows, steps, features]
  CachePath path;  ///< the path that was given, with the new steps on it

  /// Makes it a tree.
  auto fields() const { return std::tuple{outputs, path}; }
};

namespace detail {

/// All of a cache that does not depend on the scalar type.
struct CacheTables {
  Index capacity = 0;
  SlotPtr lengths;
  List<SlotPtr> tables;  // the keys and then the values of each layer

  CacheTables(const View& view, DType dtype, Index rows, Index own_capacity, Index layers, Index features);
  void reset(const Tensor<bool>& which) const;
  void reset(Value which) const;
  Value pending_lengths() const;
  CachePath path() const;
};

/// One call's use of a cache by the layers of a model, in order.
class CacheStep {
 public:
  /// Without a path, the cache takes the live steps of `x`. With no layers, this only finds their positions.
  CacheStep(const CacheTables& cache, Value x, Index layers, const CachePath* path = nullptr);

  const CacheTables& tables() const { return cache_; }
  const CachePath& next_path() const { return next_; }

  /// Makes the next tables those of the layer that has this weight, unless they are another's.
  void claim(const SlotPtr& weight) const;

  Value lengths;    // before the new steps
  Value positions;  // of those
  Value path;       // in a loop
  Value ids;        // outside one: their rows in the tables
  Index layer = 0;  // the next

 private:
  const CacheTables& cache_;
  CachePath next_;
};

}  // namespace detail

/// The keys and values of the steps that some attention layers have seen, for each of a fixed number of rows. A layer
/// makes one with `cache(parameters, rows, capacity)`. It passes no gradient.
template <class T>
class KeyValueCache {
 public:
  /// Room for `capacity` steps of each row, as States. A layer's `cache` makes one that fits it.
  KeyValueCache(const Parameters<T>& parameters, Index rows, Index capacity, Index layers, Index features)
      : tables_(detail::Access::view(parameters), detail::dtype_of<T>, rows, capacity, layers, features) {}

  /// The number of sequences.
  Index rows() const { return tables_.lengths->shape[0]; }
  /// The most steps that a row can hold.
  Index capacity() const { return tables_.capacity; }

  /// The steps that each row holds, between calls.
  Tensor<int> lengths() const { return State<int>(tables_.lengths).value(); }

  /// Empties rows between calls.
  void reset() const { reset(Tensor<bool>::ones({rows()})); }
  /// Empties the rows where `which`, [rows], is true.
  void reset(const Tensor<bool>& which) const { tables_.reset(which); }

  /// Empties the rows where `which`, [rows], is true, inside a function. Call it before the layers.
  void reset(const Var<bool>& which) const { tables_.reset(which); }

  /// For steps of [rows, steps, ...] that are about to be added, the position of each live one: for an Embedding.
  template <class U>
  Var<int> positions(const Var<U>& steps, Place place = caller()) const {
    const detail::At at(place);
    return Var<int>(detail::CacheStep(tables_, steps, 0).positions);
  }

  /// Where a loop starts: from what the cache holds, with what this function has added so far.
  CachePath path() const { return tables_.path(); }

  /// For the library's own layers.
  const detail::CacheTables& tables() const { return tables_; }

 private:
  detail::CacheTables tables_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/cache-inl.hpp"
#endif
