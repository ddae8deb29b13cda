#pragma once

#include "skipgrad/detail/ir/mask_roots.hpp"
#include "skipgrad/detail/primitives/attention/sizes.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"
#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/reduction/softmax.hpp"

namespace skipgrad::detail {

/// The base of attention and its gradients.
/// query: [rows..., more..., width]; keys: [rows..., positions, width]; values: [rows..., positions, features].
struct AttentionSizes {
  // Every such op has these inputs, read or not.
  enum Input { kQuery, kKeys, kValues, kLive, kV, kWeights, kDContext, kDWeights };

  Scoring scoring;
  Index memories;
  Index queries_per_memory;
  Index positions;
  Index width;
  Index features;
  SKIPGRAD_ATTRIBUTES(scoring, memories, queries_per_memory, positions, width, features)
};

/// The gradient of the keys, or of the values.
struct MemoryGradient {
  static constexpr const char* kName = "attention_memory_gradient";
  static constexpr Traits kTraits{.role = Role::fold};
  AttentionSizes sizes;
  bool of_keys;
  SKIPGRAD_ATTRIBUTES(sizes, of_keys)
};

struct AttentionGradient : AttentionSizes {
  static constexpr const char* kName = "attention_gradient";
};

/// Results: the context and the weights.
struct Attention : AttentionSizes {
  static constexpr const char* kName = "attention";

  static int memory_axes(Value result) { return result.input(kKeys).rank() - 2; }

  /// The keys or the values, with an axis of size 1 for each that the queries have more.
  static Value beside_queries(Value result, Input memory) {
    const Shape& shape = result.input(memory).shape();
    return reshape(restrict(result.input(memory), raw_mask(result.input(kLive))),
                   padded(shape.before(memory_axes(result)), result.rank() - 1) + shape.from(memory_axes(result)));
  }

  static Value weighted_values(Value result, Value weights) {
    const Value weighted = unsqueeze(weights, -1);
    return sum(weighted * beside_queries(result, kValues), {result.rank() - 1});
  }

  List<Value> definition(Value result) const {
    const Value query = unsqueeze(restrict(result.input(kQuery), result.live()), result.rank() - 1);
    const Value keys = beside_queries(result, kKeys);
    const auto activated = [&](Value x) { return scoring == Scoring::tanh ? tanh(x) : relu(x); };
    const Value terms = scoring == Scoring::dot ? query * keys : activated(query + keys) * result.input(kV);
    const Value weights = basic_softmax(sum(terms, {-1}), false);
    const Value context = weighted_values(result, weights);
    return {zero_fill(context, result.live()), zero_fill(weights, result.live())};
  }

  static int source_axis(Value result, int input, int axis) {
    const bool is_last = axis == result.rank() - 1;
    if (input == kQuery) return is_last ? -1 : axis;
    if (input != kKeys && input != kValues) return -1;
    if (is_last && result.index() == 1) return memory_axes(result);  // the weights' positions
    return axis < memory_axes(result) ? axis : -1;
  }
  static bool mixes(Value result, int input, int axis) {
    return axis >= (input == kQuery ? result.node().row_axes : memory_axes(result));
  }

  static std::optional<Mask> needs(Value result, int input, Mask demand) {
    if (input == kQuery || input == kV) return std::nullopt;
    return any_over(demand, result.shape(), result.shape().before(memory_axes(result)));
  }

  void gradient(Backward& back) const {
    const Value weights = back.result.result(1);
    const int axes = back.result.node().row_axes;
    const List<Value> g = aligned_cotangents(back, 2);
    Operands operands = back.result.node().operands;
    for (const Value more : {weights, g[0], g[1]}) operands.push_back(more);
    const Value flags = back.input(kLive);
    const Mask rows = g[0].live() & any_over(raw_mask(flags), flags.shape(), flags.shape().without(-1));
    const Value d_query = emit(AttentionGradient{*this}, back.input(kQuery).type(),
                               {.operands = operands, .live = rows, .row_axes = axes});
    const Value d_scores = emit_result(d_query, weights.type());
    back.gradients[kV] = emit_result(d_query, d_query.type());
    back.gradients[kQuery] = d_query;
    back.give(kKeys, [&] { return memory_gradient(back.result, d_scores, g[0], rows, true); });
    if (back.cotangent)
      back.give(kValues,
                [&] { return memory_gradient(back.result, weights, g[0], live_rows(back.cotangent, axes), false); });
  }

