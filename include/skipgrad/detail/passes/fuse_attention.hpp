#pragma once

// Runs attention that was written by hand, as a softmax between two products, as flash attention. That stores no
// scores, and skips the tiles of pairs that are dead. The scores may be scaled by numbers, have biases added and be
// masked, and the weights may go through dropout.
//
// Before:
//   %2 = argument : float[2, 6, 3]
//   %3 = argument{position=1} : float[2, 3, 6]
//   %4 = batched_matmul(lookup %2, lookup %3, lookup all, lookup all) : float[2, 6, 6] {rows=2 remark={says=product
//   first=%2 second=%3}} %5 = softmax(%4) : float[2, 6, 6] {rows=2} %6 = batched_matmul(lookup %5, lookup %2, lookup
//   all, lookup all) : float[2, 6, 3] {rows=2 remark={says=product first=%5 second=%2}} outputs {results=[%6]}
// After:
//   %2 = argument : float[2, 6, 3]
//   %3 = argument{position=1} : float[2, 3, 6]
//   %11 = mask_spread(all) : bool[2, 6] {is_mask=true}
//   %10 = by_rows(%2) : float[2, 6, 3] {rows=2}
//   %7 = permute{inverse=[0, 2, 1]}(%3) : float[2, 6, 3] {rows=1}
//   %9 = by_rows(%7) : float[2, 6, 3] {rows=2}
//   %8 = by_rows(%2) : float[2, 6, 3] {rows=2}
//   %12, %13 = attention_heads{sizes={heads=1 key_heads=1 width=3 value_width=3} rows=[2] steps=6 positions=6 scale=1
//   is_written_by_hand=true}(%8, lookup %9, lookup %10, lookup %11, unread all, unread all, unread all) : float[2, 6,
//   3], float[2, 6, 2] {rows=2} %6 = masked(%12) : float[2, 6, 3] outputs {results=[%6]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/passes/fold_transposes.hpp"
#include "skipgrad/detail/primitives/attention/heads.hpp"

namespace skipgrad::detail {

/// The parts of `matmul(dropout(softmax(matmul(queries, columns) * scale + biases)), values)`.
struct WrittenAttention {
  struct Bias {
    Value value;  // not yet broadcast
    double factor;
  };

