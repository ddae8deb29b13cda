// Products and attention: what they mean, and how they are drawn.
#pragma once

#include "oracle/entrywise.hpp"

namespace oracle::meaning {

/// What an operand's masks make of a sum over no live pair. The later outranks the earlier.
enum class Fate { zero, open, dead };

/// `at` is the start of the operand's line along the contracted `axis`. Where that has size 1, attention goes
/// `by_rank`.
inline Fate fate_of(const Array& x, const Position& at, int axis, bool by_rank = false) {
  const auto is_along = [&](const Factor& f) {
    return by_rank && x.shape[axis] == 1 ? f.has(axis) : f.varies_along(axis);
  };
  // Whether a mask on an axis of size 1 lies along that depends on where the axis came from. The padding test tries
  // that, by making the axis longer.
  const auto is_unclear = [&](const Factor& f) { return !by_rank && x.shape[axis] == 1 && f.has(axis); };
  const auto passes_dead = [&](const Factor& f) { return f.source && !is_along(f) && !is_unclear(f) && !f.holds(at); };
  if (std::ranges::any_of(x.factors, passes_dead)) return Fate::dead;
  if (std::ranges::any_of(x.factors, is_unclear) && live_only(x.line(at, axis)).empty()) return Fate::open;
  if (std::ranges::all_of(x.factors, [](const Factor& f) { return f.source.has_value(); })) return Fate::zero;
  if (!live_only(x.line(at, axis)).empty()) return Fate::zero;
  return x.shape[axis] > 0 && std::ranges::none_of(x.factors, is_along) ? Fate::dead : Fate::open;
}

/// A product that is `neutralised` is unmasked at once, so that its fate does not matter.
inline Entry over_no_pair(Fate fate, bool neutralised) {
  require(neutralised || fate != Fate::open);
  return kept_if(neutralised || fate == Fate::zero, 0);
}

inline Factors passing(Factors factors, int axis) {
  std::erase_if(factors, [&](const Factor& f) { return f.source && f.varies_along(axis); });
  for (Factor& factor : factors) {
    if (factor.source) std::ranges::replace(factor.along, axis, -1);
  }
  return factors;
}

inline Array product(const Array& left, const Array& right, bool neutralised) {
  require(left.rank() > 0 && right.rank() > 0);
  if (right.rank() == 1) return squeezed(product(left, unsqueezed(right, 1), neutralised), left.rank() - 1);
  if (left.rank() == 1) return squeezed(product(unsqueezed(left, 0), right, neutralised), right.rank() - 2);
  const int rank = std::max(left.rank(), right.rank());
  const Array a = rearranged(left, joined(Sizes(rank - left.rank(), -1), counting(left.rank())));
  const Array b = rearranged(right, joined(Sizes(rank - right.rank(), -1), counting(right.rank())));
  const int down = rank - 2;
  const int across = rank - 1;
  require(a.shape[across] == b.shape[down]);
  const Sizes batch = broadcast(leading(a.shape, down), leading(b.shape, down));
  Array result(joined(batch, {a.shape[down], b.shape[across]}), [&](const Position& at) {
    Entries terms = a.line(at, across);
    std::ranges::transform(terms, b.line(at, down), terms.begin(), std::multiplies());
    terms = live_only(terms);
    if (!terms.empty()) return total(terms);
    return over_no_pair(std::max(fate_of(a, with(at, across, 0), across), fate_of(b, with(at, down, 0), down)),
                        neutralised);
  });
  Factors factors = passing(a.factors, across);
  add_factors(factors, passing(b.factors, down));
  if (a.shape[across] == 1 && !factors.empty()) factors = result.factors;
  // An opaque mask along the contracted axis may leave a part of itself on any axis of the result.
  if (std::ranges::any_of(factors, [](const Factor& f) { return !f.source; })) add_factors(factors, result.factors);
  return std::move(result).masked_as(neutralised ? Factors() : factors);
}

inline Results matmul(const Call& call) { return product(call[0], call[1], call.on(0)); }

inline Results linear(const Call& call) {
  require(call[1].rank() == 2);
  const Array result = product(call[0], rearranged(call[1], {1, 0}), call.on(0));
  if (call.operands() == 2) return result;
  require(!call.on(0) && call[2].shape == Sizes{call[1].shape[0]});
  return combined(result, call[2], std::plus());
}

/// What attention makes of a mask on single features is left open.
inline void require_whole_rows(const Array& x) {
  const auto on_features = [&](const Factor& f) { return f.varies_along(x.rank() - 1); };
  require(x.shape.back() > 0);
  const bool all_live = !x.entries.empty() && std::ranges::all_of(x.entries, &Entry::live);
  require(all_live || std::ranges::none_of(x.factors, on_features));
}

/// How far the first live key of a row lies after its first live query. Steps of equal number may be the same steps,
/// and then stand at themselves.
inline int first_key_after_query(const Call& call, const Position& row) {
  const int axis = rank_of(row);
  const auto first_live = [&](const Array& a, const Array& b) {
    int first = 0;
    while (first < a.shape[axis] && !(a[joined(row, {first, 0})].live && b[joined(row, {first, 0})].live)) ++first;
    return first;
  };
  const int query = first_live(call[0], call[0]);
  const int key = first_live(call[1], call[2]);
  const bool has_pair = query < call[0].shape[axis] && key < call[1].shape[axis];
  require(!has_pair || key == query || call[0].shape[axis] != call[1].shape[axis]);
  return key - query;
}

/// Returns the context and the weights.
inline Results attend(const Call& call, double scale, bool causal) {
  const Array& queries = call[0];
  const Array& keys = call[1];
  const Array& values = call[2];
  const int axis = keys.rank() - 2;
  require(axis >= 0 && queries.rank() > axis && starts_with(queries.shape, leading(keys.shape, axis)));
  require(values.rank() == keys.rank() && starts_with(values.shape, leading(keys.shape, axis + 1)));
  require(queries.shape.back() == keys.shape.back());
  for (int i = 0; i < 3; ++i) require_whole_rows(call[i]);

  const int last = queries.rank() - 1;
  const Array scores(with(queries.shape, last, keys.shape[axis]), [&](const Position& at) {
    const Position memory = joined(leading(at, axis), {at[last]});
    Entries terms = queries.line(at, last);
    std::ranges::transform(terms, keys.row(memory), terms.begin(), std::multiplies());
    return kept_if(values.row(memory)[0].live &&
                       !(causal && at[last] > at[last - 1] + first_key_after_query(call, leading(at, axis))),
                   total(terms) * scale);
  });
  const Array weights(scores.shape, [&](const Position& at) {
    return scores[at].live ? exponential(scores[at] - log_sum_exp(live_only(scores.line(at, last)))) : Entry();
  });
  const Array context(with(queries.shape, last, values.shape.back()), [&](const Position& at) {
    const Position memory = joined(leading(at, axis), {0, at[last]});
    Entries terms = weights.line(at, last);
    std::ranges::transform(terms, values.line(memory, axis), terms.begin(), std::multiplies());
    terms = live_only(terms);
    if (!terms.empty()) return total(terms);
    const Position start = with(memory, axis + 1, 0);
    const Fate of_query = queries[with(at, last, 0)].live ? Fate::zero : Fate::dead;
    return over_no_pair(std::max({of_query, fate_of(keys, start, axis, true), fate_of(values, start, axis, true)}),
                        call.on(0));
  });
  return std::vector{context, weights};
}

inline Results dot_attention(const Call& call) { return attend(call, 1, false); }

inline Results scaled_attention(const Call& call) {
  require(call[0].rank() >= 2 && call[0].rank() == call[1].rank());
  return attend(call, 1 / std::sqrt(call[0].shape.back()), call.on(1));
}

/// Settings: the heads, and whether a pair is two neighbours. The base is 100.
inline Results rotary(const Call& call) {
  const Array& x = call[0];
  const int last = x.rank() - 1;
  const int heads = call.setting(0, 1, 2);
  require(last >= 1 && x.shape.back() % (2 * heads) == 0);
  require_whole_rows(x);
  const int half = x.shape.back() / heads / 2;
  const auto entry_at = [&](const Position& at) {
    Entries earlier = x.line(at, last - 1);
    earlier.resize(at[last - 1]);
    const int feature = at[last] % (2 * half);
    const int pair = call.on(1) ? feature / 2 : feature % half;
    const int side = (call.on(1) ? feature % 2 : feature / half) == 0 ? 1 : -1;
    const double angle = static_cast<double>(live_only(earlier).size()) * std::pow(100.0, -1.0 * pair / half);
    const Entry partner = x[with(at, last, at[last] + side * (call.on(1) ? 1 : half))];
    return x[at] * std::cos(angle) - partner * (side * std::sin(angle));
  };
  return Array(x.shape, entry_at).masked_as(x.factors);
}

/// Settings after the first: causal, from the end, window, heads, key heads and the scale in quarters. Operands after
/// the values: a mask over pairs, and a bias.
inline Results head_attention(const Call& call) {
  const Array& queries = call[0];
  const Array& keys = call[1];
  const Array& values = call[2];
  const int axis = queries.rank() - 2;
  const int window = call.setting(3, 0, 9);
  const int heads = call.setting(4, 1, 4);
  const int key_heads = call.setting(5, 1, heads);
  require(axis >= 0 && keys.rank() == axis + 2 && starts_with(keys.shape, leading(queries.shape, axis)));
  require(values.rank() == axis + 2 && starts_with(values.shape, leading(keys.shape, axis + 1)));
  for (int i = 0; i < 3; ++i) require_whole_rows(call[i]);
  const int width = queries.shape.back() / heads;
  const int value_width = values.shape.back() / key_heads;
  require(heads % key_heads == 0 && width * heads == queries.shape.back() && width * key_heads == keys.shape.back());
  require(value_width * key_heads == values.shape.back());
  const Sizes pairs = joined(leading(queries.shape, axis), {heads, queries.shape[axis], keys.shape[axis]});
  for (const int i : {3, 4}) require(call[i].rank() <= axis + 3 && broadcast(call[i].shape, pairs) == pairs);

  const auto last_live = [&](const Position& row, const Array& a, const Array& b) {
    int last = a.shape[axis] - 1;
    while (last >= 0 && !(a[joined(row, {last, 0})].live && b[joined(row, {last, 0})].live)) --last;
    return last;
  };
  const Array scores(pairs, [&](const Position& at) {
    const Position row = leading(at, axis);
    const int head = at[axis];
    const int key = at[axis + 2];
    int place = at[axis + 1];
    if (call.on(1) || window > 0)
      place += call.on(2) ? last_live(row, keys, values) - last_live(row, queries, queries)
                          : first_key_after_query(call, row);
    const bool hidden = (call.on(1) && key > place) || (window > 0 && std::abs(key - place) >= window);
    Entry sum = 0;
    for (int i = 0; i < width; ++i)
      sum = sum + queries[joined(row, {at[axis + 1], head * width + i})] *
                      keys[joined(row, {key, head / (heads / key_heads) * width + i})];
    return kept_if(!hidden && call[3].stretched(at).is_true() && values[joined(row, {key, 0})].live,
                   sum * (call.setting(6, 1, 8) / 4.0) + call[4].stretched(at));
  });
  const Array weights(pairs, [&](const Position& at) {
    return scores[at].live ? exponential(scores[at] - log_sum_exp(live_only(scores.line(at, axis + 2)))) : Entry();
  });
  const Array context(with(queries.shape, axis + 1, heads * value_width), [&](const Position& at) {
    const Position row = leading(at, axis);
    const int head = at[axis + 1] / value_width;
    Entries terms = weights.line(joined(row, {head, at[axis], 0}), axis + 2);
    const int feature = head / (heads / key_heads) * value_width + at[axis + 1] % value_width;
    std::ranges::transform(terms, values.line(joined(row, {0, feature}), axis), terms.begin(), std::multiplies());
    terms = live_only(terms);
    if (!terms.empty()) return total(terms);
    const Position start = joined(row, {0, 0});
    const Fate of_query = queries[with(at, axis + 1, 0)].live ? Fate::zero : Fate::dead;
    return over_no_pair(std::max({of_query, fate_of(keys, start, axis, true), fate_of(values, start, axis, true)}),
                        call.on(0));
  });
  return std::vector{context, weights};
}

}  // namespace oracle::meaning