  /// `factors` are the scores' cotangent for the keys, and the weights for the values.
  Value memory_gradient(Value result, Value factors, Value d_context, Mask rows, bool of_keys) const {
    Operands operands = result.node().operands;
    for (const Input input : {kQuery, kKeys, kValues, kV}) {
      if (!of_keys || input == kValues) operands[input].read = Read::none;
    }
    operands.push_back(factors);
    operands.push_back(of_keys ? unread(d_context) : d_context);
    const Value memory = result.input(of_keys ? kKeys : kValues);
    const Id loop = result.frame();
    const Id frame =
        of_keys ? graph().deeper(memory.frame(), result.input(kV).frame()) : memory.frame();  // v is read whole
    const Shape queries = result.shape().without(-1);
    const Mask live = any_over(rows, queries, queries.before(memory_axes(result))) & raw_mask(result.input(kLive));
    const MemoryGradient op{*this, of_keys};
    return emit(Op(op, of_keys ? "attention_keys_gradient" : "attention_values_gradient"), memory.type(),
                {.operands = operands,
                 .live = any_step(live, loop, frame),
                 .row_axes = queries.rank(),
                 .frame = frame,
                 .exact_rows = rows,
                 .inner_frame = loop});
  }
};

/// The `queries` that are left once the masks of a memory's whole rows have passed to the context.
inline Mask attending_rows(Mask queries, Value keys, Value values) {
  const Variation within_rows = along_axes({keys.rank() - 2, keys.rank()});
  if (keys.shape()[-2] != 1) return queries & steady_part(keys.live() & values.live(), within_rows);
  return queries & steady_along(keys, within_rows) & steady_along(values, within_rows);
}

/// Lets a gradient with respect to attention's `weights` reach its context, by way of `weigh(weights)`.
inline Value context_beside(Value context, Value weights, const Closure<Value(Value)>& weigh) {
  context = alias(context);
  tracer().siblings.push_back({context, weights, [=] { return zero_fill(weigh(weights), context.live()); }});
  return context;
}

/// Returns the context and the weights. `v`, of [width], is unused by Scoring::dot.
SKIPGRAD_API std::pair<Value, Value> attend(Scoring scoring, Value query, Value keys, Value values, Value v) {
  const int axes = keys.rank() - 2;
  if (axes < 0 || query.rank() <= axes || query.shape().before(axes) != keys.shape().before(axes) ||
      query.shape()[-1] != keys.shape()[-1] || values.rank() != keys.rank() ||
      values.shape().without(-1) != keys.shape().without(-1)) {
    fail("attention",
         {"a query of ", query.shape(), ", keys of ", keys.shape(), " and values of ", values.shape(),
          " do not fit [rows..., width], [rows..., positions, width] and [rows..., positions, features]."});
  }
  if (keys.shape()[-1] == 0 || values.shape()[-1] == 0)
    fail("attention", {"keys of ", keys.shape(), " and values of ", values.shape(), " must have features."});
  const Mask rows = attending_rows(live_rows(query, query.rank() - 1), keys, values);
  keys = by_positions(keys);
  values = by_positions(values);
  query = fill_rows(query, query.rank() - 1);
  const Mask live = keys.shape()[-2] == 0 ? kNone : keys.live() & values.live();

  const Shape queries = query.shape().without(-1);
  const Attention op{{scoring, queries.before(axes).size(), queries.from(axes).size(), keys.shape()[-2],
                      keys.shape()[-1], values.shape()[-1]}};
  const Value flags = spread(live, keys.shape().without(-1));
  const Value context = emit(op, {queries + Shape{op.features}, query.dtype()},
                             {.operands = {query, looked_up(keys), looked_up(values), looked_up(flags), whole(v)},
                              .live = rows,
                              .row_axes = queries.rank()});
  const Value weights = emit_result(context, {queries + Shape{op.positions}, query.dtype()});
  Mask weights_live = live;
  for (int axis = axes; axis < query.rank() - 1; ++axis) weights_live = shift_axes(weights_live, axis, true);
  const Value shown = restrict(weights, weights_live);
  return {context_beside(context, shown, [=](Value by) { return Attention::weighted_values(context, by); }), shown};
}

}  // namespace skipgrad::detail
