#pragma once

// The rules of ONNX's ops along axes.

#include "skipgrad/detail/onnx/import/entrywise.hpp"

namespace skipgrad::detail::onnx {

using StoredAxes = std::vector<int>;

inline StoredAxes places_of(const Array& x, const Indices& axes) {
  StoredAxes places;
  for (const Index axis : axes) places.push_back(x.place(axis));
  return places;
}

inline Indices axes_from(const Array& x, Index first) {
  Indices axes;
  for (Index axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

inline Array without_axes(Array x, const Indices& axes) {
  Indices sorted;
  for (const Index axis : axes) sorted.push_back(x.axis(axis));
  std::sort(sorted.begin(), sorted.end(), std::greater());
  for (const Index axis : sorted) x = x.squeezed(x.axis(axis));
  return x;
}

/// Each keeps its axes, with size 1.
using Reduction = Value (*)(Value, const StoredAxes&);

inline Value sum_of(Value x, const StoredAxes& axes) { return sum(x, axes, true); }
inline Value product_of(Value x, const StoredAxes& axes) { return prod(x, axes, true); }
inline Value sum_of_magnitudes(Value x, const StoredAxes& axes) { return sum_of(magnitude(x), axes); }
inline Value sum_of_squares(Value x, const StoredAxes& axes) { return sum_of(x * x, axes); }
inline Value log_of_sum(Value x, const StoredAxes& axes) { return log(sum_of(x, axes)); }
inline Value log_sum_exp_of(Value x, const StoredAxes& axes) { return logsumexp(x, axes, true); }
inline Value length_of(Value x, const StoredAxes& axes) { return norm(x, axes, true); }

inline Value mean_of(Value x, const StoredAxes& axes) {
  return through_real(x, [&](Value real) { return mean(real, axes, true); });
}

template <bool kLargest>
Value extreme_of(Value x, const StoredAxes& axes) {
  const DType numbers = x.dtype() == DType::boolean ? DType::i32 : x.dtype();
  return converted(reduce_to_extreme(converted(x, numbers), axes, true, kLargest), x.dtype());
}

/// What ONNX gives for no entries, where ours would be dead.
enum class OfNone : std::uint8_t { zero, one, lowest, highest };

inline Value reduction_of_none(OfNone result, DType dtype, const Shape& shape) {
  if (result == OfNone::zero || result == OfNone::one) return full(dtype, shape, result == OfNone::one ? 1 : 0);
  const bool is_highest = result == OfNone::highest;
  if (dtype == DType::boolean) return full(dtype, shape, is_highest ? 1 : 0);
  if (is_real(dtype)) return full(dtype, shape, is_highest ? kInfinity : -kInfinity);
  return full(dtype, shape, is_highest ? std::numeric_limits<int>::max() : std::numeric_limits<int>::lowest());
}

template <Reduction kReduce, OfNone kOfNone = OfNone::zero>
Outputs import_reduction(const Call& call) {
  Array x = call[0];
  Indices axes = call.listed("axes", 1);
  bool keeps_axes = call.flag("keepdims", true);
  if (axes.empty() && (call.flag("noop_with_empty_axes") || x.rank() == 0)) {
    x = x.unsqueezed(0);  // ReduceSumSquare still squares
    axes = {0};
    keeps_axes = false;
  }
  if (axes.empty()) axes = axes_from(x, 0);
  const StoredAxes places = places_of(x, axes);
  Shape kept = x.stored.shape();
  for (const int place : places) kept = kept.with(place, 1);
  const bool is_empty = x.shape().size() == 0;
  x = x.like(is_empty ? reduction_of_none(kOfNone, x.dtype, kept) : kReduce(x.stored, places));
  return keeps_axes ? x : without_axes(x, axes);
}

template <Reduction kReduce>
Outputs import_global_pool(const Call& call) {
  call.require_rank(0, 3);
  return call[0].like(kReduce(call[0].stored, places_of(call[0], axes_from(call[0], 2))));
}

template <bool kLargest>
Outputs import_position_of_extreme(const Call& call) {
  const Array& x = call[0];
  const Index axis = call.integer("axis", 0);
  const int place = x.place(axis);
  const bool takes_last = call.flag("select_last_index");
  const Value found = position_of_extreme(takes_last ? flip(x.stored, place) : x.stored, {place}, true, kLargest);
  const Array position = x.like(takes_last ? static_cast<double>(x.size(axis) - 1) - found : found);
  return call.flag("keepdims", true) ? position : without_axes(position, {axis});
}

inline Value softmax_along(Value x, int axis) { return softmax(x, axis, false); }
inline Value log_softmax_along(Value x, int axis) { return softmax(x, axis, true); }

inline Value hardmax_along(Value x, int axis) {
  const Value winners =
      equal(position_of_extreme(x, {axis}, true, true), positions_along(x.rank(), axis, x.shape()[axis]));
  return restrict(converted(winners, x.dtype()), x.live());
}

/// Before opset 13, all the axes from `axis` on count as one.
template <Value (*kFunction)(Value, int)>
Outputs import_softmax(const Call& call) {
  const Array& x = call[0];
  const int axis = x.axis(call.integer("axis", call.opset < 13 ? 1 : -1));
  if (call.opset >= 13 || axis == x.rank() - 1) return x.like(kFunction(x.stored, x.place(axis)));
  const Shape shape = x.shape();
  const Value rows = checked_reshape(x.plain(), shape.before(axis) + Shape{shape.from(axis).size()});
  return checked_reshape(kFunction(rows, axis), shape);
}

inline Outputs import_cumsum(const Call& call) {
  const int place = call[0].place(call.known_integer(1));
  const auto turned = [&](Value x) { return call.flag("reverse") ? flip(x, place) : x; };
  Value x = turned(call[0].stored);
  if (call.flag("exclusive")) x = restrict(slice(pad(x, place, 1, 0, 0), place, 0, x.shape()[place]), x.live());
  return call[0].like(turned(cumsum(x, place)));
}

inline Outputs import_top_k(const Call& call) {
  const Array& x = call[0];
  const int place = x.place(call.integer("axis", -1));
  const Index count = call.has(1) ? call.known_integer(1) : call.integer("k");
  const Value indices = argsort("TopK", x.stored, place, count, call.flag("largest", true));
  return {x.like(gather(x.stored, place, indices)), x.like(indices)};
}

}  // namespace skipgrad::detail::onnx
