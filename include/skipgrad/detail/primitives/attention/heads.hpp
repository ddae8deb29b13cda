#pragma once

// Dot-product attention with heads. Operands are [rows..., steps, heads * width], so no head is ever copied apart.

#include "skipgrad/detail/ir/axis_classes.hpp"
#include "skipgrad/detail/primitives/attention/additive.hpp"
#include "skipgrad/detail/primitives/entrywise/logic.hpp"
#include "skipgrad/detail/primitives/entrywise/random.hpp"
#include "skipgrad/detail/primitives/padding/alignment.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"

namespace skipgrad::detail {

/// What a call of dot-product attention asks for, beside its operands.
struct AttentionRule {
  Index heads = 1;
  Index key_heads = 1;
  bool shows_heads = false;  // the weights have an axis for them, as the pairs and the bias then do
  double scale = 1;
  bool causal = false;
  Index window = 0;  // for none
  double dropout = 0;
  Value places{};  // [rows..., steps]: each query's position among the keys, if that is not its own
  Value pairs{};
  Value bias{};
};

/// From [rows..., steps, own * width] to [rows..., heads, steps, width].
inline Value heads_apart(Value x, Index own, Index heads) {
  const Shape tokens = x.shape().without(-1);
  const Index width = x.shape()[-1] / own;
  if (own == 1) return unsqueeze(x, x.rank() - 2);
  x = expand(reshape(x, tokens + Shape{own, 1, width}), tokens + Shape{own, heads / own, width});
  return transpose(reshape(x, tokens + Shape{heads, width}), -3, -2);
}

/// The pairs that are not hidden, as a mask for [rows..., heads, steps, positions].
inline Mask visible_pairs(const AttentionRule& rule, const Shape& pairs) {
  Mask visible = rule.pairs ? as_mask(rule.pairs) : kAll;
  if (rule.bias) visible = visible & as_mask(not_equal(rule.bias, scalar(rule.bias.dtype(), kMinusInfinity<double>)));
  if (!rule.causal && rule.window == 0) return visible;
  const Value place = unsqueeze(
      rule.places ? unsqueeze(rule.places, pairs.rank() - 3) : with_rank(numbered(pairs[-2]), pairs.rank() - 1), -1);
  const Value key = numbered(pairs[-1]);
  const auto window = static_cast<double>(rule.window);
  if (rule.window > 0) visible = visible & as_mask(less(place + -window, key));
  return visible & as_mask(rule.causal ? less_equal(key, place) : less(key, place + window));
}

/// The context, from weights of [rows..., heads, steps, positions] and values that `heads_apart` gave.
inline Value weighted_heads(Value weights, Value values, const AttentionRule& rule) {
  const Shape shape = weights.shape().without(-3).with(-1, values.shape()[-1] * rule.heads);
  Value context = matmul(weights, values);
  if (rule.pairs || rule.bias) context = zero_fill(context, uncontracted(values.live(), values.rank() - 2));
  return reshape(rule.heads == 1 ? context : transpose(context, -3, -2), shape);
}

/// The context and the weights in basic ops. `frame` is where the dropout is drawn.
inline std::pair<Value, Value> basic_attention(Value queries, Value keys, Value values, const AttentionRule& rule,
                                               const std::optional<DrawKey>& draws, Id frame) {
  values = heads_apart(values, rule.key_heads, rule.heads);
  keys = restrict(heads_apart(keys, rule.key_heads, rule.heads), live_rows(values, values.rank() - 1));
  Value scores = matmul(heads_apart(queries * rule.scale, rule.heads, rule.heads), transpose(keys, -2, -1));
  if (rule.bias) scores = scores + rule.bias;
  Value weights = softmax(restrict(scores, visible_pairs(rule, scores.shape())), -1, false);
  if (draws) weights = dropout_by(*draws, weights, scalar(weights.dtype(), rule.dropout), frame);
  return {weighted_heads(weights, values, rule), weights};
}

/// The base of the kinds of fused dot-product attention.
struct MultiheadOp {
  static constexpr Index kSummarySize = 2;
  static constexpr Traits kTraits{.multiplies = true};
  enum Input {
    kQueries,
    kKeys,
    kValues,
    kKeyFlags,
    kPlaces,
    kPairs,
    kBias,
    kContext,
    kSummary,
    kCotangent,
    kQueryFlags
  };
  enum CacheInput { kCachedKeys = kContext, kCachedValues, kLengths, kPath };

