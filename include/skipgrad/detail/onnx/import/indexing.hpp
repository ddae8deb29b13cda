#pragma once

// The rules of ONNX's ops that address entries by index.

#include "skipgrad/detail/onnx/import/shapes.hpp"

namespace skipgrad::detail::onnx {

/// A negative index counts from the end.
inline Value from_front(Value index, Index size) {
  return index + converted(less(index, number_like(index, 0)), DType::i32) * static_cast<double>(size);
}

inline Index known_from_front(const Call& call, Index index, Index size) {
  if (index < -size || index >= size) call.refuse({"index ", index, " is outside an axis of ", size, "."});
  return index < 0 ? index + size : index;
}

inline Outputs import_gather(const Call& call) {
  const Array& x = call[0];
  const int axis = x.axis(call.integer("axis", 0));
  const int place = x.place(axis);
  const Shape picks = call[1].shape();
  if (call[1].known && picks.rank() == 0)
    return x.with_axis_replaced(checked_select(x.stored, place, call.known_integer(1)), axis, 0);

  const bool is_table = axis == 0 && x.stored.live() == kAll && is_real(x.dtype);
  if (is_table && !call[1].known) return embedding(from_front(call[1].plain(), x.size(0)), x.plain());

  Value slices;
  if (call[1].known) {
    Indices positions = call.known_integers(1);
    for (Index& position : positions) position = known_from_front(call, position, x.size(axis));
    slices = take(x.stored, place, positions);
  } else {
    slices = select_slices(x.stored, place, reshape(from_front(call[1].plain(), x.size(axis)), {picks.size()}));
  }
  const Shape shape = slices.shape().before(place) + picks + slices.shape().from(place + 1);
  return x.with_axis_replaced(reshape(slices, shape), axis, picks.rank());
}

/// On the axes but one, an index may be shorter than the data.
inline Outputs import_gather_elements(const Call& call) {
  const int axis = call[0].axis(call.integer("axis", 0));
  call.require_rank(1, call[0].rank(), call[0].rank());
  Value x = call[0].plain();
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = checked_slice(x, other, 0, call[1].size(other));
  }
  return gather(x, axis, from_front(call[1].plain(), x.shape()[axis]));
}

/// Writes or adds `updates` along an axis. `counts` is 1 for each update, and 0 beside them.
inline Value scatter(const Call& call, Value x, int axis, Value index, Value updates, Value counts) {
  if (call.text("reduction", "none") == "add") return checked_scatter_add(x, axis, index, updates);
  const DType numbers = x.dtype() == DType::boolean ? DType::i32 : x.dtype();
  const Value written = checked_scatter_add(full(numbers, x.shape(), 0), axis, index, converted(updates, numbers));
  const Value hits = checked_scatter_add(full(numbers, x.shape(), 0), axis, index, converted(counts, numbers));
  // ONNX leaves open what a place takes that is named twice. Here that is the mean, so equal updates do no harm.
  const Value taken = converted(quotient(written, at_least(hits, 1)), x.dtype());
  return choose_where(equal(hits, number_like(hits, 0)), x, taken);
}

inline void require_addable(const Call& call) {
  if (call[0].dtype == DType::boolean && call.text("reduction", "none") == "add") call.refuse({"it cannot add bool."});
}

inline Outputs import_scatter_elements(const Call& call) {
  const Array& x = call[0];
  const int axis = x.axis(call.integer("axis", 0));
  require_addable(call);
  call.require_rank(1, x.rank(), x.rank());
  call.require_shape(2, call[1].shape());
  const auto filled_out = [&](Value part) {
    for (int other = 0; other < x.rank(); ++other) {
      const Index missing = x.size(other) - part.shape()[other];
      if (other != axis && missing != 0) part = pad(part, other, 0, missing, 0);
    }
    return part;
  };
  return scatter(call, x.plain(), axis, filled_out(from_front(call[1].plain(), x.size(axis))),
                 filled_out(call[2].plain()), filled_out(full(DType::i32, call[1].shape(), 1)));
}

/// Turns input 1, whose last axis holds positions on the data's axes from `first` on, into one position along them all.
inline Value flat_positions(const Call& call, int first) {
  call.require_rank(1, first + 1);
  const Value index = call[1].plain();
  const Index depth = index.shape()[-1];
  if (depth < 1 || first + depth > call[0].rank())
    call.refuse({"an index of ", index.shape(), " does not fit ", call[0].shape(), "."});
  Value flat;
  for (int i = 0; i < depth; ++i) {
    const auto size = static_cast<double>(call[0].size(first + i));
    const Value own = from_front(select(index, -1, i), call[0].size(first + i));
    // One that is out of range must not land in another line.
    const Value is_inside = logical_and(less_equal(number_like(own, 0), own), less(own, number_like(own, size)));
    const Value is_valid = flat ? logical_and(is_inside, less_equal(number_like(own, 0), flat)) : is_inside;
    flat = choose_where(is_valid, flat ? flat * size + own : own, number_like(own, -1));
  }
  return flat;
}

