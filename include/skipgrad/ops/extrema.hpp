#pragma once

// Reductions that need the largest live entry, and others built on reductions.

#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/entrywise.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/random.hpp"
#include "skipgrad/ops/reduce.hpp"

namespace skipgrad {

namespace detail {

Value reduce_to_extreme(Value x, const std::vector<int>& axes, bool keepdim, bool largest);
Value position_of_extreme(Value x, const std::vector<int>& axes, bool keepdim, bool largest);
Value norm(Value x, const std::vector<int>& axes, bool keepdim);
Value logsumexp(Value x, const std::vector<int>& axes, bool keepdim);
Value variance(Value x, const std::vector<int>& axes, bool keepdim, double correction);
Value categorical(Value scores);

Value deviation(Value variance);
}  // namespace detail

/// The largest live entry along the axes: dead where there is none, or 0 if it is of all axes. Ties share the gradient.
template <detail::Number T>
Var<T> max(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::reduce_to_extreme(x, axes.list(), keepdim, true));
}

/// The smallest live entry, under the rules of `max`.
template <detail::Number T>
Var<T> min(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::reduce_to_extreme(x, axes.list(), keepdim, false));
}

/// The index of the largest live entry. Over several axes, or by default all, it counts through them in row-major
/// order.
template <detail::Number T>
Var<int> argmax(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<int>(detail::position_of_extreme(x, axes.list(), keepdim, true));
}

/// The position of the smallest live entry, under the rules of `argmax`.
template <detail::Number T>
Var<int> argmin(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<int>(detail::position_of_extreme(x, axes.list(), keepdim, false));
}

/// The Euclidean length, even if the squares are out of range. Its gradient at zero is zero.
template <detail::Real T>
Var<T> norm(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::norm(x, axes.list(), keepdim));
}

/// log(sum(exp(x))) over the live entries, without overflow. If all are minus infinity, so is the result, and its
/// gradient is 0.
template <detail::Real T>
Var<T> logsumexp(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::logsumexp(x, axes.list(), keepdim));
}

/// The variance of the live entries. It divides by their number minus `correction`.
template <detail::Real T>
Var<T> var(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, double correction = 1,
           Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::variance(x, axes.list(), keepdim, correction));
}

/// The standard deviation, which is the square root of `var`. Where that is 0, its gradient is 0.
template <detail::Real T>
Var<T> stddev(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, double correction = 1,
              Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::deviation(var(x, axes, keepdim, correction)));
}

/// The standard deviation: `stddev` under PyTorch's name.
template <detail::Real T>
Var<T> std(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, double correction = 1,
           Place place = caller()) {
  const detail::At at(place);
  return stddev(x, axes, keepdim, correction);
}

/// Draws a class for each row of unnormalised log-probabilities, from those that are live. NaN is an error.
template <detail::Real T>
Var<int> categorical(const Var<T>& scores, Place place = caller()) {
  const detail::At at(place);
  return Var<int>(detail::categorical(scores));
}

}  // namespace skipgrad
