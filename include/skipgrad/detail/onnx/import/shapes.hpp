#pragma once

// The rules of ONNX's ops that reshape, cut, join and pad.

#include "skipgrad/detail/onnx/import/reductions.hpp"

namespace skipgrad::detail::onnx {

/// The slices of `x` that an index of [count] names along an axis.
inline Value select_slices(Value x, int axis, Value index) {
  const Index count = index.shape()[0];
  const Value lined_up = reshape(index, padded({}, x.rank()).with(axis, count));
  return gather(x, axis, expand(lined_up, x.shape().with(axis, count)));
}

/// The same for positions that are known, and in range. A few runs of neighbours are copied whole.
inline Value take(Value x, int axis, const Indices& positions) {
  constexpr std::size_t kMostRuns = 4;
  List<Range> runs;
  for (const Index position : positions) {
    if (runs.empty() || runs.back().end != position) runs.push_back({position, position});
    ++runs.back().end;
  }
  if (runs.empty()) return slice(x, axis, 0, 0);
  if (runs.size() > kMostRuns || (runs.size() > 1 && is_masked_along(x, axis))) {
    const Value index = constant_of(DType::i32, {std::ssize(positions)}, {positions.begin(), positions.end()});
    return select_slices(x, axis, index);
  }
  List<Value> parts;
  for (const Range run : runs) parts.push_back(slice(x, axis, run.begin, run.size()));
  return checked_concat(parts, axis);
}

inline Outputs import_reshape(const Call& call) {
  const Shape from = call[0].shape();
  Shape shape = shape_from(call.known_integers(1));
  for (int axis = 0; axis < shape.rank() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape = shape.with(axis, from[axis]);
  }
  const int free = static_cast<int>(std::find(shape.begin(), shape.end(), -1) - shape.begin());
  if (free < shape.rank()) shape = shape.with(free, from.size() / std::max<Index>(1, shape.without(free).size()));
  if (shape.size() != from.size()) call.refuse({from, " does not fill ", shape_from(call.known_integers(1)), "."});
  return call[0].reshaped(shape);
}

inline Outputs import_flatten(const Call& call) {
  const Shape shape = call[0].shape();
  const Index given = call.integer("axis", 1);
  const int axis = given == shape.rank() ? shape.rank() : call[0].axis(given);
  return call[0].reshaped({shape.before(axis).size(), shape.from(axis).size()});
}

inline Outputs import_squeeze(const Call& call) {
  Indices axes = call.listed("axes", 1);
  if (!call.has(1) && axes.empty()) {
    for (int axis = 0; axis < call[0].rank(); ++axis) {
      if (call[0].size(axis) == 1) axes.push_back(axis);
    }
  }
  return without_axes(call[0], axes);
}

inline Outputs import_unsqueeze(const Call& call) {
  Array x = call[0];
  Indices axes = call.listed("axes", 1);
  Shape result = x.shape();
  while (result.rank() < x.rank() + std::ssize(axes)) result.push_back(1);
  for (Index& axis : axes) axis = result.resolve(static_cast<int>(axis), "Unsqueeze");
  std::sort(axes.begin(), axes.end());
  if (std::adjacent_find(axes.begin(), axes.end()) != axes.end()) call.refuse({"an axis is named twice."});
  for (const Index axis : axes) x = x.unsqueezed(static_cast<int>(axis));
  return x;
}

inline Outputs import_transpose(const Call& call) {
  Indices reversed = axes_from(call[0], 0);
  std::reverse(reversed.begin(), reversed.end());
  return call[0].transposed(call.has_attribute("perm") ? call.integers("perm") : reversed);
}

inline Outputs import_expand(const Call& call) {
  const Shape shape = broadcast("Expand", call[0].shape(), shape_from(call.known_integers(1)));
  const Array x = call[0].with_rank(shape.rank());
  Shape stored = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) stored = stored.with(x.place(axis), shape[axis]);
  return x.like(expand(x.stored, stored));
}

inline Outputs import_tile(const Call& call) {
  const Array& x = call[0];
  call.require_shape(1, {x.rank()});
  const Indices repeats = call.known_integers(1);
  Value tiled = x.stored;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const int place = x.place(axis);
    const Shape shape = tiled.shape();
    tiled = expand(unsqueeze(tiled, place), shape.inserted(place, repeats[axis]));
    tiled = reshape(tiled, shape.with(place, shape[place] * repeats[axis]));
  }
  return x.like(tiled);
}

inline Outputs import_concat(const Call& call) {
  for (std::size_t i = 0; i < call.inputs.size(); ++i) call.require_rank(i, call[0].rank(), call[0].rank());
  const Places places = common_places(call.inputs);
  List<Value> parts;
  for (const Array& part : call.inputs) parts.push_back(part.stored_as(places));
  return Array(checked_concat(parts, places[call[0].axis(call.integer("axis"))]), places);
}

inline Outputs import_split(const Call& call) {
  const Array& x = call[0];
  const Index axis = call.integer("axis", 0);
  Indices sizes = call.listed("split", 1);
  if (sizes.empty()) {
    const Index parts = std::ssize(call.node.outputs);
    const Index each = ceil_div(x.size(axis), parts);
    for (Index i = 0; i < parts; ++i) sizes.push_back(std::clamp<Index>(x.size(axis) - i * each, 0, each));
  }
  Arrays parts;
  for (const Value part : split(x.stored, sizes, x.place(axis))) parts.push_back(x.like(part));
  return parts;
}