/// Repeats an index of [rows..., count] along the features of [rows..., count, features].
inline Value for_each_feature(Value index, Index features) {
  return expand(unsqueeze(index, index.rank()), index.shape() + Shape{features});
}

inline Outputs import_gather_nd(const Call& call) {
  const int rows = call[0].axis(call.integer("batch_dims", 0));
  const Value flat = flat_positions(call, rows);
  const Shape shape = call[0].shape();
  const int end = rows + static_cast<int>(call[1].size(-1));
  const Index features = shape.from(end).size();
  const Value table =
      reshape(call[0].plain(), shape.before(rows) + Shape{shape.before(end).from(rows).size(), features});
  const Value index = reshape(flat, flat.shape().before(rows) + Shape{flat.shape().from(rows).size()});
  return reshape(gather(table, rows, for_each_feature(index, features)), flat.shape() + shape.from(end));
}

/// The ranges on the leading axes, if the known index of a ScatterND lists a box in order. `x[a:b, c:d] = y` is
/// exported so.
inline std::optional<List<Range>> box_of(const Call& call) {
  const Index depth = call[1].size(-1);
  if (!call[1].known || call[1].shape().size() == 0 || depth > call[0].rank()) return std::nullopt;
  const Indices all = call.known_integers(1);
  List<Range> box;
  Shape sizes;
  for (Index axis = 0; axis < depth; ++axis) {
    const Range range = box.push_back({all[axis], all[std::ssize(all) - depth + axis] + 1});
    if (range.begin < 0 || range.size() < 1 || range.end > call[0].size(axis)) return std::nullopt;
    sizes.push_back(range.size());
  }
  if (sizes.size() * depth != std::ssize(all)) return std::nullopt;
  for (int axis = 0; axis < depth; ++axis) {
    const Index stride = sizes.from(axis + 1).size();
    for (Index i = 0; i < std::ssize(all) / depth; ++i) {
      if (all[i * depth + axis] != box[axis].begin + i / stride % box[axis].size()) return std::nullopt;
    }
  }
  return box;
}

inline Value overwrite_box(const Array& x, const List<Range>& box, int axis, Value updates) {
  if (axis == std::ssize(box)) return updates;
  const int place = x.place(axis);
  const Range range = box[axis];
  List<Value> parts;
  if (range.begin > 0) parts.push_back(slice(x.stored, place, 0, range.begin));
  parts.push_back(overwrite_box(x.like(slice(x.stored, place, range.begin, range.size())), box, axis + 1, updates));
  if (range.end < x.size(axis)) parts.push_back(slice(x.stored, place, range.end, x.size(axis) - range.end));
  return checked_concat(parts, place);
}

inline Outputs import_scatter_nd(const Call& call) {
  const Array& x = call[0];
  require_addable(call);
  call.require_rank(1, 1);
  const Shape rest = x.shape().from(static_cast<int>(std::min<Index>(call[1].size(-1), x.rank())));
  call.require_shape(2, call[1].shape().without(-1) + rest);
  if (const auto box = box_of(call); box && call.text("reduction", "none") == "none") {
    Shape sizes;
    for (const Range range : *box) sizes.push_back(range.size());
    return x.like(overwrite_box(x, *box, 0, call[2].reshaped(sizes + rest).stored_as(x.places)));
  }
  const Value flat = flat_positions(call, 0);
  const Value index = for_each_feature(reshape(flat, {flat.shape().size()}), rest.size());
  const Value table = reshape(x.plain(), {x.shape().before(x.rank() - rest.rank()).size(), rest.size()});
  const Value updates = reshape(call[2].plain(), index.shape());
  return reshape(scatter(call, table, 0, index, updates, full(DType::i32, index.shape(), 1)), x.shape());
}

inline Outputs import_one_hot(const Call& call) {
  call.require_shape(2, {2});
  const Index depth = call.known_integer(1);
  const Value ids = from_front(converted(call[0].plain(), DType::i32), depth);
  const int axis = padded(ids.shape(), ids.rank() + 1).resolve(static_cast<int>(call.integer("axis", -1)), "OneHot");
  const Value is_hot = equal(unsqueeze(ids, axis), positions_along(ids.rank() + 1, axis, depth));
  return choose_where(is_hot, select(call[2].stored, 0, 1), select(call[2].stored, 0, 0));
}

inline Outputs import_reverse_sequence(const Call& call) {
  call.require_rank(0, 2);
  const Value x = call[0].plain();
  const int steps = call[0].axis(call.integer("time_axis", 0));
  const int rows = call[0].axis(call.integer("batch_axis", 1));
  call.require_shape(1, {x.shape()[rows]});
  const Value lengths = reshape(call[1].stored, padded({}, x.rank()).with(rows, x.shape()[rows]));
  const Value step = positions_along(x.rank(), steps, x.shape()[steps]);
  return gather(x, steps, expand(choose_where(less(step, lengths), lengths - step - 1, step), x.shape()));
}

}  // namespace skipgrad::detail::onnx
