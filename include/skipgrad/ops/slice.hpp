#pragma once

// Ops that take values apart and join them.

#include <limits>

#include "skipgrad/ops/where.hpp"

namespace skipgrad {

namespace detail {

Value slice(Value x, int axis, Index start, Index count);
Value select(Value x, int axis, Index index);
Value checked_slice(Value x, int axis, Index start, Index end);
Value checked_select(Value x, int axis, Index index);
Value checked_concat(List<Value> parts, int axis);
List<Value> split(Value x, const List<Index>& sizes, int axis);
List<Value> split(Value x, Index size, int axis);

template <class T>
std::vector<Var<T>> as_vars(const List<Value>& values) {
  return {values.begin(), values.end()};
}

}  // namespace detail

/// The entries from `start` up to `end` on an axis. As in Python, negative bounds count from the end and all are
/// clamped. On a padded axis a negative `end` cuts each sequence short, and a negative `start` is an error in a batch
/// with padding at the end.
template <class T>
Var<T> slice(const Var<T>& x, int axis, Index start, Index end = std::numeric_limits<Index>::max(),
             Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_slice(x, axis, start, end));
}

/// One index of an axis, which is dropped. A negative one is an error in a batch with padding at the end of that axis.
template <class T>
Var<T> select(const Var<T>& x, int axis, Index index, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_select(x, axis, index));
}

/// Pieces of `size` entries each, the last perhaps smaller.
template <class T>
std::vector<Var<T>> split(const Var<T>& x, Index size, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  return detail::as_vars<T>(detail::split(x, size, axis));
}

/// Parts of these sizes, which add up to the axis's. Each keeps its share of the mask.
template <class T>
std::vector<Var<T>> split(const Var<T>& x, const std::vector<Index>& sizes, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  return detail::as_vars<T>(detail::split(x, {sizes.begin(), sizes.end()}, axis));
}

/// Splits an axis into `count` equal pieces.
template <class T>
std::vector<Var<T>> chunk(const Var<T>& x, Index count, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  const Index size = x.shape()[x.shape().resolve(axis, "chunk")];
  if (count <= 0 || size % count != 0)
    detail::fail("chunk", {"axis ", axis, " of ", x.shape(), " does not divide by ", count, "."});
  return split(x, std::vector<Index>(static_cast<std::size_t>(count), size / count), axis);
}

/// Joins parts along an axis; their other sizes must agree. Each brings its own mask, and filler is dead where the
/// data beside it is.
template <class T>
Var<T> concat(const std::vector<Var<T>>& parts, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_concat({parts.begin(), parts.end()}, axis));
}

/// Joins parts in braces along an axis; their other sizes must agree.
template <class T>
Var<T> concat(std::initializer_list<Var<T>> parts, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_concat({parts.begin(), parts.end()}, axis));
}

}  // namespace skipgrad