inline Value slice_with_step(Value x, int axis, Index start, Index end, Index step) {
  if (step == 1) return checked_slice(x, axis, start, end);
  const Index size = x.shape()[axis];
  const Index lowest = step > 0 ? 0 : -1;  // a slice that goes backwards ends before the first entry
  const auto bound = [&](Index at, Index least) {
    return std::min(std::max(at < 0 ? at + size : at, least), size + lowest);
  };
  const Index first = bound(start, 0);
  const Index last = bound(end, lowest);
  if (step == -1 && first > last) return flip(slice(x, axis, last + 1, first - last), axis);
  checked_count("Slice", static_cast<double>(size));
  Indices positions;
  for (Index at = first; step > 0 ? at < last : at > last; at += step) positions.push_back(at);
  return take(x, axis, positions);
}

inline Outputs import_slice(const Call& call) {
  const Indices starts = call.listed("starts", 1);
  const Indices ends = call.listed("ends", 2);
  Indices axes = call.listed("axes", 3);
  const Indices steps = call.has(4) ? call.known_integers(4) : Indices(starts.size(), 1);
  if (axes.empty()) {
    while (axes.size() < starts.size()) axes.push_back(std::ssize(axes));
  }
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    call.refuse({"its starts, ends, axes and steps differ in number."});
  Value x = call[0].stored;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (steps[i] == 0) call.refuse({"a step is 0."});
    x = slice_with_step(x, call[0].place(axes[i]), starts[i], ends[i], steps[i]);
  }
  return call[0].like(x);
}

/// The entry that a place outside a line takes.
inline Index padding_source(const std::string& mode, Index place, Index size) {
  if (mode == "edge" || size == 1) return std::clamp<Index>(place, 0, size - 1);
  const Index period = mode == "wrap" ? size : 2 * (size - 1);
  const Index phase = (place % period + period) % period;
  return phase < size ? phase : period - phase;
}

inline Value pad_axis(const Call& call, const Array& x, Index axis, Index before, Index after) {
  const std::string mode = call.text("mode", "constant");
  const int place = x.place(axis);
  if (mode == "constant")
    return pad(x.stored, place, before, after, call.has(2) ? call.known_number(2) : call.number("value", 0));
  if (mode == "wrap") call.require_no_padding(x, axis, "wrapping");
  if (is_masked_along(x.stored, place)) return pad_with_own(x.stored, place, before, after, mode == "reflect");
  const Index size = x.size(axis);
  if (size == 0) call.refuse({"axis ", axis, " has no entry to pad with."});
  checked_count("Pad", static_cast<double>(before + size + after));
  Indices positions;
  for (Index at = -before; at < size + after; ++at) positions.push_back(padding_source(mode, at, size));
  return take(x.stored, place, positions);
}

/// Negative padding cuts.
inline Outputs import_pad(const Call& call) {
  Array x = call[0];
  const Indices pads = call.listed("pads", 1);
  const Indices axes = call.has(3) ? call.known_integers(3) : axes_from(x, 0);
  if (pads.size() != 2 * axes.size()) call.refuse({"it needs two pads for each of ", axes.size(), " axes."});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index before = pads[i];
    const Index after = pads[axes.size() + i];
    if (before < 0 || after < 0)
      x = x.like(checked_slice(x.stored, x.place(axes[i]), std::max<Index>(0, -before), after < 0 ? after : kToEnd));
    if (before > 0 || after > 0)
      x = x.like(pad_axis(call, x, axes[i], std::max<Index>(0, before), std::max<Index>(0, after)));
  }
  return x;
}

inline Index block_size(const Call& call) {
  call.require_rank(0, 4, 4);
  if (call.integer("blocksize") < 1) call.refuse({"its blocksize must be at least 1."});
  return call.integer("blocksize");
}

inline Outputs import_depth_to_space(const Call& call) {
  const Index block = block_size(call);
  const Value x = call[0].stored_as(channels_last(4));
  const Shape& shape = x.shape();
  const Index channels = shape[3] / (block * block);
  const Value blocks =
      call.text("mode", "DCR") == "DCR"
          ? permute(checked_reshape(x, shape.before(3) + Shape{block, block, channels}), {0, 1, 3, 2, 4, 5})
          : permute(checked_reshape(x, shape.before(3) + Shape{channels, block, block}), {0, 1, 4, 2, 5, 3});
  return Array(checked_reshape(blocks, {shape[0], shape[1] * block, shape[2] * block, channels}), channels_last(4));
}

inline Outputs import_space_to_depth(const Call& call) {
  const Index block = block_size(call);
  const Value x = call[0].stored_as(channels_last(4));
  const Shape& shape = x.shape();
  const Value blocks = checked_reshape(x, {shape[0], shape[1] / block, block, shape[2] / block, block, shape[3]});
  const Value together = permute(blocks, {0, 1, 3, 2, 4, 5});
  return Array(checked_reshape(together, together.shape().before(3) + Shape{-1}), channels_last(4));
}

inline Outputs import_trilu(const Call& call) {
  return triangle("Trilu", call[0].plain(), call.has(1) ? call.known_integer(1) : 0, !call.flag("upper", true));
}

}  // namespace skipgrad::detail::onnx
