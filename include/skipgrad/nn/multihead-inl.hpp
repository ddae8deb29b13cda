#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/multihead.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

SKIPGRAD_API AttentionRule rule_for(const char* op, Value queries, Value keys, Value values,
                                    const DotProductOptions& options) {
  if (queries.rank() < 2 || keys.rank() != queries.rank() || values.rank() != queries.rank())
    fail(op,
         {queries.shape(), ", ", keys.shape(), " and ", values.shape(), " must all be [rows..., steps, features]."});
  if (options.window.value_or(1) < 1) fail(op, {"the window must be at least 1, not ", *options.window, "."});
  const Index heads = options.heads.value_or(1);
  AttentionRule rule{.heads = heads,
                     .key_heads = options.key_heads.value_or(heads),
                     .shows_heads = options.heads.has_value(),
                     .causal = options.causal,
                     .window = options.window.value_or(0),
                     .dropout = options.dropout};
  check_heads(op, queries.shape(), keys.shape(), values.shape(), rule);
  rule.scale = options.scale.value_or(std::sqrt(static_cast<double>(heads) / static_cast<double>(queries.shape()[-1])));
  return rule;
}

SKIPGRAD_API Value attend_with(Value queries, Value keys, Value values, const DotProductOptions& options,
                               CacheStep& step) {
  const AttentionRule rule = rule_for("KeyValueCache", queries, keys, values, options);
  if (options.rotary) {
    queries = rotary(queries, step.positions, rule.heads, options.rotary->base, options.rotary->interleaved);
    keys = rotary(keys, step.positions, rule.key_heads, options.rotary->base, options.rotary->interleaved);
  }
  const SlotPtr* tables = &step.tables().tables[2 * step.layer++];
  const Value context =
      attend_cached(queries, keys, values, rule,
                    {tables[0], tables[1], step.tables().capacity, step.lengths, step.positions, step.path});
  if (step.ids) {
    append_rows(tables[0], step.ids, keys);
    append_rows(tables[1], step.ids, values);
  }
  return context;
}

SKIPGRAD_API std::pair<Value, Value> attend_with(const char* op, Value queries, Value keys, Value values,
                                                 const DotProductOptions& options, Value mask, Value bias) {
  AttentionRule rule = rule_for(op, queries, keys, values, options);
  rule.pairs = mask;
  rule.bias = bias;
  if (rule.dropout > 0 && !is_training()) rule.dropout = 0;
  if (rule.causal || rule.window > 0)
    rule.places = (options.align == Align::last ? places_from_end : places_from_start)(queries, keys, values);
  if (options.rotary) {
    const Value own = live_positions(queries);
    const Value positions = options.align == Align::last ? own + (live_steps(keys) - live_steps(queries)) : own;
    queries = rotary(queries, positions, rule.heads, options.rotary->base, options.rotary->interleaved);
    keys = rotary(keys, {}, rule.key_heads, options.rotary->base, options.rotary->interleaved);
  }
  return attend_heads(op, queries, keys, values, rule);
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
