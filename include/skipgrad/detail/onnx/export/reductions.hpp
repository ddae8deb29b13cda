#pragma once

// Exports products, and the ops along axes.

#include <numeric>

#include "skipgrad/detail/onnx/export/source.hpp"

namespace skipgrad::detail::onnx {

inline Results export_matmul(const Source& x) {
  const Name rows = x[0];
  const Name product = x.out.op("MatMul", {rows, x.fields.flag("stored") ? x.out.transpose(x[1], {1, 0}) : x[1]});
  return x.fields.flag("addend") ? x.out.op("Add", {product, x[2]}) : product;
}

/// Input 2 says which terms are live. Both factors of a dead one may be NaN.
inline Results export_batched_matmul(const Source& x) {
  const int last = x.rank() - 1;
  const auto factor = [&](int index, const char* transposes, int other_axis) {
    Indices order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[last - 1], order[last]);
    const Name matrices = x.fields.flag(transposes) ? x.out.transpose(x[index], order) : x[index];
    if (x.is_all_true(x.input(2))) return Name(matrices);
    return x.out.op("Where", {x.out.unsqueeze(x[2], {other_axis}), matrices, x.number(0)});
  };
  return x.out.op("MatMul", {factor(0, "transposes_left", last - 1), factor(1, "transposes_right", last)});
}

inline Results export_sum(const Source& x) {
  return x.out.reduce("ReduceSum", x.filled(0, {x.node.exact_rows.id}), x.reduced_axes());
}

inline Results export_softmax(const Source& x) {
  return x.out.op(x.fields.flag("logarithm") ? "LogSoftmax" : "Softmax", {x[0]});
}

inline Name running_sum(const Source& x, int axis) {
  return x.out.op("CumSum", {x[0], x.out.literal(DataType::i64, axis)},
                  {integer("reverse", x.fields.integer("backwards"))});
}

inline Results export_cumsum(const Source& x) { return running_sum(x, x.node.row_axes); }
inline Results export_cumsum_of_rows(const Source& x) { return running_sum(x, x.node.row_axes - 1); }

/// Input 0 as doubles, in which those that input 1 says are dead lose even against a live infinity.
inline Name keys_of(const Source& x, bool prefers_largest) {
  Emitter& out = x.out;
  if (!x.reads(1)) return x[0];
  constexpr double kLargest = std::numeric_limits<double>::max();
  const Name finite = out.op("Clip", {out.cast(x[0], DataType::f64), out.literal(DataType::f64, -kLargest),
                                      out.literal(DataType::f64, kLargest)});
  return out.op("Where", {x.aligned(x.input(1), x.input_shape(0).rank()), finite,
                          out.literal(DataType::f64, prefers_largest ? -kEndless : kEndless)});
}

inline Results export_extreme(const Source& x) {
  Emitter& out = x.out;
  const bool is_largest = x.fields.flag("largest");
  if (!x.fields.flag("position")) {
    const double far = x.type() == DataType::i32 ? std::numeric_limits<int>::max() : kEndless;
    return out.reduce(is_largest ? "ReduceMax" : "ReduceMin", x.filled(0, x.input(1), is_largest ? -far : far),
                      x.reduced_axes());
  }
  const int axis = x.node.row_axes;
  const Shape lines = x.shape().before(axis) + Shape{x.fields.integer("length"), x.shape().from(axis).size()};
  const Name found =
      out.op(is_largest ? "ArgMax" : "ArgMin", {out.reshape(keys_of(x, is_largest), lines)}, {integer("axis", axis)});
  return out.cast(out.reshape(found, x.shape()), DataType::i32);
}

inline Results export_argsort(const Source& x) {
  const bool descends = x.fields.flag("descending");
  const List<Name> top = x.out.several(2, "TopK", {keys_of(x, descends), x.out.size(x.shape()[-1])},
                                       {integer("largest", descends ? 1 : 0)});
  return x.out.cast(top[1], DataType::i32);
}

inline Results export_rotary(const Source& x) {
  Emitter& out = x.out;
  const Index pairs = x.input_shape(1)[-1];
  const bool is_interleaved = x.fields.flag("interleaved");
  const Shape heads{x.shape().without(-1).size(), x.shape()[-1] / (2 * pairs)};
  const Shape waves = is_interleaved ? Shape{heads[0], 1, pairs, 1} : Shape{heads[0], 1, 1, pairs};
  const Attributes pair_axis{integer("axis", is_interleaved ? 3 : 2)};
  const Name tokens = out.reshape(x[0], heads + (is_interleaved ? Shape{pairs, 2} : Shape{2, pairs}));
  const List<Name> halves = out.several(2, "Split", {tokens, out.literals({1, 1})}, pair_axis);
  const Name cosines = out.reshape(x[1], waves);
  const Name sines = out.reshape(x.fields.flag("backwards") ? out.op("Neg", {x[2]}) : x[2], waves);
  const Name first = out.op("Sub", {out.op("Mul", {halves[0], cosines}), out.op("Mul", {halves[1], sines})});
  const Name second = out.op("Add", {out.op("Mul", {halves[1], cosines}), out.op("Mul", {halves[0], sines})});
  return out.reshape(out.op("Concat", {first, second}, pair_axis), x.shape());
}

}  // namespace skipgrad::detail::onnx
