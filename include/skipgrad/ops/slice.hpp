#pragma once

// Ops that take values apart and join them.

#include <limits>

#include "skipgrad/ops/where.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/slice.hpp"
#endif

namespace skipgrad {

namespace detail {

Value slice(Value x, int axis, Index start, Index count);
Value select(Value x, int axis, Index index);
Value concat(const List<Value>& parts, int axis);
List<Value> split(Value x, const List<Index>& sizes, int axis);
List<Value> split(Value x, Index size, int axis);
void warn_if_from_end(const char* op, Value x, int axis, Index position);

template <class T>
std::vector<Var<T>> as_vars(const List<Value>& values) {
  return {values.begin(), values.end()};
}

}  // namespace detail

/// The entries from `start` up to `end` on an axis. As in Python, negative bounds count from the end and all are
/// clamped.
template <class T>
Var<T> slice(const Var<T>& x, int axis, Index start, Index end = std::numeric_limits<Index>::max()) {
  axis = x.shape().resolve(axis, "slice");
  detail::warn_if_from_end("slice", x, axis, std::min(start, end));
  const auto bound = [size = x.shape()[axis]](Index at) { return std::clamp<Index>(at < 0 ? at + size : at, 0, size); };
  return Var<T>(detail::slice(x, axis, bound(start), std::max<Index>(0, bound(end) - bound(start))));
}

/// One index of an axis, which is dropped.
template <class T>
Var<T> select(const Var<T>& x, int axis, Index index) {
  detail::warn_if_from_end("select", x, axis, index);
  return Var<T>(detail::select(x, axis, index));
}

/// Pieces of `size` entries each, the last perhaps smaller.
template <class T>
std::vector<Var<T>> split(const Var<T>& x, Index size, int axis = 0) {
  return detail::as_vars<T>(detail::split(x, size, axis));
}

/// Parts of these sizes, which add up to the axis's. Each keeps its share of the mask.
template <class T>
std::vector<Var<T>> split(const Var<T>& x, const std::vector<Index>& sizes, int axis = 0) {
  return detail::as_vars<T>(detail::split(x, {sizes.begin(), sizes.end()}, axis));
}

/// `count` equal pieces.
template <class T>
std::vector<Var<T>> chunk(const Var<T>& x, Index count, int axis = 0) {
  const Index size = x.shape()[x.shape().resolve(axis, "chunk")];
  if (count <= 0 || size % count != 0)
    detail::fail("chunk", {"axis ", axis, " of ", x.shape(), " does not divide by ", count, "."});
  return split(x, std::vector<Index>(static_cast<std::size_t>(count), size / count), axis);
}

/// Joins parts along an axis; their other sizes must agree. Each brings its own mask.
template <class T>
Var<T> concat(const std::vector<Var<T>>& parts, int axis = 0) {
  return Var<T>(detail::concat({parts.begin(), parts.end()}, axis));
}

/// The same, for parts in braces.
template <class T>
Var<T> concat(std::initializer_list<Var<T>> parts, int axis = 0) {
  return Var<T>(detail::concat({parts.begin(), parts.end()}, axis));
}

}  // namespace skipgrad
