#pragma once

// Exports the ops that move entries, and the logic of masks.

#include <cmath>

#include "skipgrad/detail/onnx/export/source.hpp"

namespace skipgrad::detail::onnx {

inline Results export_unchanged(const Source& x) { return x[0]; }
inline Results export_reshape(const Source& x) { return x.out.reshape(x[0], x.shape()); }
inline Results export_expand(const Source& x) { return x.out.expand(x[0], x.shape()); }

/// A count from 0 and a single whole number may depend on a shape.
inline Results export_constant(const Source& x) {
  const SharedTensor entries = share(new TensorProto{"", x.type(), x.shape(), x.fields.entries()});
  if (x.rank() == 0 && x.type() != DataType::boolean) {
    const double number = entries->at(0);
    if (std::abs(number) < 0x1p53 && number == std::floor(number)) return x.out.number(x.type(), number);
  }
  bool counts_up = x.rank() == 1 && x.type() == DataType::i32 && x.shape()[0] > 1;
  for (Index i = 0; counts_up && i < x.shape()[0]; ++i) counts_up = entries->at(i) == static_cast<double>(i);
  return counts_up ? x.out.cast(x.out.positions(x.shape()[0]), DataType::i32) : x.out.constant(entries);
}

inline Results export_permute(const Source& x) {
  const Shape& inverse = x.fields.shape("inverse");
  Indices order(inverse.rank());
  for (int axis = 0; axis < inverse.rank(); ++axis) order[inverse[axis]] = axis;
  return x.out.transpose(x[0], order);
}

inline Results export_flip(const Source& x) {
  const int axis = x.fields.axis("axis");
  return x.out.slice(x[0], axis, x.shape()[axis] - 1, x.shape()[axis], -1);
}

inline Results export_slice(const Source& x) {
  const int axis = x.fields.axis("axis");
  return x.out.slice(x[0], axis, x.fields.integer("start"), x.shape()[axis]);
}

inline Results export_split(const Source& x) {
  Indices sizes;
  for (const Value part : x.node.results) sizes.push_back(x.graph.type(part).shape[x.node.row_axes]);
  return x.out.several(sizes.size(), "Split", {x[0], x.out.sizes(sizes)}, {integer("axis", x.node.row_axes)});
}

inline Results export_concat(const Source& x) {
  List<Name> parts;
  for (int i = 0; i < x.node.operands.size(); ++i) parts.push_back(x[i]);
  return x.out.op("Concat", parts, {integer("axis", x.fields.axis("axis"))});
}

/// Puts a value at `start` on a longer axis, with zeros around it.
inline Results export_pad(const Source& x) {
  const int axis = x.fields.axis("axis");
  const Index start = x.fields.integer("start");
  Indices pads(std::size_t{2} * x.rank());
  pads[axis] = start;
  pads[x.rank() + axis] = x.shape()[axis] - start - x.input_shape(0)[axis];
  return x.out.op("Pad", {x.aligned(x.input(0), x.rank()), x.out.sizes(pads)});
}

inline Results export_where(const Source& x) {
  const Name flags = x.aligned(x.input(0), x.rank());
  const Name no = x[1];
  const Name chosen = x.out.where(flags, x[2], no, x.type());
  const bool has_whole_side = x.input_shape(1) == x.shape() || x.input_shape(2) == x.shape();
  return has_whole_side ? chosen : x.out.expand(chosen, x.shape());
}

/// atom ? high : low, where a side is often a constant.
inline Results export_decision(const Source& x) {
  Emitter& out = x.out;
  const auto part = [&](int index) { return x.aligned(x.input(index), x.rank()); };
  const auto is = [&](int index, Mask constant) { return x.input(index).id == constant.id; };
  const Name atom = part(0);
  if (is(2, kNone)) return is(1, kAll) ? atom : out.op("And", {atom, part(1)});
  if (is(1, kAll)) return out.op("Or", {atom, part(2)});
  if (is(1, kNone)) return is(2, kAll) ? out.op("Not", {atom}) : out.op("And", {out.op("Not", {atom}), part(2)});
  const Name high = part(1);
  return out.where(atom, high, part(2), DataType::boolean);
}

inline Results export_spread(const Source& x) { return x.out.expand(x.aligned(x.input(0), x.rank()), x.shape()); }

inline Results export_any(const Source& x) {
  return x.out.with_rank(x.out.any(x[0], x.reduced_axes()), x.input_shape(0).rank(), x.rank());
}

inline Results export_first_entries(const Source& x) {
  return x.out.op("Less",
                  {x.out.positions(x.shape()[-1], x.rank() - 1, x.rank()), x.out.number(x.fields.integer("count"))});
}

inline Results export_up_to_last(const Source& x) {
  Emitter& out = x.out;
  const Name later = out.op("CumSum", {out.cast(x[0], DataType::i32), out.literal(DataType::i64, x.node.row_axes)},
                            {integer("reverse", 1)});
  return out.cast(later, DataType::boolean);
}

/// A strided view of a mask is a slice of each axis, a transposition and a broadcast.
inline Results export_rearrange(const Source& x) {
  const Shape& from = x.input_shape(0);
  const Shape& strides = x.fields.shape("view.strides");
  Indices counts(from.rank(), 1);
  Indices steps(from.rank(), 1);
  Indices order;
  Shape unspread;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool runs_along_source = x.shape()[axis] != 1 && strides[axis] != 0;
    unspread.push_back(runs_along_source ? x.shape()[axis] : 1);
    if (!runs_along_source) continue;
    int source = 0;
    while (from[source] == 1 || from.from(source + 1).size() > std::abs(strides[axis])) ++source;
    counts[source] = x.shape()[axis];
    steps[source] = strides[axis] / from.from(source + 1).size();
    order.push_back(source);
  }
  Name part = x[0];
  for (int axis = 0; axis < from.rank(); ++axis) {
    const Index start = x.fields.integer("view.offset") / from.from(axis + 1).size() % from[axis];
    if (counts[axis] != from[axis] || steps[axis] != 1)
      part = x.out.slice(part, axis, start, counts[axis], steps[axis]);
    if (std::find(order.begin(), order.end(), axis) == order.end()) order.push_back(axis);
  }
  if (from.rank() > 1) part = x.out.transpose(part, order);
  return x.out.expand(x.out.reshape(part, unspread), x.shape());
}

