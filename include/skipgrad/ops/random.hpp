#pragma once

// Random values. Each call of a function draws anew, whatever the padding and the thread count.

#include "skipgrad/graph/mode.hpp"
#include "skipgrad/ops/branch.hpp"
#include "skipgrad/ops/logic.hpp"

namespace skipgrad {

namespace detail {

Value draw(const Shape& shape, DType dtype, bool normal);
Value probability(const char* op, Value p);
Value single_probability(const char* op, Value p);
Value dropout(Value x, Value p);

}  // namespace detail

/// Uniform on [0, 1).
template <detail::Real T>
Var<T> rand(const Shape& shape, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::draw(shape, detail::dtype_of<T>, false));
}

/// Draws from the standard normal distribution, anew on each call.
template <detail::Real T>
Var<T> randn(const Shape& shape, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::draw(shape, detail::dtype_of<T>, true));
}

/// Standard normal draws in the shape of `x`. Like `zeros_like`, they are filler.
template <detail::Real T>
Var<T> randn_like(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return zeros_like(x) + randn<T>(x.shape());
}

/// True with probability `p`, which broadcasts to `shape`.
template <detail::Real T>
Var<bool> bernoulli(const Var<T>& p, const Shape& shape, Place place = caller()) {
  const detail::At at(place);
  return rand<T>(shape) < Var<T>(detail::expand(detail::probability("bernoulli", p), shape));
}

/// True with the probability of each entry of `p`. The mask is kept.
template <detail::Real T>
Var<bool> bernoulli(const Var<T>& p, Place place = caller()) {
  const detail::At at(place);
  return bernoulli(p, p.shape());
}

/// True with probability `p`.
inline Var<bool> bernoulli(double p, const Shape& shape, Place place = caller()) {
  const detail::At at(place);
  return bernoulli(full<double>({}, p), shape);
}

/// In training, zeroes each entry with probability `p` and scales the others up to keep the mean.
template <detail::Real T>
Var<T> dropout(const Var<T>& x, const detail::Scalar<T>& p = 0.5, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(p.known() != 0.0 && is_training() ? detail::dropout(x, p.value()) : detail::Value(x));
}

/// For `stochastic_depth`.
struct StochasticDepthOptions {
  bool per_row = false;  ///< draw for each index of axis 0, not once for the batch
};

/// x + branch(x). In training the branch runs with probability `survival`, and its result is divided by
/// `survival`.
template <detail::Real T, class Branch>
Var<T> stochastic_depth(const Var<T>& x, const detail::Scalar<T>& survival, Branch&& branch,
                        StochasticDepthOptions options = {}, Place place = caller()) {
  const detail::At at(place);
  const auto residual = [&](const Var<T>& rows) {
    Var<T> y = branch(rows);
    if (y.shape() != x.shape())
      detail::fail("stochastic_depth",
                   {"the branch turns ", x.shape(), " into ", y.shape(), ". A residual keeps the shape."});
    return y;
  };
  if (survival.known() == 1.0 || !is_training()) return x + residual(x);
  const Var<T> p(detail::single_probability("stochastic_depth", survival.value()));
  return gated(rand<T>(x.shape().before(options.per_row ? 1 : 0)) < p, x,
               [&](const Var<T>& rows) { return rows + residual(rows) * (1 / p); });
}

}  // namespace skipgrad
