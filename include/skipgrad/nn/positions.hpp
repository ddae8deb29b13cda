#pragma once

// Positions that count live steps, so that padding changes none.

#include <optional>

#include "skipgrad/graph/var.hpp"

namespace skipgrad {

namespace detail {

Value live_positions(Value x);
Value sinusoids(Value positions, Index width, double base, DType dtype);
Value rotary(Value x, Value positions, Index heads, double base, bool interleaved);

}  // namespace detail

/// For x of [rows..., steps, features], each live step's number among the live ones, from 0. The result broadcasts to
/// [rows..., steps], and is dead where the step is. Give it to an Embedding for learned positions.
template <class T>
Var<int> live_positions(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  if (x.rank() < 2) detail::fail("live_positions", {x.shape(), " is not [rows..., steps, features]."});
  return Var<int>(detail::live_positions(x));
}

/// [positions..., features]: feature 2i is sin(position * base^(-2i / features)), and feature 2i + 1 the cosine.
template <detail::Real T>
Var<T> sinusoidal_positions(const Var<int>& positions, Index features, double base = 10000, Place place = caller()) {
  const detail::At at(place);
  if (features < 1) detail::fail("sinusoidal_positions", {"it needs at least 1 feature, not ", features, "."});
  return Var<T>(detail::sinusoids(positions, features, base, detail::dtype_of<T>));
}

/// The encoding of the live positions of x, [rows..., steps, features], to be added to it.
template <detail::Real T>
Var<T> sinusoidal_positions(const Var<T>& x, double base = 10000, Place place = caller()) {
  const detail::At at(place);
  const Var<int> positions = live_positions(x);
  return sinusoidal_positions<T>(positions, x.shape()[-1], base);
}

/// For `rotary`.
struct RotaryOptions {
  double base = 10000;       ///< the angles' periods grow geometrically up to about 2 pi times this
  bool interleaved = false;  ///< a pair is two neighbouring features, and not one from each half of a head
};

/// Turns pair i of each head of x, [rows..., steps, heads * width], by position * base^(-2i / width). The positions
/// broadcast to [rows..., steps], and are by default the live ones.
template <detail::Real T>
Var<T> rotary(const Var<T>& x, Index heads = 1, RotaryOptions options = {},
              const std::optional<Var<int>>& positions = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::rotary(x, positions ? detail::Value(*positions) : detail::Value{}, heads, options.base,
                               options.interleaved));
}

}  // namespace skipgrad