inline Results export_look_up(const Source& x) { return x.out.op("Gather", {x[1], x[0]}); }

inline Name scatter_sums(const Source& x, const Name& index, const Name& picks) {
  Emitter& out = x.out;
  const DataType numbers = x.type() == DataType::boolean ? DataType::i32 : x.type();
  const Name zeros = out.expand(out.literal(numbers, 0), x.shape());
  return out.cast(out.op("ScatterElements", {zeros, index, out.cast(picks, numbers)},
                         {integer("axis", x.node.row_axes), text("reduction", "add")}),
                  x.type());
}

inline Results export_move_by_index(const Source& x) {
  const Name index = x.filled(0, x.input(1));
  if (x.fields.flag("scatters")) return scatter_sums(x, index, x.filled(2, x.input(1)));
  return x.out.op("GatherElements", {x[2], index}, {integer("axis", x.node.row_axes)});
}

inline Results export_gather_rows(const Source& x) {
  const Name index = x.out.expand(x.aligned(x.input(0), x.rank()), x.shape());
  return x.out.op("GatherElements", {x[1], index}, {integer("axis", x.node.row_axes - 1)});
}

inline Results export_scatter_rows(const Source& x) {
  const Name rows = x.out.with_rank(x.filled(0, x.input(1)), x.input_shape(0).rank(), x.rank());
  const Name index = x.out.expand(rows, x.input_shape(2));
  return scatter_sums(x, index, x.filled(2, x.input(1)));
}

}  // namespace skipgrad::detail::onnx
