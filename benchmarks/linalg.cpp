// Models that are made of linear algebra: a Gaussian process, a Kalman filter, and the derivatives for a controller.

#include "harness.hpp"

namespace bench::linalg {
namespace {

/// The marginal likelihood of 16 series of up to 256 points. Without a mask, it is computed on the padding too.
void gaussian_process(benchmark::State& state, int threads, bool is_ragged, bool is_masked) {
  constexpr Index kRows = 16;
  constexpr Index kPoints = 256;
  const sg::Parameters<float> params(1);
  const auto log_rate = params.add("log_rate", sg::Tensor<float>::scalar(0));
  const auto log_scale = params.add("log_scale", sg::Tensor<float>::scalar(0));
  const auto log_noise = params.add("log_noise", sg::Tensor<float>::scalar(-1));
  const auto loss = [&](Real times, Real values, Flags live) {
    if (is_masked) {
      times = sg::masked(times, live);
      values = sg::masked(values, live);
    }
    const Real gaps = sg::square(sg::unsqueeze(times, 1) - sg::unsqueeze(times, 2));
    const Real kernel = sg::exp(log_scale - sg::exp(log_rate) * gaps) + sg::exp(log_noise) * sg::eye<float>(kPoints);
    const Real root = sg::cholesky(kernel);
    const Real whitened = sg::squeeze(sg::solve_triangular(root, sg::unsqueeze(values, -1), {}), -1);
    return sg::mean(sg::square(whitened) / 2 + sg::log(sg::diagonal(root)));
  };
  // The lengths are spread evenly, and so that 45% of the points are live.
  std::vector<int> lengths(kRows, kPoints);
  for (Index row = 0; row < kRows && is_ragged; ++row)
    lengths[row] = static_cast<int>(kPoints * (row * 13 % kRows * 6 + 5) / 111);
  sg::Adam adam(params, {.learning_rate = 1e-4});
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal({kRows, kPoints}, 1),
             normal({kRows, kPoints}, 2), sg::mask_from_lengths(lengths, kPoints));
}

/// 4 states and 2 readings, whose noise a small network gives.
void kalman_filter(benchmark::State& state, int threads) {
  const Ragged shape{512, 100, 1};
  const sg::Parameters<float> params(1);
  const auto drift = params.add_normal("drift", {4, 4}, 0.05);
  const auto noise_root = params.add_normal("noise_root", {4, 4}, 0.3);
  const auto sensor = params.add_normal("sensor", {2, 4}, 0.5);
  const sg::Linear hidden(params / "hidden", 2, 16);
  const sg::Linear log_noise(params / "log_noise", 16, 2);
  const auto loss = [&](Real readings, Flags live) {
    const Real motion = 0.9 * sg::eye<float>(4) + drift;
    const Real noise = sg::matmul(noise_root, sg::transpose(noise_root));
    const auto advance = [&](const std::pair<Real, Real>& belief, const Real& reading) {
      const Real mean = sg::matmul(motion, belief.first);
      const Real covariance = sg::matmul(sg::matmul(motion, belief.second), sg::transpose(motion)) + noise;
      const Real cross = sg::matmul(covariance, sg::transpose(sensor));
      const Real spread = sg::matmul(sensor, cross) + sg::diag_embed(sg::exp(log_noise(sg::tanh(hidden(reading)))));
      const Real surprise = sg::unsqueeze(reading, -1) - sg::matmul(sensor, mean);
      const Real weighted = sg::solve(spread, surprise);
      const Real certainty = sg::matmul(cross, sg::solve(spread, sg::transpose(cross)));
      return std::pair{std::pair{mean + sg::matmul(cross, weighted), covariance - certainty},
                       sg::sum(surprise * weighted, {1, 2}) + sg::logdet(spread)};
    };
    const std::pair start{sg::zeros<float>({shape.rows, 4, 1}), sg::expand(sg::eye<float>(4), {shape.rows, 4, 4})};
    return sg::mean(sg::scan(start, sg::masked(readings, live), advance).second);
  };
  sg::Adam adam(params, {.learning_rate = 1e-4});
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal({shape.rows, shape.steps, 2}, 1),
             shape.live());
}

/// What one iteration of iLQR asks for, 100 times: a learned model's next states and Jacobians along 50 steps, and a
/// learned cost's gradients and Hessians.
void control(benchmark::State& state, int /*threads*/) {
  constexpr Index kHorizon = 50;
  constexpr Index kStates = 6;
  constexpr Index kInputs = kStates + 2;
  const sg::Parameters<float> params(1);
  const auto network = [&](const char* name, Index out) {
    const auto squash = [](const Real& x) { return sg::tanh(x); };
    return sg::Sequential<float>(sg::Linear(params / name / "0", kInputs, 64), squash,
                                 sg::Linear(params / name / "1", 64, 64), squash,
                                 sg::Linear(params / name / "2", 64, out));
  };
  const auto dynamics = network("dynamics", kStates);
  const auto cost = network("cost", 1);
  const auto expansions = sg::compile([&](Real points) {
    const Real next = dynamics(points);
    const Real costs = sg::squeeze(cost(points), -1);
    return std::tuple{next, sg::jacobian(next, points), sg::grad(costs, points), sg::hessian(costs, points)};
  });
  const sg::Tensor<float> points = normal({kHorizon, kInputs}, 1);
  auto [next, jacobians, gradients, hessians] = expansions(points);
  sg::Pinned pinned = expansions.pin(points);
  for ([[maybe_unused]] auto iteration : state) {
    for (int i = 0; i < 100; ++i) pinned({points}, {next, jacobians, gradients, hessians});
  }
}

[[maybe_unused]] const bool registered = [] {
  add("step/process_100", gaussian_process, false, true);
  add("step/process_45", gaussian_process, true, true);
  add("unmasked/process_45", gaussian_process, true, false);
  add("step/filter", kalman_filter);
  add("step/control", control);
  return true;
}();

}  // namespace
}  // namespace bench::linalg
