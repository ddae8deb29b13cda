#pragma once

// The probabilistic head: a bivariate Gaussian around each predicted position.

#include "common/svg.hpp"
#include "trajectory/model.hpp"

namespace example::trajectory {

/// A Gaussian is the mean plus L z, with z standard normal and L = [[exp(a), 0], [c exp(b), exp(b)]]. This form
/// needs no correlation to be kept below 1, and its likelihood never leaves log space.
class SpreadHead {
 public:
  explicit SpreadHead(const sg::Parameters<float>& params)
      : hidden_(params / "hidden", kHidden, kEmbedding), out_(params / "out", kEmbedding, 3) {}

  /// [..., (a, b, c)]. It reads the decoder without training it, so the single prediction stays as it would be.
  Real operator()(const Forecast& forecast) const {
    return sg::clamp(out_(sg::relu(hidden_(sg::stop_gradient(forecast.hidden)))), -5, 5);
  }

 private:
  sg::Linear<float> hidden_;
  sg::Linear<float> out_;
};

/// The mean negative log-likelihood of errors [..., 2].
inline Real gaussian_loss(const Real& errors, const Real& spread) {
  const Real a = sg::select(spread, -1, 0);
  const Real b = sg::select(spread, -1, 1);
  const Real first = sg::select(errors, -1, 0) * sg::exp(-a);
  const Real second = sg::select(errors, -1, 1) * sg::exp(-b) - sg::select(spread, -1, 2) * first;
  return sg::mean(a + b + (sg::square(first) + sg::square(second)) / 2) + std::log(2 * std::numbers::pi);
}

/// L z, for one step's (a, b, c).
inline Point deviation(const float* spread, Point z) {
  return {std::exp(spread[0]) * z.x, std::exp(spread[1]) * (spread[2] * z.x + z.y)};
}

}  // namespace example::trajectory
