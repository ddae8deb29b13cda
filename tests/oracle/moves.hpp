// Ops that move entries: what they mean, and how they are drawn.
#pragma once

#include "oracle/joins.hpp"

namespace oracle::meaning {

inline Sizes settings_as_shape(const Call& call) {
  require(std::ranges::all_of(call.statement.settings, [](int size) { return size >= 0; }));
  return call.statement.settings;
}

inline Results reshape(const Call& call) {
  const Sizes shape = settings_as_shape(call);
  require(count_of(shape) == count_of(call[0].shape));
  return Array(shape, [&](const Position& at) { return call[0].entries[offset_in(shape, at)]; });
}

inline Results expand(const Call& call) {
  const Sizes shape = settings_as_shape(call);
  require(broadcast(call[0].shape, shape) == shape);
  return stretched_to(call[0], shape);
}

inline Results permute(const Call& call) {
  require(std::ranges::is_permutation(call.statement.settings, counting(call[0].rank())));
  return rearranged(call[0], call.statement.settings);
}

inline Results flatten(const Call& call) {
  const Array& x = call[0];
  const Array turned = rearranged(x, inserted(counting(x.rank() - 1), call.axis(), x.rank() - 1));
  const Sizes shape = joined(leading(x.shape, call.axis()), {count_of(trailing(x.shape, call.axis()))});
  return Array(shape, [&](const Position& at) { return turned.entries[offset_in(shape, at)]; });
}

inline Results unsqueeze(const Call& call) { return unsqueezed(call[0], call.setting(0, 0, call[0].rank())); }

inline Results flip(const Call& call) {
  const Array& x = call[0];
  const int axis = call.axis();
  return Array(x.shape, [&](const Position& at) { return x[with(at, axis, x.shape[axis] - 1 - at[axis])]; });
}

inline Results slice(const Call& call) {
  const Array& x = call[0];
  const int axis = call.axis();
  const int start = call.setting(1, 0, x.shape[axis]);
  const int end = call.setting(2, start, x.shape[axis]);
  return Array(with(x.shape, axis, end - start),
               [&](const Position& at) { return x[with(at, axis, start + at[axis])]; });
}

inline Results select(const Call& call) {
  const Array& x = call[0];
  const int axis = call.axis();
  const int index = call.setting(1, 0, x.shape[axis] - 1);
  return Array(without(x.shape, axis), [&](const Position& at) { return x[inserted(at, axis, index)]; });
}

inline Results concat(const Call& call) {
  const int axis = call.axis();
  require(call[0].rank() == call[1].rank() && without(call[0].shape, axis) == without(call[1].shape, axis));
  const Array a = part_of_concat(call[0], call[1], axis);
  const Array b = part_of_concat(call[1], call[0], axis);
  return Array(with(a.shape, axis, a.shape[axis] + b.shape[axis]), [&](const Position& at) {
    return at[axis] < a.shape[axis] ? a[at] : b[with(at, axis, at[axis] - a.shape[axis])];
  });
}

inline Results live_first(const Call& call) {
  const Array& x = call[0];
  const int axis = call.axis();
  const Array steps = live_rows(x, axis + 1);
  return Array(x.shape, [&](const Position& at) {
    for (int place = 0, left = at[axis]; place < x.shape[axis]; ++place) {
      if (steps[with(at, axis, place)].is_true() && left-- == 0) return x[with(at, axis, place)];
    }
    return Entry();
  });
}

inline Results pad(const Call& call) {
  const Array& x = call[0];
  const int axis = call.axis();
  const int before = call.setting(1, 0, 3);
  const int after = call.setting(2, 0, 3);
  require(x.shape[axis] > 0);  // whether a line without any entries is a dead one is left open
  return Array(with(x.shape, axis, before + x.shape[axis] + after), [&](const Position& at) {
    const Entries line = x.line(at, axis);
    const auto first = std::ranges::find_if(line, &Entry::live) - line.begin();
    const auto end = line.rend() - std::find_if(line.rbegin(), line.rend(), [](Entry entry) { return entry.live; });
    const int from = at[axis] - before;
    if (first >= end || from < first - before || from >= end + after) return Entry();
    return from >= first && from < end ? line[from] : 0.25;
  });
}

inline int checked_id(Entry id, int bound) {
  require(id.value >= 0 && id.value < bound);
  return static_cast<int>(id.value);
}

inline int index_axis(const Call& call) {
  const int axis = call.axis();
  require(call[0].rank() == call[1].rank() && without(call[0].shape, axis) == without(call[1].shape, axis));
  return axis;
}

inline Results gather(const Call& call) {
  const Array& x = call[0];
  const Array& index = call[1];
  const int axis = index_axis(call);
  return Array(index.shape, [&](const Position& at) {
    return index[at].live ? x[with(at, axis, checked_id(index[at], x.shape[axis]))] : Entry();
  });
}

inline Array scattered(Array sums, int axis, const Array& index, const Array& source) {
  require(source.shape == index.shape);
  const bool is_data = is_masked_throughout(sums, index) && is_masked_throughout(sums, source);
  for_each_position(sums.shape, [&](const Position& at) {  // filler may die with a whole line of either
    const bool has_both = !live_only(index.line(at, axis)).empty() && !live_only(source.line(at, axis)).empty();
    require(has_both || !sums[at].live || is_data);
  });
  sums.is_data.reset();
  if (!is_data) add_factors(sums.factors, {Factor::opaque(sums.shape)});
  for_each_position(index.shape, [&](const Position& at) {
    if (!index[at].live || !source[at].live) return;
    Entry& sum = sums.entries[offset_in(sums.shape, with(at, axis, checked_id(index[at], sums.shape[axis])))];
    sum = sum + source[at];
  });
  return sums;
}

inline Results scatter_add(const Call& call) { return scattered(call[0], index_axis(call), call[1], call[2]); }

/// By an index over the leading axes, which is expanded along the others.
inline Results scatter_rows(const Call& call) {
  const Array& index = call[1];
  const Array& source = call[2];
  const int axis = index.rank() - 1;
  require(axis >= 0 && starts_with(source.shape, index.shape) && source.rank() == call[0].rank() &&
          without(source.shape, axis) == without(call[0].shape, axis));
  Array expanded(source.shape, [&](const Position& at) { return index[at]; });
  expanded.follows_steps = index.follows_steps;
  return scattered(call[0], axis, expanded, source);
}

inline Results embedding(const Call& call) {
  const Array& table = call[0];
  const Array& ids = call[1];
  require(table.rank() == 2 && table.shape[0] > 0 && table.factors.empty());  // a masked table is an error
  for (const Entry id : live_only(ids.entries)) checked_id(id, table.shape[0]);
  return Array(joined(ids.shape, {table.shape[1]}), [&](const Position& at) {
    return ids[at].live ? table[{static_cast<int>(ids[at].value), at.back()}] : Entry();
  });
}

}  // namespace oracle::meaning