  HeadSizes sizes;
  Shape rows;  // that hold the sequences
  Index steps;
  Index positions;
  double scale;
  bool causal;
  Index window;  // 0 for none
  double dropout;
  std::optional<DrawKey> draws;
  bool has_places;
  bool has_pairs;
  bool has_bias;
  Index capacity = 0;  // of each row of a cache, whose keys come before the given ones
  bool has_path = false;
  /// It stands for basic ops, and so means just what they do: a bias of minus infinity hides no pair, and a token that
  /// is in no visible pair has no gradient.
  bool is_written_by_hand = false;
  SKIPGRAD_ATTRIBUTES(sizes, rows, steps, positions, scale, causal, window, dropout, draws, has_places, has_pairs,
                      has_bias, capacity, has_path, is_written_by_hand)

  bool varies() const { return draws.has_value(); }
};

/// Results: the gradients of the queries, keys, values and scores. Only live tokens are written.
struct AttendHeadsGradient : MultiheadOp {
  static constexpr const char* kName = "attention_heads_gradient";
};

/// The base of the kinds whose rows are queries.
struct ByQueries : MultiheadOp {};

/// Results: the context, and a summary of the softmax of each head.
struct AttendHeads : ByQueries {
  static constexpr const char* kName = "attention_heads";

  AttentionRule rule_of(Value result) const {
    const auto given = [&](bool is_given, Input input) { return is_given ? result.input(input) : Value{}; };
    return {sizes.heads,
            sizes.key_heads,
            true,
            scale,
            causal,
            window,
            dropout,
            given(has_places, kPlaces),
            given(has_pairs, kPairs),
            given(has_bias, kBias)};
  }

  List<Value> definition(Value result) const {
    const Value keys = restrict(result.input(kKeys), raw_mask(result.input(kKeyFlags)));
    const Value queries = restrict(result.input(kQueries), result.live());
    return {
        zero_fill(basic_attention(queries, keys, result.input(kValues), rule_of(result), draws, result.frame()).first,
                  result.live())};
  }

