#include "support/support.hpp"

namespace distributions {
namespace {

const double kLogTwoPi = std::log(2 * std::numbers::pi);
const Doubles kCovariance({2, 2}, {2, 1, 1, 3});  // its determinant is 5

Real numbers(const std::vector<double>& values) { return sg::constant(Doubles({std::ssize(values)}, values)); }

}  // namespace

TEST_CASE("a multivariate normal marginalises its dead features", "[distributions]") {
  const bool from_root = GENERATE(false, true);
  const Bools live = mask_from({"11", "01", "10", "00"});
  const Doubles x = poisoned(Doubles({4, 2}, {1, 2, 1, 2, 1, 2, 1, 2}), live);
  const Doubles found = sg::compile([&](Real values, Flags seen) {
    const Real mean = sg::zeros<double>({2});
    const Real covariance = sg::constant(kCovariance);
    const auto normal = from_root ? sg::MultivariateNormal<double>::from_scale_tril(mean, sg::cholesky(covariance))
                                  : sg::MultivariateNormal(mean, covariance);
    return normal.log_prob(sg::masked(values, seen));
  })(x, live);
  check_close(found, {-(7.0 / 5 + std::log(5)) / 2 - kLogTwoPi, -(4.0 / 3 + std::log(3) + kLogTwoPi) / 2,
                      -(1.0 / 2 + std::log(2) + kLogTwoPi) / 2, 0});
}

TEST_CASE("entropies and divergences are the means of their draws' log-probabilities", "[distributions]") {
  constexpr Index kDraws = 40000;
  const auto many = [](const Real& x) { return sg::expand(x, Shape{kDraws} + x.shape()); };
  const auto gaps = [](const auto& p, const auto& q) {
    const auto drawn = p.sample();
    const Real own = p.log_prob(drawn);
    return sg::stack({sg::mean(p.entropy() + own), sg::mean(kl_divergence(p, q) - own + q.log_prob(drawn))});
  };
  const Doubles found = sg::at_once([&] {
    const Real mean = many(numbers({1, -1}));
    const Real other = numbers({0.5, 0});
    const sg::MultivariateNormal wide(other, sg::constant(kCovariance) + sg::eye<double>(2));
    return sg::concat({gaps(sg::Normal(mean, numbers({1, 2})), sg::Normal(other, numbers({2, 3}))),
                       gaps(sg::DiagonalNormal(mean, numbers({1, 2})), sg::DiagonalNormal(other, numbers({2, 3}))),
                       gaps(sg::MultivariateNormal(mean, sg::constant(kCovariance)), wide),
                       gaps(sg::Categorical(many(numbers({0, 1, -kInfinity}))), sg::Categorical(numbers({1, 0, 0})))});
  });
  check_close(found, std::vector(8, 0.0), 0.02);
}

TEST_CASE("a mixture's density sums its live parts, and its draws have its mean", "[distributions]") {
  const auto [density, drawn, relaxed] = sg::at_once([] {
    const Real means = sg::masked(numbers({0, 4, kNan}), numbers({1, 1, 0}) > 0);
    const sg::Categorical weights(sg::log(numbers({1, 3, 4})));
    const sg::Mixture one(weights, sg::Normal(means, numbers({1})));
    const sg::Mixture many(weights,
                           sg::DiagonalNormal(sg::expand(sg::unsqueeze(means, -1), {20000, 3, 2}), numbers({1})));
    return std::tuple{one.log_prob(numbers({1})), sg::mean(many.sample()), sg::mean(many.rsample(0.02))};
  });
  check_close(density, {std::log(0.25 * std::exp(-0.5) + 0.75 * std::exp(-4.5)) - kLogTwoPi / 2});
  check_close(drawn, {3}, 0.02);
  check_close(relaxed, {3}, 0.02);
}

TEST_CASE("a reparametrised draw passes its gradient, and a plain one none", "[distributions]") {
  const sg::Parameters<double> params;
  const auto mean = params.add("mean", Doubles::ones({2}));
  const auto scale = params.add("scale", Doubles({2, 2}, {2, 9, 0, 1}));
  const auto normal = [&] {
    return sg::MultivariateNormal<double>::from_scale_tril(sg::expand(mean, {40000, 2}), scale);
  };
  sg::compile([&] { return sg::mean(sg::square(normal().sample())); }).backward();
  CHECK(!mean.grad());
  sg::compile([&] { return sg::mean(sg::square(normal().rsample())); }).backward();
  check_close(take_gradients(params), {1, 1, 2, 0, 0, 1}, 0.03);
}

TEST_CASE("a dead or impossible class has the probability 0, and spoils no gradient", "[distributions]") {
  const auto [logarithms, divergence, slopes] = sg::at_once([] {
    const Real logits = numbers({0, 0, -kInfinity}) + 0;
    const sg::Categorical p(logits);
    const sg::Categorical q(sg::masked(numbers({0, kNan, 0}), numbers({1, 0, 1}) > 0));
    return std::tuple{q.log_prob(sg::arange(2)), kl_divergence(p, q), sg::grad(p.entropy(), logits)};
  });
  check_close(logarithms, {std::log(0.5), -kInfinity});
  check_close(divergence, {kInfinity});
  check_close(slopes, {0, 0, 0});
}

}  // namespace distributions
