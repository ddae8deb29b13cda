#pragma once

// The layers of a random stack that use linear algebra, transforms and distributions. Most make a matrix over the
// steps, so its padding lies on both axes.

#include <skipgrad/signal.hpp>

#include "padding/site.hpp"
#include "support/decompositions.hpp"

namespace padding {

/// [rows, steps, steps], positive definite, and with its eigenvalues apart.
inline Real kernel_matrix(const Real& x) {
  const Real bounded = sg::tanh(x);
  const Real distances = sg::mean(sg::square(sg::unsqueeze(bounded, 1) - sg::unsqueeze(bounded, 2)), -1);
  const Real numbers = sg::cumsum(sg::mean(x, -1) * 0 + 1, 1);
  return sg::exp(-distances) / 4 + sg::diag_embed(numbers);
}

inline std::vector<Layer> matrix_layers() {
  const auto solved = [](Site& s, const Real& x) {
    const Real kernel = kernel_matrix(x);
    switch (s.pick(0, 3)) {
      case 0:
        return sg::solve(kernel + sg::tril(kernel), x);
      case 1:
        return sg::cholesky_solve(x, sg::cholesky(kernel));
      case 2:
        return sg::solve_triangular(kernel, x, {.upper = s.coin(), .unitriangular = s.coin()});
      default:
        return sg::matmul(s.coin() ? sg::inv(kernel) : sg::matrix_exp(-sg::tril(kernel)), x);
    }
  };
  const auto measured = [](Site& s, const Real& x) {
    const Real kernel = kernel_matrix(x);
    const std::array measures{sg::logdet(kernel), sg::log(sg::det(kernel)), sg::slogdet(-kernel).logabsdet,
                              sg::trace(kernel)};
    return x / sg::unsqueeze(sg::diagonal(kernel), -1) + over_steps(sg::unsqueeze(sg::sin(measures[s.pick(0, 3)]), -1));
  };
  const auto decomposed = [](Site& s, const Real& x) {
    return sg::matmul(inverse_by_decomposition(kernel_matrix(x), static_cast<int>(s.pick(0, 2))), x);
  };
  const auto of_each_step = [](Site& s, const Real& x) {
    const Real outer = sg::unsqueeze(sg::tanh(x), -1) * sg::unsqueeze(sg::tanh(x), -2);
    return sg::solve(outer + sg::eye<double>(s.features), x);
  };
  const auto likelihood = [](Site& s, const Real& x) {
    const Real y = sg::mean(x, -1);
    const sg::MultivariateNormal process(y * 0, kernel_matrix(x));
    const sg::MultivariateNormal plain(y, sg::eye<double>(x.shape()[1]));
    const Real score = s.coin() ? process.log_prob(y) + plain.entropy() : kl_divergence(process, plain);
    return x + over_steps(sg::unsqueeze(sg::sin(score), -1));
  };
  return {{"a system over the steps", solved},
          {"determinants", measured},
          {"decompositions", decomposed},
          {"a system at each step", of_each_step},
          {"a Gaussian process", likelihood}};
}

inline std::vector<Layer> toolbox_layers() {
  const auto entrywise = [](Site& s, const Real& x) {
    const Real small = sg::tanh(x) / 2;
    const Real gated = sg::glu(sg::concat({sg::tan(small), sg::asin(small) + sg::acos(small / 2)}, -1));
    return sg::elu(gated + 0.123) + sg::prelu(sg::atan(x) + 0.123, s.weight({s.features})) + sg::lgamma(small + 2);
  };
  const auto picked = [](Site& s, const Real& x) {
    return sg::index_select(x, 2, sg::argsort(s.weight({s.features})));
  };
  const auto normed = [](Site& s, const Real& x) {
    return sg::GroupNorm<double>(s.fresh(), s.coin() ? 1 : s.features, s.features, {.eps = 0.1})(x) + 0.1;
  };
  const auto resampled = [](Site& s, const Real& x) {
    const auto mode = s.coin() ? sg::Interpolation::linear : sg::Interpolation::nearest;
    if (s.coin()) return x + sg::mean(sg::interpolate(x, 1, {.size = 3, .mode = mode}), 1, true);
    return x + sg::mean(sg::interpolate(x, 1, {.scale_factor = 1.5, .mode = mode}), 1, true);
  };
  const auto parted = [](Site& s, const Real& x) {
    const sg::Conv1d<double> conv(s.fresh(), s.features, s.features, 3, {.causal = true});
    return conv(x, s.step_flags(x));
  };
  const auto both_ways = [](Site& s, const Real& x) {
    const sg::Gru<double> gru(s.fresh(), s.features, s.features, {.bidirectional = true});
    return sg::glu(gru(x, gru.initial_state({x.shape()[0]}), s.step_flags(x)).outputs);
  };
  const auto filtered = [](Site& s, const Real& x) {
    const auto [real, imag] = sg::rfft(x);
    return sg::irfft<double>({sg::sin(real), imag}, s.features);
  };
  const auto spectrogram = [](Site& s, const Real& x) {
    const Real power = sg::stft(sg::mean(x, -1), 3, s.weight({3}), {.hop_length = s.pick(1, 2)}).power();
    return x + sg::sin(sg::mean(power, {1, 2}, true));
  };
  const auto mixed = [](Site& s, const Real& x) {
    const sg::Categorical weights(x);
    const sg::Normal parts(x, sg::exp(s.weight({s.features})));
    const Real score = sg::Mixture(weights, parts).log_prob(weights.entropy());
    return sg::tanh(sg::unsqueeze(score, -1) + kl_divergence(parts, sg::Normal(sg::sin(x), sg::ones_like(x))));
  };
  const auto aligned = [](Site& s, const Real& x) {
    const Real logits = sg::reshape(sg::Linear<double>(s.fresh(), s.features, 6)(x), x.shape().with(-1, 3) + Shape{2});
    const Real losses = sg::rnnt_loss(logits, sg::zeros<int>({x.shape()[0], 2}), {sg::Reduction::none});
    return x + over_steps(sg::unsqueeze(sg::sin(losses), -1));
  };
  const auto drawn = [](Site&, const Real& x) { return sg::Normal(x, sg::ones_like(x)).rsample(); };
  return {{"more entry-wise ops", entrywise},
          {"index_select", picked},
          {"GroupNorm", normed},
          {"interpolate", resampled, Layer::kWindows},
          {"Conv1d with resets", parted, Layer::kWindows | Layer::kFillsHoles},
          {"bidirectional Gru with resets", both_ways},
          {"rfft", filtered},
          {"stft", spectrogram, Layer::kWindows},
          {"distributions", mixed},
          {"rsample", drawn, Layer::kByPosition},
          {"rnnt_loss", aligned}};
}

}  // namespace padding