  /// The keys that some `queries` may see, live or not.
  Mask keys_of(Value result, Mask queries) const {
    const int axis = rows.rank();
    const Mask sequences = any_over(queries, result.shape(), rows);
    if (!causal || has_places || (steps == positions && implies(raw_mask(result.input(kKeyFlags)), queries)))
      return sequences;
    const Mask earlier = up_to_last(queries, axis);
    return positions <= steps ? slice_mask(earlier, axis, 0, positions) : pad_mask(earlier, axis, 0, steps, positions);
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const {
    if (input == kKeys || input == kValues)
      return keys_of(result, any_over(demand, result.shape(), result.shape().without(-1)));
    if (input == kQueries) return std::nullopt;
    return any_over(any_over(demand, result.shape(), rows), rows, result.input(input).shape());
  }

  int source_axis(Value /*result*/, int input, int axis) const {
    return axis < rows.rank() || (axis == rows.rank() ? input == kQueries : input == kValues) ? axis : -1;
  }
  bool mixes(Value /*result*/, int input, int axis) const { return axis >= rows.rank() + (input == kQueries ? 1 : 0); }

  void gradient(Backward& back) const {
    const Value result = back.result;
    const int axis = rows.rank();
    const Mask keys = raw_mask(back.input(kKeyFlags));
    Mask queries = live_rows(back.cotangent, axis + 1) & any_over(keys, rows + Shape{positions}, rows);
    const Shape shape = rows + Shape{sizes.heads, steps, positions};
    const auto live_pairs = [&] {
      AttentionRule rule = rule_of(result);
      if (is_written_by_hand) rule.bias = {};
      const Mask both = shift_axes(queries, axis, true) & shift_axes(shift_axes(keys, axis, true), axis, true);
      return both & visible_pairs(rule, shape);
    };
    Mask seen = keys & keys_of(result, queries);
    if (is_written_by_hand && has_pairs) {
      const Mask pairs = shift_axes(live_pairs(), axis, false);  // it has one head
      const Shape of_head = shape.without(axis);
      seen = seen & shift_axes(any_over(pairs, of_head, of_head.with(axis, 1)), axis, false);
      queries = queries & any_over(pairs, of_head, of_head.with(axis + 1, 1));
    }
    Operands operands = result.node().operands;
    operands[kQueries] = looked_up(back.input(kQueries));
    for (const Value more :
         {result, result.result(1), by_positions(back.cotangent), spread(queries, rows + Shape{steps})})
      operands.push_back(looked_up(more));
    const Value first = emit(AttendHeadsGradient{*this}, back.input(kQueries).type(),
                             {.operands = operands, .live = any_over(queries, result.shape(), rows), .row_axes = axis});
    back.gradients[kQueries] = by_positions(with_mask(first, queries));
    for (const Input input : {kKeys, kValues})
      back.gradients[input] = by_positions(with_mask(emit_result(first, back.input(input).type()), seen));
    const Value of_scores = emit_result(first, {shape, result.dtype()});
    back.give(kBias, [&] { return with_mask(of_scores, live_pairs()); });
  }
};

/// The operands of an AttendHeads. The last three may be empty.
struct HeadOperands {
  Value queries;
  Value keys;
  Value values;
  Mask memory;  // the positions whose key and value are live
  Value places;
  Value pairs;
  Value bias;
};

inline Value emit_attention(const AttendHeads& kind, const HeadOperands& given, Mask live, Id frame) {
  const auto if_given = [](Value x) { return x ? looked_up(x) : unread(value_of(kAll)); };
  const Shape tokens = given.queries.shape().without(-1);
  const DType dtype = given.queries.dtype();
  const Value context = emit(kind, {tokens + Shape{kind.sizes.heads * kind.sizes.value_width}, dtype},
                             {.operands = {by_positions(given.queries), looked_up(by_positions(given.keys)),
                                           looked_up(by_positions(given.values)),
                                           looked_up(spread(given.memory, given.keys.shape().without(-1))),
                                           if_given(given.places), if_given(given.pairs), if_given(given.bias)},
                              .live = live,
                              .row_axes = tokens.rank(),
                              .frame = frame});
  emit_result(context, {tokens + Shape{kind.sizes.heads * MultiheadOp::kSummarySize}, dtype});
  return context;
}

/// Whether the axis before the steps of a mask or a bias, which lacks one of the weights' axes, is the last of the rows
/// and not the heads.
inline bool skips_heads(const char* op, const char* what, Value x, Value queries, const Shape& pairs) {
  const int axis = x.rank() - 3;
  const Index size = x.shape()[axis];
  if (size == 1) return false;
  AxisClasses classes;
  if (classes.of(x, axis) == classes.of(queries, queries.rank() - 3)) return true;
  const bool is_filler = (filler_ways(x) & along_axis(axis)) != 0;
  if (is_filler || size != pairs[-4]) return false;
  if (size != pairs[-3]) return true;
  fail(op,
       {"the ", what, " is ", x.shape(), ", whose axis ", axis, " could be the rows or the heads of ", pairs,
        ". Say which: unsqueeze(", what, ", -3) is one for each row, and unsqueeze(", what, ", 0) one for each head."});
}

/// Gives an operand over pairs the axes [rows..., heads, steps, positions].
inline Value over_pairs(const char* op, const char* what, Value x, Value queries, const Shape& pairs,
                        bool shows_heads) {
  if (!x) return x;
  const Shape given = x.shape();
  const Shape shown = shows_heads ? pairs : pairs.without(-3);
  if (shows_heads && x.rank() >= 3 && x.rank() < pairs.rank() && skips_heads(op, what, x, queries, pairs))
    x = unsqueeze(x, -3);
  if (x.rank() == 2 && queries.rank() > 2 && given[0] > 1) {
    AxisClasses classes;
    if (classes.of(x, 0) == classes.of(queries, queries.rank() - 3))
      fail(op, {"the ", what, " is ", given, ", with the rows where the weights' ", shown,
                " have the queries. To hide padding, mask the keys; or unsqueeze it to the weights' rank."});
  }
  if (x.rank() > shown.rank() || !fits_left(padded({}, shown.rank() - x.rank()) + x.shape(), shown))
    fail(op, {"the ", what, " is ", given, ", which does not broadcast to the weights' ", shown, "."});
  x = with_rank(x, shown.rank());
  return shows_heads ? x : unsqueeze(x, x.rank() - 2);
}

/// For each row of x, [rows..., steps, features], how many steps come before the first `live` one.
inline Value padding_before(Value x, Mask live) {
  const int axis = x.rank() - 2;
  const Shape tokens = x.shape().without(-1);
  return zero_fill(sum(cast(spread(~from_first(live, axis, tokens[axis]), tokens), DType::i32), {axis}, true));
}

/// Each query's position if the first live one stands at the first live key. It is empty if that is its own position,
/// as when both are steps of one sequence.
inline Value places_from_start(Value queries, Value keys, Value values) {
  const int axis = queries.rank() - 2;
  const Mask asking = live_rows(queries, axis + 1);
  const Mask memory = live_rows(keys, axis + 1) & live_rows(values, axis + 1);
  const bool is_ragged = varies_along(asking, axis) || varies_along(memory, axis);
  if (!is_ragged || (asking == memory && queries.shape()[axis] == keys.shape()[axis])) return {};
  if (are_one_axis(queries, axis, keys, axis)) return {};
  for (const Value x : {queries, keys}) require_no_enclosed_padding("causal attention", x, along_axis(axis));
  return zero_fill(padding_before(keys, memory) - padding_before(queries, asking) + numbered(queries.shape()[axis]));
}

/// Each query's position if the last live one stands at the last live key.
inline Value places_from_end(Value queries, Value keys, Value values) {
  const int axis = queries.rank() - 2;
  const auto last = [&](Value x, Mask live) {
    const Shape tokens = x.shape().without(-1);
    return sum(cast(spread(up_to_last(live, axis), tokens), DType::i32), {axis}, true);
  };
  const Value shift =
      last(keys, live_rows(keys, axis + 1) & live_rows(values, axis + 1)) - last(queries, live_rows(queries, axis + 1));
  if (tracer().has_appended && !are_one_axis(queries, axis, keys, axis)) {
    // Padding between an earlier memory and the keys that the queries stand at moves none of them.
    const Value first_place = zero_fill(shift + padding_before(queries, live_rows(queries, axis + 1)));
    require_no_enclosed_padding("causal attention", queries, along_axis(axis));
    require_no_enclosed_padding("causal attention", keys, along_axis(axis),
                                raw_mask(less_equal(first_place, numbered(keys.shape()[axis]))));
  }
  return zero_fill(shift + numbered(queries.shape()[axis]));
}

inline void check_heads(const char* op, const Shape& queries, const Shape& keys, const Shape& values,
                        const AttentionRule& rule) {
  if (rule.heads < 1 || rule.key_heads < 1 || rule.heads % rule.key_heads != 0)
    fail(op, {rule.heads, " heads do not divide among ", rule.key_heads, " key heads."});
  if (queries[-1] % rule.heads != 0 || keys[-1] != queries[-1] / rule.heads * rule.key_heads ||
      values[-1] % rule.key_heads != 0 || keys[-2] != values[-2]) {
    fail(op, {queries, ", ", keys, " and ", values, " do not fit [rows..., steps, ", rule.heads,
              " x width], [rows..., positions, ", rule.key_heads, " x width] and [rows..., positions, ", rule.key_heads,
              " x features]."});
  }
  if (!(rule.dropout >= 0 && rule.dropout <= 1))
    fail(op, {"a probability must be from 0 to 1, but the dropout is ", rule.dropout, "."});
}

/// Returns the context, and the weights, which are in basic ops and so are computed only if something reads them.
inline std::pair<Value, Value> attend_heads(const char* op, Value queries, Value keys, Value values,
                                            AttentionRule rule) {
  check_heads(op, queries.shape(), keys.shape(), values.shape(), rule);
  const int axis = queries.rank() - 2;
  const Shape rows = broadcast(op, queries.shape().before(axis),
                               broadcast(op, keys.shape().before(axis), values.shape().before(axis)));
  for (Value* x : {&queries, &keys, &values}) *x = expand(*x, rows + x->shape().from(axis));
  const Shape pairs = rows + Shape{rule.heads, queries.shape()[axis], keys.shape()[axis]};
  rule.pairs = over_pairs(op, "mask", rule.pairs, queries, pairs, rule.shows_heads);
  rule.bias = over_pairs(op, "bias", rule.bias, queries, pairs, rule.shows_heads);
  if (rule.window > 0) {
    for (const Value x : {queries, keys}) require_no_enclosed_padding(op, x, along_axis(axis));
  }
  rule.window = std::min(rule.window, Index{1} << 30);  // so that a place plus this fits an int
  std::optional<DrawKey> draws;
  if (rule.dropout > 0) draws = next_draw_key(rule.shows_heads ? pairs.without(-1) : rows + Shape{pairs[-2]});
  const auto [basic, by_heads] = basic_attention(queries, keys, values, rule, draws, scope().frame);
  const Value weights = rule.shows_heads ? by_heads : squeeze(by_heads, -3);
  const auto weigh = [=](Value by) {
    return weighted_heads(rule.shows_heads ? by : unsqueeze(by, -3), heads_apart(values, rule.key_heads, rule.heads),
                          rule);
  };

  const Mask memory = keys.live() & values.live();
  const Mask live = attending_rows(uncontracted(queries.live(), axis + 1), keys, values);
  const auto has_whole_tokens = [&](Value x) { return x.shape().size() > 0 && !varies_along(x.live(), axis + 1); };
  if (!has_whole_tokens(queries) || !has_whole_tokens(keys) || !has_whole_tokens(values)) {
    // With one position or none, the memory's mask passes through the products.
    return {context_beside(pairs[-1] <= 1 ? zero_fill(basic, live) : restrict(basic, live), weights, weigh), weights};
  }
  const Mask listed = (rule.pairs ? as_mask(rule.pairs) : kAll) & (rule.bias ? rule.bias.live() : kAll);
  const HeadSizes sizes{rule.heads, rule.key_heads, queries.shape()[-1] / rule.heads,
                        values.shape()[-1] / rule.key_heads};
  const AttendHeads kind{{{sizes, rows, pairs[-2], pairs[-1], rule.scale, rule.causal, rule.window, rule.dropout, draws,
                           static_cast<bool>(rule.places), listed != kAll, static_cast<bool>(rule.bias)}}};
  const Value flags = kind.has_pairs ? spread(listed, padded(shape_of(listed), pairs.rank())) : Value{};
  const Value context = emit_attention(kind, {queries, keys, values, memory, rule.places, flags, rule.bias}, live,
                                       draws ? scope().frame : kNoId);
  return {context_beside(context, weights, weigh), weights};
}

}  // namespace skipgrad::detail