namespace oracle::draw {

/// Unmasks the product only if its mask is left open.
inline Name emit_product(Builder& b, Statement statement) {
  Name result = 0;
  statement.settings = inserted(statement.settings, 0, 0);
  if (b.attempt([&] { result = b.emit(statement); })) return result;
  statement.settings[0] = 1;
  return b.emit(statement);
}

/// The second operand is sometimes not finite. What it spoils is masked, and the rest must be right.
inline void emit_product_with(Builder& b, const std::string& op, Name x, const Sizes& shape, bool swapped = false) {
  if (b.one_in(8)) x = under_many_masks(b, x);
  const bool spiked = b.one_in(5);
  if (spiked) x = b.emit({"masked", {x, b.new_flags(b.with_some_ones(b.shape_of(x)))}});
  const Name y = spiked ? b.fresh(shape, true) : b.real_like(shape);
  Names operands = swapped ? Names{y, x} : Names{x, y};
  if (op == "linear" && b.one_in(2)) operands.push_back(b.real_like({shape[0]}));
  const Name result = emit_product(b, {op, operands});
  if (spiked) b.emit({"keep_finite", {result}});
}

/// Matrices that are live as a whole, at sizes on both sides of the limits of the kernels for small products.
inline void whole_matrices(Builder& b, const std::string& op) {
  const int count = b.one_in(4) ? 17 : 2;
  const auto size = [&] { return count > 2 ? b.one_of<int>({1, 2, 4}) : b.one_of<int>({1, 1, 2, 8, 9, 33}); };
  const int height = size();
  const int columns = size();
  const int depth = height * columns > 100 ? 1 + b.below(2) : size();
  const Name flags = b.new_flags({count});
  const auto matrices = [&](int down, int across) {
    if (b.one_in(4)) return b.parameter({down, across});
    return b.masked_input({.shape = {count, down, across}, .learned = true}, flags);
  };
  const Name left = matrices(height, depth);
  const Name right = matrices(depth, columns);
  const Name product =
      depth == 1 && b.one_in(2) ? b.emit({"multiply", {left, right}}) : emit_product(b, {op, {left, right}});
  if (depth == 1) b.emit({"add", {product, matrices(height, columns)}});
}

inline void matmul(Builder& b, const std::string& op) {
  if (b.one_in(6)) return whole_matrices(b, op);
  const Name x = b.real(1);
  const Sizes& shape = b.shape_of(x);
  const int down = std::max(0, rank_of(shape) - 2);
  const Sizes batch = b.one_in(2) ? Sizes() : b.with_some_ones(leading(shape, down));
  if (b.one_in(4)) return emit_product_with(b, op, x, joined(batch, {b.size(), shape[down]}), true);
  emit_product_with(b, op, x, b.one_in(8) ? Sizes{shape.back()} : joined(batch, {shape.back(), b.size()}));
}

/// A softmax between two products, which the library may run as one op if it has at least 4 queries and keys.
inline void attention_by_hand(Builder& b, const std::string& /*op*/) {
  const Sizes rows = b.shape(1 + b.below(2));
  const auto length = [&] { return b.one_in(3) ? b.size() : 4 + b.below(2); };
  const int steps = length();
  const int positions = length();
  const int width = b.size();
  const auto tokens = [&](const Sizes& shape, const Sizes& flags) {
    const Name x = b.one_in(2) ? b.real_like(joined(rows, shape)) : b.parameter(joined(rows, shape));
    return b.one_in(2) ? x : b.emit({"masked", {x, b.new_flags(joined(b.with_some_ones(rows), flags))}});
  };
  const Name queries = tokens({steps, width}, {steps});
  Name scores = emit_product(b, {"matmul", {queries, tokens({width, positions}, {1, positions})}});
  if (b.one_in(2)) scores = b.emit({"add", {scores, b.partner_of(scores)}});
  if (b.one_in(2)) scores = b.emit({"masked", {scores, b.new_flags(b.with_some_ones(b.shape_of(scores)))}});
  const Name weights = b.emit({"softmax", {scores}, {rank_of(rows) + 1}});
  emit_product(b, {"matmul", {weights, b.real_like(joined(rows, {positions, b.size()}))}});
}

inline void linear(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  emit_product_with(b, op, x, {b.size(), b.shape_of(x).back()});
}

inline Name with_masked_rows(Builder& b, const Sizes& shape) {
  if (b.one_in(3)) return b.real_like(shape);
  return b.masked_input({.shape = shape, .learned = true},
                        b.new_flags(b.mask_shape(leading(shape, rank_of(shape) - 1))));
}

inline Names attention_operands(Builder& b, Name queries, int row_axes) {
  const Sizes memory = joined(leading(b.shape_of(queries), row_axes), {b.size()});
  const bool to_itself = row_axes == b[queries].rank() - 2 && b.one_in(3);
  const Name keys = to_itself ? queries : with_masked_rows(b, joined(memory, {b.shape_of(queries).back()}));
  return {queries, keys, b.one_in(2) ? keys : with_masked_rows(b, with(b.shape_of(keys), row_axes + 1, b.size()))};
}

inline void dot_attention(Builder& b, const std::string& op) {
  const Name queries = b.real(1);
  emit_product(b, {op, attention_operands(b, queries, b.axis_of(queries))});
}

inline void scaled_attention(Builder& b, const std::string& op) {
  const Name queries = b.real(2);
  emit_product(b, {op, attention_operands(b, queries, b[queries].rank() - 2), {b.below(2)}});
}

inline void rotary(Builder& b, const std::string& op) {
  const Name model = b.real(2);
  const Sizes shape = b.shape_of(model);
  const int width = shape.back() % 2 == 0 ? shape.back() : 4 * (1 + b.below(2));
  const Name x = width == shape.back() ? model : with_masked_rows(b, with(shape, rank_of(shape) - 1, width));
  b.emit({op, {x}, {width % 4 == 0 ? 1 + b.below(2) : 1, b.below(2)}});
}

inline void head_attention(Builder& b, const std::string& op) {
  const Name queries = b.real(2);
  const Sizes shape = b.shape_of(queries);
  const Sizes rows = leading(shape, rank_of(shape) - 2);
  const int heads = shape.back() % 2 == 0 ? 2 : shape.back() == 3 ? 3 : 1;
  const int key_heads = b.one_in(2) ? heads : 1;
  const int positions = b.one_in(2) ? shape[rows.size()] : b.size();
  const Name keys = with_masked_rows(b, joined(rows, {positions, shape.back() / heads * key_heads}));
  const Name values = b.one_in(2) ? keys : with_masked_rows(b, joined(rows, {positions, key_heads * (1 + b.below(2))}));
  const Sizes pairs = joined(rows, {heads, shape[rows.size()], positions});
  const Name flags = b.input({.type = Type::flags, .shape = b.with_some_ones(pairs), .bound = b.one_in(2) ? 100 : 70});
  const Name bias = b.real_like(b.with_some_ones(pairs));
  emit_product(b, {op,
                   {queries, keys, values, flags, bias},
                   {b.below(2), b.below(2), b.below(4), heads, key_heads, 1 + b.below(4)}});
}

}  // namespace oracle::draw
