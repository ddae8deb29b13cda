#pragma once

// Attention to a cache of keys and values, and to the new ones. The cache is a state, which takes them only when the
// call has succeeded. Inside a loop they stay where they were made, and a path says which of them each row has.

#include "skipgrad/detail/primitives/attention/heads.hpp"
#include "skipgrad/detail/primitives/attention/positions.hpp"
#include "skipgrad/detail/primitives/effects/state.hpp"
#include "skipgrad/detail/primitives/indexing/lookup.hpp"

namespace skipgrad::detail {

/// Inputs: [rows] lengths, and [rows, steps] flags. Results: each step's position, and the new lengths.
struct Append {
  static constexpr const char* kName = "append";
  static constexpr Traits kTraits{.merges = true};
  Index capacity;
  SKIPGRAD_ATTRIBUTES(capacity)
};

/// The positions of the live steps of `x`, and the lengths after them.
inline std::pair<Value, Value> append(Value lengths, Value x, Index capacity) {
  const Shape tokens = x.shape().without(-1);
  if (x.rank() < 3 || tokens.without(-1) != lengths.shape())
    fail("KeyValueCache", {"the input is ", x.shape(), ", but the cache has the rows ", lengths.shape(),
                           ". Pad the batch with dead rows."});
  const Mask live = live_rows(x, tokens.rank()) & lengths.live();
  const Value positions = emit(
      Append{capacity}, {tokens, DType::i32},
      {.operands = {zero_fill(lengths), spread(live, tokens)}, .live = lengths.live(), .row_axes = lengths.rank()});
  return {restrict(positions, live),
          positions.node().results.size() > 1 ? positions.result(1) : emit_result(positions, lengths.type())};
}

/// Writes into a path the id of its row at this step. Inputs: the path, and the lengths before and after the step.
struct ExtendPath {
  static constexpr const char* kName = "extend_path";
};

inline Value extend_path(Value path, Value before, Value after) {
  const Mask live = path.live() & after.live();
  return emit(ExtendPath{}, path.type(),
              {.operands = {path, zero_fill(before), zero_fill(restrict(after, live))},
               .live = live,
               .row_axes = before.rank(),
               .frame = scope().frame});
}

/// It has no gradient.
struct AttendCached : ByQueries {
  static constexpr const char* kName = "attention_with_cache";

  std::optional<Mask> needs(Value result, int input, Mask demand) const {
    if (input == kQueries) return std::nullopt;
    if (input == kKeys || input == kValues) return has_path ? kAll : any_over(demand, result.shape(), rows);
    return any_over(any_over(demand, result.shape(), rows), rows,
                    input == kCachedKeys || input == kCachedValues ? Shape{} : result.input(input).shape());
  }

  int source_axis(Value /*result*/, int input, int axis) const {
    const bool has_rows = input != kCachedKeys && input != kCachedValues;
    return (has_rows && axis < rows.rank()) || (input == kQueries && axis == rows.rank()) ? axis : -1;
  }
  bool mixes(Value /*result*/, int input, int axis) const { return axis >= rows.rank() + (input == kQueries ? 1 : 0); }
};

/// What one layer is given of a cache.
struct CachedLayer {
  SlotPtr keys;  // [rows * capacity, features]
  SlotPtr values;
  Index capacity;
  Value lengths;    // before the new steps
  Value positions;  // of those
  Value path{};     // in a loop
};

/// The operands are live on the same whole steps.
inline Value attend_cached(Value queries, Value keys, Value values, const AttentionRule& rule,
                           const CachedLayer& cache) {
  const int axis = queries.rank() - 2;
  const Shape tokens = queries.shape().without(-1);
  if (keys.shape()[-1] != cache.keys->shape[1])
    fail("KeyValueCache", {"it was made for another layer: its keys have ", cache.keys->shape[1], " features, not ",
                           keys.shape()[-1], "."});
  const Mask live = cache.positions.live();
  const auto given = [&](Value x) {
    x = by_positions(restrict(x, live));
    return cache.path ? Operand{in_frame(x, scope().frame), Read::history} : looked_up(x);
  };
  const HeadSizes sizes{rule.heads, rule.key_heads, queries.shape()[-1] / rule.heads,
                        values.shape()[-1] / rule.key_heads};
  const AttendCached op{{{sizes,
                          tokens.without(-1),
                          tokens[-1],
                          tokens[-1],
                          rule.scale,
                          rule.causal,
                          rule.window,
                          0,
                          {},
                          true,
                          false,
                          false,
                          cache.capacity,
                          static_cast<bool>(cache.path)}}};
  const Operand nothing = unread(value_of(kAll));
  const Value context =
      emit(op, queries.type(),
           {.operands = {by_positions(restrict(queries, live)), given(keys), given(values),
                         looked_up(spread(live, tokens)), looked_up(cache.positions), nothing, nothing,
                         looked_up(pending_state(cache.keys)), looked_up(pending_state(cache.values)),
                         looked_up(zero_fill(cache.lengths)), cache.path ? looked_up(cache.path) : nothing},
            .live = live,
            .row_axes = axis + 1});
  emit_result(context, {queries.shape().with(-1, rule.heads * MultiheadOp::kSummarySize), queries.dtype()});
  return context;
}

/// Where the new steps go in a layer's tables.
inline Value cache_ids(Value positions, Index capacity) {
  const Value firsts = unsqueeze(numbered(positions.shape()[0]), 1) * static_cast<double>(capacity);
  return reshape(positions + firsts, {positions.shape().size()});
}

inline void append_rows(const SlotPtr& table, Value ids, Value tokens) {
  update_state(table, replace_rows(pending_state(table), ids,
                                   stop_gradient(reshape(tokens, {ids.shape()[0], tokens.shape()[-1]}))));
}

}  // namespace skipgrad::detail
