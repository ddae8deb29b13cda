#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/cache.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

SKIPGRAD_API CacheTables::CacheTables(const View& view, DType dtype, Index rows, Index own_capacity, Index layers,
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

SKIPGRAD_API void CacheTables::reset(const Tensor<bool>& which) const {
  if (which.shape() != lengths->shape)
    fail("KeyValueCache", {"reset needs a flag for each of ", lengths->shape, " rows, not ", which.shape(), "."});
  for (Index row = 0; row < which.size(); ++row) lengths->write().as<int>()[row] *= which(row) ? 0 : 1;
}

SKIPGRAD_API void CacheTables::reset(Value which) const {
  update_state(lengths, restrict(full(DType::i32, lengths->shape, 0), mask_for("reset", which, lengths->shape)));
}

SKIPGRAD_API Value CacheTables::pending_lengths() const { return pending_state(lengths); }

SKIPGRAD_API CachePath CacheTables::path() const {
  return {Var<int>(full(DType::i32, lengths->shape + Shape{capacity}, -1)), Var<int>(pending_lengths())};
}

SKIPGRAD_API void CacheStep::claim(const SlotPtr& weight) const {
  Slot& keys = *cache_.tables[2 * layer];
  if (const auto owner = keys.filled_by.lock(); owner && owner != weight) {
    fail("KeyValueCache", {"\"", keys.name, "\" holds the keys of \"", owner->name, "\", so \"", weight->name,
                           "\" cannot use it. Give each layer a cache of its own."});
  }
  if (keys.filled_by.expired()) keys.filled_by = weight;
}

SKIPGRAD_API CacheStep::CacheStep(const CacheTables& cache, Value x, Index layers, const CachePath* given)
    : lengths(given ? Value(given->lengths) : cache.pending_lengths()), cache_(cache) {
  if (x.rank() == 2 && layers == 0) x = unsqueeze(x, 2);  // ids
  if (layers > 0 && 2 * layers != std::ssize(cache.tables))
    fail("KeyValueCache", {"it was made for ", cache.tables.size() / 2, " layers, not ", layers, "."});
  if (!given && scope().frame != kTopFrame)
    fail("KeyValueCache", {"inside a loop, carry cache.path() and give it to the layer."});
  if (given) {
    const bool is_one_step_per_row = x.rank() >= 3 && x.shape()[-2] == 1 && x.shape()[0] == cache.lengths->shape[0];
    const bool is_in_loop = scope().frame != kTopFrame;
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

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