namespace oracle::draw {

inline Sizes shuffled(Builder& b, Sizes sizes) {
  for (int i = rank_of(sizes) - 1; i > 0; --i) std::swap(sizes[i], sizes[b.below(i + 1)]);
  return sizes;
}

/// Merges two axes, splits one, or deals out the same sizes anew.
inline void reshape(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const Sizes& old = b.shape_of(x);
  const int axis = b.axis_of(x);
  const int part = 2 + b.below(2);
  Sizes shape = shuffled(b, old);
  if (axis > 0 && b.one_in(2)) {
    shape = without(with(old, axis, old[axis - 1] * old[axis]), axis - 1);
  } else if (old[axis] % part == 0 && b.one_in(2)) {
    shape = inserted(with(old, axis, part), axis, old[axis] / part);
  }
  b.emit({op, {x}, shape});
}

inline void expand(Builder& b, const std::string& op) {
  const Name x = b.real();
  Sizes shape = joined(Sizes(b.below(2), 1), b.shape_of(x));
  for (int& size : shape) size = size == 1 ? b.size() : size;
  b.emit({op, {x}, shape});
}

inline void permute(Builder& b, const std::string& op) {
  const Name x = b.real(2);
  b.emit({op, {x}, shuffled(b, counting(b[x].rank()))});
}

inline void slice(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  const int size = b.shape_of(x)[axis];
  const int start = b.below(size);
  b.emit({op, {x}, {axis, start, b.one_in(20) ? start : size - b.below(size - start)}});
}

inline void select(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  b.emit({op, {x}, {axis, b.below(b.shape_of(x)[axis])}});
}

inline void concat(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  const Name y = b.real_like(with(b.shape_of(x), axis, b.size()));
  if (b.attempt([&] { b.emit({op, {x, y}, {axis}}); })) return;
  const Name first = masked_throughout(b, x, b[x].rank());
  b.emit({op, {first, masked_throughout(b, y, b[y].rank())}, {axis}});
}

inline void pad(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  b.emit({op, {x}, {b.axis_of(x), b.below(3), b.below(3)}});
}

inline Statement indexed(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  return {op, {x, b.ids(with(b.shape_of(x), axis, b.size()), b.shape_of(x)[axis])}, {axis}};
}

inline void gather(Builder& b, const std::string& op) { b.emit(indexed(b, op)); }

inline void scatter_add(Builder& b, const std::string& op) {
  Statement statement = indexed(b, op);
  statement.operands.push_back(b.real_like(b.shape_of(statement.operands[1])));
  if (b.attempt([&] { b.emit(statement); })) return;
  statement.operands[0] = masked_throughout(b, statement.operands[0], b[statement.operands[0]].rank());
  b.emit(statement);
}

inline void scatter_rows(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  const Sizes shape = with(b.shape_of(x), axis, b.size());
  b.emit({op, {x, b.ids(leading(shape, axis + 1), b.shape_of(x)[axis]), b.real_like(shape)}});
}

inline void embedding(Builder& b, const std::string& op) {
  Name table = b.real_like(b.shape(2));
  if (!b[table].factors.empty()) table = b.emit({"unmask", {table}, {1}});
  b.emit({op, {table, b.ids(b.shape(b.below(3)), b.shape_of(table)[0])}});
}

}  // namespace oracle::draw
