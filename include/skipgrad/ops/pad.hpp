#pragma once

#include "skipgrad/ops/cumsum.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {

namespace detail {

Value flip(Value x, int axis);
Value pad(Value x, int axis, Index before, Index after, double value);
Value pad_with_own(Value x, int axis, Index before, Index after, bool reflects);

}  // namespace detail

/// Reverses a whole axis, dead entries and all.
template <class T>
Var<T> flip(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::flip(x, axis));
}

/// Lengthens an axis, with the new entries next to the first and last live ones of each line. Dead lines stay dead.
template <class T>
Var<T> pad(const Var<T>& x, int axis, Index before, Index after, double value = 0, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::pad(x, axis, before, after, value));
}

/// What `pad` fills with.
enum class PadMode {
  reflect,    // the entries next to each end, mirrored in it
  replicate,  // the entry at each end
};

/// Lengthens an axis with each line's own entries, put next to its first and last live ones. A new entry is dead if it
/// mirrors a hole, or the line is too short for it.
template <class T>
Var<T> pad(const Var<T>& x, int axis, Index before, Index after, PadMode mode, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::pad_with_own(x, axis, before, after, mode == PadMode::reflect));
}

/// Joins along a new axis.
template <class T>
Var<T> stack(std::vector<Var<T>> parts, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  for (Var<T>& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

/// Joins parts in braces along a new axis.
template <class T>
Var<T> stack(std::initializer_list<Var<T>> parts, int axis = 0, Place place = caller()) {
  const detail::At at(place);
  return stack(std::vector(parts), axis);
}

}  // namespace skipgrad
