#pragma once

// Sorting is stable, and takes NaN for the largest. A line's live entries come first, and the rest is dead.

#include <optional>
#include "skipgrad/ops/gather.hpp"

namespace skipgrad {

namespace detail {

Value argsort(const char* op, Value x, int axis, std::optional<Index> count, bool descending);
Value live_first(Value x, int axis);
Value roll(Value x, Index shift, int axis);
Value triangle(const char* op, Value x, Index diagonal, bool lower);

}  // namespace detail

/// What `sort` and `topk` return.
template <class T>
struct Sorted {
  Var<T> values;     ///< in order, and the live ones first
  Var<int> indices;  ///< along the padded axis

  /// Makes it a tree.
  auto fields() const { return std::tuple{values, indices}; }
};

/// The positions of each line's live entries in order of value. They come first, and the places after them are dead.
template <detail::Number T>
Var<int> argsort(const Var<T>& x, int axis = -1, bool descending = false, Place place = caller()) {
  const detail::At at(place);
  return Var<int>(detail::argsort("argsort", x, axis, {}, descending));
}

/// Each line's live entries in order, and their positions. They come first, and the places after them are dead.
template <detail::Number T>
Sorted<T> sort(const Var<T>& x, int axis = -1, bool descending = false, Place place = caller()) {
  const detail::At at(place);
  const Var<int> indices(detail::argsort("sort", x, axis, {}, descending));
  return {gather(x, axis, indices), indices};
}

/// The `count` largest or smallest live entries along an axis, in order, and their indices.
template <detail::Number T>
Sorted<T> topk(const Var<T>& x, Index count, int axis = -1, bool largest = true, Place place = caller()) {
  const detail::At at(place);
  const Var<int> indices(detail::argsort("topk", x, axis, count, largest));
  return {gather(x, axis, indices), indices};
}

/// Moves each line's live entries along by `shift` live places, and the last ones to the front. It keeps the mask.
template <class T>
Var<T> roll(const Var<T>& x, Index shift, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::roll(x, shift, axis));
}

/// Moves each line's live steps to the front of an axis, in their order, so that all its padding comes last. It closes
/// the holes that `concat` leaves when it puts steps behind padding.
template <class T>
Var<T> live_first(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::live_first(x, axis));
}

/// Zeroes what is above a diagonal of the last two axes. It counts live rows and columns, and keeps the mask.
template <class T>
Var<T> tril(const Var<T>& x, Index diagonal = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::triangle("tril", x, diagonal, true));
}

/// Zeroes what is below a diagonal of the last two axes. It counts live rows and columns, and keeps the mask.
template <class T>
Var<T> triu(const Var<T>& x, Index diagonal = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::triangle("triu", x, diagonal, false));
}

}  // namespace skipgrad
