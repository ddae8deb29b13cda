#pragma once

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/state.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/attention/cache.hpp"
#endif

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
  Var<int> positions(const Var<U>& steps) const {
    return Var<int>(detail::CacheStep(tables_, steps, 0).positions);
  }

  /// Where a loop starts: from what the cache holds, with what this function has added so far.
  CachePath path() const { return tables_.path(); }

  /// For the library's own layers.
  const detail::CacheTables& tables() const { return tables_; }

 private:
  detail::CacheTables tables_;
};

#if SKIPGRAD_DEFINITIONS

namespace detail {

SKIPGRAD_FUNC CacheTables::CacheTables(const View& view, DType dtype, Index rows, Index own_capacity, Index layers,
                                       Index features)
    : capacity(own_capacity) {
  require_positive("KeyValueCache", {rows, capacity, layers, features});
  require_fits_int("KeyValueCache", static_cast<double>(rows) * static_cast<double>(capacity));
  const auto add = [&](const std::string& name, const Type& type) {
    SlotPtr slot = view.add(name, type.dtype, type.shape, nullptr, true);
    zero_bytes(slot->write().data(), slot->bytes());
    slot->is_carried = true;
    slot->must_stay_finite = false;  // a step that was withheld would leave a stale one in its place
    return slot;
  };
  lengths = add("lengths", {{rows}, DType::i32});
  for (Index i = 0; i < 2 * layers; ++i)
    tables.push_back(add(join({i % 2 == 0 ? "keys." : "values.", i / 2}), {{rows * capacity, features}, dtype}));
}

SKIPGRAD_INLINE void CacheTables::reset(const Tensor<bool>& which) const {
  if (which.shape() != lengths->shape)
    fail("KeyValueCache", {"reset needs a flag for each of ", lengths->shape, " rows, not ", which.shape(), "."});
  for (Index row = 0; row < which.size(); ++row) lengths->write().as<int>()[row] *= which(row) ? 0 : 1;
}

SKIPGRAD_FUNC void CacheTables::reset(Value which) const {
  update_state(lengths, restrict(full(DType::i32, lengths->shape, 0), mask_for("reset", which, lengths->shape)));
}

SKIPGRAD_FUNC Value CacheTables::pending_lengths() const { return pending_state(lengths); }

SKIPGRAD_FUNC CachePath CacheTables::path() const {
  return {Var<int>(full(DType::i32, lengths->shape + Shape{capacity}, -1)), Var<int>(pending_lengths())};
}

SKIPGRAD_FUNC void CacheStep::claim(const SlotPtr& weight) const {
  Slot& keys = *cache_.tables[2 * layer];
  if (const auto owner = keys.filled_by.lock(); owner && owner != weight) {
    fail("KeyValueCache", {"\"", keys.name, "\" holds the keys of \"", owner->name, "\", so \"", weight->name,
                           "\" cannot use it. Give each layer a cache of its own."});
  }
  if (keys.filled_by.expired()) keys.filled_by = weight;
}

SKIPGRAD_FUNC CacheStep::CacheStep(const CacheTables& cache, Value x, Index layers, const CachePath* given)
    : lengths(given ? Value(given->lengths) : cache.pending_lengths()), cache_(cache) {
  if (x.rank() == 2 && layers == 0) x = unsqueeze(x, 2);  // ids
  if (layers > 0 && 2 * layers != std::ssize(cache.tables))
    fail("KeyValueCache", {"it was made for ", cache.tables.size() / 2, " layers, not ", layers, "."});
  if (!given && graph().frame != kTopFrame)
    fail("KeyValueCache", {"inside a loop, carry cache.path() and give it to the layer."});
  if (given) {
    const bool is_one_step_per_row = x.rank() >= 3 && x.shape()[-2] == 1 && x.shape()[0] == cache.lengths->shape[0];
    const bool is_in_loop = graph().frame != kTopFrame;
    if (!is_one_step_per_row || !is_in_loop)
      fail("KeyValueCache", {"a path takes one step of [", cache.lengths->shape[0],
                             ", ..., 1, features] in each step of a loop, not ", x.shape(), "."});
  }
  const auto [places, after] = append(lengths, x, cache.capacity);
  positions = places;
  if (given) {
    path = given->steps;
    next_ = {Var<int>(extend_path(path, lengths, after)), Var<int>(after)};
  } else if (layers > 0) {
    ids = cache_ids(positions, cache.capacity);
    update_state(cache.lengths, after);
  }
}

}  // namespace detail

#endif

}  // namespace skipgrad
