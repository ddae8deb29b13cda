#pragma once

// A Kalman filter for a walker's position and velocity. A reading that is missing is a masked row of the sensor matrix.

#include "common/support.hpp"

namespace example::filter {

using Number = sg::Var<double>;

struct Belief {
  Number mean;        // [rows, 4, 1]: x, y and their changes in a step
  Number covariance;  // [rows, 4, 4]
  Number unrest;      // [rows, 1]: a running mean of the squared surprises

  auto fields() const { return std::tuple{mean, covariance, unrest}; }
};

struct Estimates {
  Number log_likelihood;  // [rows, steps], of each reading given the earlier ones
  Number positions;       // [rows, steps, 2]
  Number covariances;     // [rows, steps, 2, 2]

  auto fields() const { return std::tuple{log_likelihood, positions, covariances}; }
};

class Filter {
 public:
  /// The noise of one that does not adapt is two learned constants.
  Filter(const sg::Parameters<double>& params, bool adapts)
      : adapts_(adapts), hidden_(params / "hidden", 2, 16), log_noise_(params / "log_noise", 16, 3) {}

  /// Both are [rows, steps, 2]. Each row starts from the origin, and ends where `readings` is masked.
  Estimates operator()(const Number& readings, const Flags& seen) const {
    const Index rows = readings.shape()[0];
    const Belief start{sg::zeros<double>({rows, 4, 1}),
                       sg::expand(sg::diag_embed(numbers({4}, {0.01, 0.01, 0.3, 0.3})), {rows, 4, 4}),
                       sg::full({rows, 1}, 0.01)};
    const auto advance = [&](const Belief& belief, const std::pair<Number, Flags>& step) {
      return update(belief, step.first, step.second);
    };
    return sg::scan(start, std::pair{readings, seen}, advance).second;
  }

 private:
  static Number numbers(const sg::Shape& shape, const std::vector<double>& values) {
    return sg::constant(sg::Tensor<double>(shape, values));
  }
  static Number sandwich(const Number& outer, const Number& inner) {
    return sg::matmul(sg::matmul(outer, inner), sg::transpose(outer));
  }

  std::pair<Belief, Estimates> update(const Belief& before, const Number& reading, const Flags& seen) const {
    const Number motion = numbers({4, 4}, {1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1});
    const Number push = numbers({4, 2}, {0.5, 0, 0, 0.5, 1, 0, 0, 1});

    // The variances of an acceleration in any direction, of one along the way, and of a reading.
    const Number velocity = sg::slice(before.mean, 1, 2);
    const Number signs = sg::log(sg::concat({sg::sum(sg::square(velocity), 1), before.unrest}, -1) + 1e-5) / 4 + 1;
    const auto noise = sg::chunk(
        sg::unsqueeze(sg::exp(4 * log_noise_(sg::tanh(hidden_(adapts_ ? signs : 0 * signs))) - 5) + 1e-6, -1), 3, 1);
    const Number acceleration =
        noise[0] * sg::eye<double>(2) + (adapts_ ? 1 : 0) * noise[1] * velocity * sg::transpose(velocity);

    const Number mean = sg::matmul(motion, before.mean);
    const Number covariance = sandwich(motion, before.covariance) + sandwich(push, acceleration);

    const Number sensor = sg::masked(sg::expand(sg::eye<double>(2, 4), {reading.shape()[0], 2, 4}), seen);
    const Number expected = sg::squeeze(sg::matmul(sensor, mean), -1);
    const Number spread = sandwich(sensor, covariance) + noise[2] * sg::eye<double>(2);
    const Number cross = sg::matmul(sensor, covariance);
    const Number gain = sg::transpose(sg::solve(spread, cross));
    const Number surprise = reading - expected;

    // A row with no reading has a dead surprise, and so keeps its unrest.
    const Belief after{mean + sg::matmul(gain, sg::unsqueeze(surprise, -1)), covariance - sg::matmul(gain, cross),
                       0.6 * before.unrest + 0.4 * sg::mean(sg::square(surprise), -1, true)};
    return {
        after,
        {sg::MultivariateNormal(expected, spread).log_prob(reading), sg::squeeze(sg::slice(after.mean, 1, 0, 2), -1),
         sg::slice(sg::slice(after.covariance, 1, 0, 2), 2, 0, 2)}};
  }

  bool adapts_;
  sg::Linear<double> hidden_;
  sg::Linear<double> log_noise_;
};

}  // namespace example::filter
