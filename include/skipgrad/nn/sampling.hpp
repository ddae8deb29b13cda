#pragma once

#include "skipgrad/ops/branch.hpp"
#include "skipgrad/ops/extrema.hpp"

namespace skipgrad {

/// For `sample`.
struct SamplingOptions {
  double temperature = 1;        ///< 0 takes the likeliest class
  std::optional<Index> top_k{};  ///< keeps so many classes
  double top_p = 1;              ///< of those, keeps the fewest whose probabilities add up to this
};

namespace detail {

Value sample(Value scores, const SamplingOptions& options);

}  // namespace detail

/// Draws a class for each row of unnormalised log-probabilities. A live row with NaN, or with nothing but minus
/// infinity, is an error.
template <detail::Real T>
Var<int> sample(const Var<T>& scores, const SamplingOptions& options = {}, Place place = caller()) {
  const detail::At at(place);
  return Var<int>(detail::sample(scores, options));
}

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/sampling-inl.hpp"
#endif