  Value context;  // [rows..., steps, value width]
  Value values;   // [rows..., positions, value width]
  Value dropout{};
  Value softmax{};
  Mask visible = kAll;  // the pairs that the softmax sees
  Value product{};
  Value queries{};  // [rows..., steps, width]
  Value columns{};  // the keys, as [rows..., width, positions]
  double scale = 1;
  List<Bias> biases{};
};

inline bool is_product(Value x) { return x.node().remark.says == Remark::product; }

inline Value without_masks(Value x) {
  while (x.is<MaskView>() && !is_product(x)) x = x.input(0);
  return x;
}

/// The number that a value is, if tracing knows it.
inline std::optional<double> known_number(Value x) {
  while (x.shape().size() == 1 && (x.node().is_view() || x.is<Reshape>() || x.is<CheckRange>())) x = last_input(x);
  if (!x.is<ConstantLeaf>() || x.shape().size() != 1) return std::nullopt;
  return with_real(x.dtype(), [&]<class T>(T number) {
    std::memcpy(&number, x.as<ConstantLeaf>().entries.bytes.data(), sizeof(T));
    return static_cast<double>(number);
  });
}

/// Follows scores back to the product of the queries and the keys. Returns false if they are made in another way.
inline bool match_scores(Value scores, WrittenAttention& found, int most_ops = 6) {
  scores = without_masks(scores);
  if (is_product(scores)) found.product = scores;
  const bool is_arithmetic = scores.is<Add>() || scores.is<Subtract>() || scores.is<Multiply>() || scores.is<Divide>();
  if (found.product || !is_arithmetic || most_ops == 0) return static_cast<bool>(found.product);

  const int sides = scores.is<Add>() || scores.is<Multiply>() ? 2 : 1;
  for (int side = 0; side < sides; ++side) {
    WrittenAttention inner = found;
    Value other = scores.input(1 - side);
    if (scores.is<Add>() || scores.is<Subtract>()) {
      if (other.is<Expand>()) other = other.input(0);
      inner.biases.push_back({other, scores.is<Add>() ? found.scale : -found.scale});
    } else {
      const double number = known_number(other).value_or(0);
      inner.scale = scores.is<Multiply>() ? found.scale * number : found.scale / number;
    }
    const bool is_plain_scale = std::isnormal(static_cast<float>(inner.scale));
    if (!is_plain_scale || scores.input(side).shape() != scores.shape()) continue;
    if (!match_scores(scores.input(side), inner, most_ops - 1)) continue;
    found = inner;
    return true;
  }
  return false;
}

/// Whether flash attention can give what these operands do: it takes whole tokens, and leaves out a key with its value.
inline bool suits_flash_attention(const WrittenAttention& found) {
  constexpr Index kFewestSteps = 4;  // below which there are no tiles
  const int axis = found.context.rank() - 2;
  const Shape& pairs = found.softmax.shape();
  const bool is_large = pairs[axis] >= kFewestSteps && pairs[axis + 1] >= kFewestSteps;
  const bool has_entries = found.queries.shape().size() > 0 && found.values.shape().size() > 0;
  const bool has_whole_tokens = !varies_along(found.queries.live(), axis + 1) &&
                                !varies_along(found.columns.live(), axis) &&
                                !varies_along(found.values.live(), axis + 1);
  return is_large && has_entries && has_whole_tokens && pairs.rank() < Shape::kMaxRank &&
         implies(found.visible, transposed_mask(found.values.live(), axis)) &&
         implies(found.context.live(), found.queries.live());
}

inline std::optional<WrittenAttention> match_attention(Value context) {
  if (!is_product(context)) return std::nullopt;
  const Value weights = context.node().remark.first;
  WrittenAttention found{.context = context, .values = context.node().remark.second};
  found.softmax = without_masks(weights);
  if (found.softmax.is<Dropout>()) {
    found.dropout = std::exchange(found.softmax, without_masks(found.softmax.input(0)));
    const double share = known_number(found.dropout.input(1)).value_or(-1);
    if (!(share >= 0 && share <= 1)) return std::nullopt;
  }
  if (!found.softmax.is<Softmax>() || found.softmax.as<Softmax>().logarithm) return std::nullopt;

  // `softmax` has filled the dead scores, if there are any within its rows.
  Value scores = found.softmax.input(0);
  found.visible = found.softmax.live();
  if (scores.is<Where>() && known_number(scores.input(1)) == kMinusInfinity<double>) {
    found.visible = found.visible & raw_mask(scores.input(0));
    scores = scores.input(2);
  }
  const bool weighs_what_it_sees =
      implies(weights.live(), found.visible) && implies(found.visible & context.live(), weights.live());
  if (!weighs_what_it_sees || !match_scores(scores, found)) return std::nullopt;
  found.queries = found.product.node().remark.first;
  found.columns = found.product.node().remark.second;
  // PyTorch's ONNX files scale the keys after transposing them.
  if (found.columns.is<Multiply>() && found.columns.input(0).shape() == found.columns.shape()) {
    const double scale = found.scale * known_number(found.columns.input(1)).value_or(0);
    if (std::isnormal(static_cast<float>(scale))) {
      found.scale = scale;
      found.columns = found.columns.input(0);
    }
  }
  return suits_flash_attention(found) ? std::optional(found) : std::nullopt;
}

/// The part of the visible pairs' mask that the queries' and the keys' own masks do not give, such as a causal one.
inline Mask listed_pairs(const WrittenAttention& found, Mask keys) {
  const int axis = found.context.rank() - 2;
  const Mask listed = ignoring(found.visible, [&](Value atom) {
    return extent(atom.shape(), axis) == 1 || extent(atom.shape(), axis + 1) == 1;
  });
  return implies(found.context.live() & keys & listed, found.visible) ? listed : found.visible;
}

/// The sum of the biases, on [rows..., one head, steps, positions].
inline Value total_bias(const WrittenAttention& found) {
  Value total;
  for (const auto [bias, factor] : found.biases) {
    const Value term = factor == 1 ? bias : bias * factor;
    total = total ? total + term : term;
  }
  return total ? unsqueeze(with_rank(total, found.context.rank()), -3) : total;
}

/// Transposes the columns back. If a permutation made them, one from its input does that, and moves whole rows.
inline Value keys_from(Value columns) {
  const int axis = columns.rank() - 2;
  const Value made = without_masks(columns);
  if (!made.is<Permute>()) return transpose(columns, axis, axis + 1);
  List<int> order;
  for (int to = 0; to < made.rank(); ++to) order.push_back(position_of(made.as<Permute>().inverse, to));
  std::swap(order[axis], order[axis + 1]);
  return restrict(permute(made.input(0), order), transposed_mask(columns.live(), axis));
}

inline Value as_flash_attention(const WrittenAttention& found) {
  const int axis = found.context.rank() - 2;
  const Value keys = keys_from(found.columns);
  const Mask seen = uncontracted(found.visible, axis) & found.columns.live();
  const Mask listed = shift_axes(listed_pairs(found, seen), axis, true);
  const Value bias = total_bias(found);

  AttendHeads kind{};
  kind.sizes = {1, 1, keys.shape()[-1], found.values.shape()[-1]};
  kind.rows = keys.shape().before(axis);
  kind.steps = found.context.shape()[axis];
  kind.positions = keys.shape()[axis];
  kind.scale = found.scale;
  kind.has_pairs = listed != kAll;
  kind.has_bias = static_cast<bool>(bias);
  kind.is_written_by_hand = true;
  if (found.dropout) {
    kind.dropout = known_number(found.dropout.input(1)).value_or(0);
    kind.draws = found.dropout.as<Dropout>().keys;
  }
  const Mask memory = transposed_mask(seen, axis) & found.values.live();
  const Value pairs = kind.has_pairs ? spread(listed, padded(shape_of(listed), axis + 3)) : Value{};
  return emit_attention(kind, {found.queries, keys, found.values, memory, {}, pairs, bias}, found.context.live(),
                        found.context.frame());
}

/// What a call would still need if all of these were replaced.
inline ValueSet needed_without(const List<WrittenAttention>& all) {
  ValueSet is_root(graph().size(), 0);
  ValueSet is_replaced(graph().size(), 0);
  for (const Value root : graph().roots()) is_root[root.id] = 1;
  for (const WrittenAttention& found : all) {
    is_replaced[found.context.id] = 1;
    for (const Value read : {found.queries, found.columns, found.values, value_of(found.visible)}) is_root[read.id] = 1;
    for (const WrittenAttention::Bias& bias : found.biases) is_root[bias.value.id] = 1;
  }
  const auto is_kept = [&](Value value) { return !is_replaced[value.id]; };
  return ancestors([&](Value value) { return is_root[value.id] && is_kept(value); }, Edges::data_and_masks, is_kept);
}

inline void fuse_attention(Compilation& compilation) {
  List<WrittenAttention> all;
  rewrite(compilation, [&](Value value) {
    if (const auto found = match_attention(value)) all.push_back(*found);
  });
  if (all.empty()) return;
  const ValueSet needed = needed_without(all);
  for (const WrittenAttention& found : all) {
    if (needed[found.softmax.id] || needed[found.product.id]) continue;  // they would be computed twice
    const Node node = found.context.node();
    const Override<Scope> beside(
        scope(), {.priority = node.priority, .precision = node.precision, .is_checkpointed = node.is_checkpointed});
    const At at(found.softmax.node().site);
    replace(found.context, as_flash_attention(found));
    graph().node(found.context).is_checkpointed = node.is_checkpointed;
  }
}

}  // namespace skipgrad::detail
