#pragma once

// Probability distributions, by the names of `torch.distributions`. Their parameters broadcast, and their masks carry
// over to every result. `rsample` passes a gradient to them, and `sample` none.

#include <limits>

#include "skipgrad/nn/sampling.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/extrema.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/linalg.hpp"
#include "skipgrad/ops/matmul.hpp"
#include "skipgrad/ops/order.hpp"
#include "skipgrad/ops/random.hpp"
#include "skipgrad/ops/softmax.hpp"

namespace skipgrad {

namespace detail {

bool has_dead_features(Value x);

inline constexpr double kHalfLogTwoPi = 0.918938533204672741780;

}  // namespace detail

/// A normal distribution for each entry.
template <class T>
class Normal {
 public:
  /// The type of the entries.
  using value_type = T;
  /// The axes of one draw.
  static constexpr int kEventAxes = 0;

  /// `stddev` must be positive, as the `exp` or `softplus` of something is.
  Normal(const Var<T>& mean, const Var<T>& stddev) : mean_(mean), stddev_(stddev) {}

  /// As it was given.
  const Var<T>& mean() const { return mean_; }
  /// As it was given.
  const Var<T>& stddev() const { return stddev_; }

  /// The logarithm of the density at each entry.
  Var<T> log_prob(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place);
    return -0.5 * square((x - mean_) / stddev_) - log(stddev_) - detail::kHalfLogTwoPi;
  }
  /// For each entry, in nats.
  Var<T> entropy(Place place = caller()) const {
    const detail::At at(place);
    return log(stddev_) + (0.5 + detail::kHalfLogTwoPi) + masked(zeros_like(mean_), mask_of(mean_));
  }
  /// The mean, plus standard noise times the deviation.
  Var<T> rsample(Place place = caller()) const {
    const detail::At at(place);
    return mean_ + stddev_ * randn_like(mean_ + stddev_);
  }
  /// A draw with no gradient.
  Var<T> sample(Place place = caller()) const { return stop_gradient(rsample(place)); }

 private:
  Var<T> mean_;
  Var<T> stddev_;
};

/// A multivariate normal with a diagonal covariance: a Normal whose results are summed over the live features.
template <class T>
class DiagonalNormal {
 public:
  /// The type of the entries.
  using value_type = T;
  /// The axes of one draw.
  static constexpr int kEventAxes = 1;

  /// Both are [batch..., features].
  DiagonalNormal(const Var<T>& mean, const Var<T>& stddev) : each_(mean, stddev) {}

  /// The distribution of each feature.
  const Normal<T>& features() const { return each_; }

  /// [batch...].
  Var<T> log_prob(const Var<T>& x, Place place = caller()) const { return sum(each_.log_prob(x, place), -1); }
  /// [batch...], in nats.
  Var<T> entropy(Place place = caller()) const { return sum(each_.entropy(place), -1); }
  /// As Normal's.
  Var<T> rsample(Place place = caller()) const { return each_.rsample(place); }
  /// A draw with no gradient.
  Var<T> sample(Place place = caller()) const { return each_.sample(place); }

 private:
  Normal<T> each_;
};

/// A normal distribution over the last axis. Dead features, of the mean or of a value, are marginalised out.
template <class T>
class MultivariateNormal {
 public:
  /// The type of the entries.
  using value_type = T;
  /// The axes of one draw.
  static constexpr int kEventAxes = 1;

  /// Of [batch..., n] and [batch..., n, n].
  MultivariateNormal(const Var<T>& mean, const Var<T>& covariance) : MultivariateNormal(mean, covariance, false) {}

  /// With the covariance L L', where L is the lower triangle of `scale_tril`.
  static MultivariateNormal from_scale_tril(const Var<T>& mean, const Var<T>& scale_tril, Place place = caller()) {
    const detail::At at(place);
    return {mean, tril(scale_tril), true};
  }

  /// As it was given.
  const Var<T>& mean() const { return mean_; }
  /// [batch..., n, n].
  Var<T> covariance() const { return is_root_ ? matmul(matrix_, transpose(matrix_)) : matrix_; }

  /// The logarithm of the density of the live features, as [batch...].
  Var<T> log_prob(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place);
    const Var<T> gap = x - mean_;
    const Var<T> root = root_for(gap);
    return -sum(0.5 * square(whitened(root, gap)) + log_diagonal(root) + detail::kHalfLogTwoPi, -1);
  }
  /// [batch...], in nats.
  Var<T> entropy(Place place = caller()) const {
    const detail::At at(place);
    return sum(log_diagonal(root_for(mean_)) + (0.5 + detail::kHalfLogTwoPi) + zeros_where_live(mean_), -1);
  }
  /// The mean, plus the covariance's root times standard noise.
  Var<T> rsample(Place place = caller()) const {
    const detail::At at(place);
    const Var<T> root = root_for(mean_);
    return mean_ + squeeze(matmul(root, unsqueeze(randn_like(mean_ + diagonal(root)), -1)), -1);
  }
  /// A draw with no gradient.
  Var<T> sample(Place place = caller()) const { return stop_gradient(rsample(place)); }

 private:
  template <class U>
  friend Var<U> kl_divergence(const MultivariateNormal<U>&, const MultivariateNormal<U>&, Place);

  MultivariateNormal(const Var<T>& mean, const Var<T>& matrix, bool is_root)
      : mean_(mean), matrix_(matrix), is_root_(is_root) {
    if (mean.rank() < 1 || matrix.rank() < 2 || matrix.shape()[-1] != mean.shape()[-1]) {
      detail::fail("MultivariateNormal", {"a mean of ", mean.shape(), " does not fit a matrix of ", matrix.shape(),
                                          ". Those need [batch..., n] and [batch..., n, n]."});
    }
  }

  static Var<T> zeros_where_live(const Var<T>& x) { return masked(zeros_like(x), mask_of(x)); }
  static Var<T> log_diagonal(const Var<T>& root) { return log(abs(diagonal(root))); }
  static Var<T> whitened(const Var<T>& root, const Var<T>& x) {
    return squeeze(solve_triangular(root, unsqueeze(x, -1), {}), -1);
  }

  /// The root of the covariance of the features that are live in `x`. That is no part of the whole one's root.
  Var<T> root_for(const Var<T>& x) const {
    if (detail::has_dead_features(x)) return cholesky(covariance() + diag_embed(zeros_where_live(x)));
    return is_root_ ? matrix_ : cholesky(matrix_);
  }

  Var<T> mean_;
  Var<T> matrix_;
  bool is_root_;
};

/// A distribution over the classes on the last axis. A dead class has the probability 0.
template <class T>
class Categorical {
 public:
  /// The type of the probabilities.
  using value_type = T;

  /// From unnormalised log-probabilities, [batch..., classes].
  explicit Categorical(const Var<T>& logits, Place place = caller()) : logits_(log_softmax(logits, -1, place)) {}

  /// The normalised log-probabilities.
  const Var<T>& logits() const { return logits_; }
  /// The probabilities.
  Var<T> probs() const { return exp(logits_); }

  /// Of the classes `ids`, as [batch...].
  Var<T> log_prob(const Var<int>& ids, Place place = caller()) const {
    const detail::At at(place);
    const Var<int> index = unsqueeze(ids, -1) + zeros<int>(logits_.shape().with(-1, 1));
    return squeeze(gather(expand(of_all_classes(), index.shape().with(-1, logits_.shape()[-1])), -1, index), -1);
  }
  /// [batch...], in nats.
  Var<T> entropy(Place place = caller()) const {
    const detail::At at(place);
    const Var<T> possible = of_possible_classes();
    return -sum(exp(possible) * possible, -1);
  }
  /// The ids of drawn classes.
  Var<int> sample(Place place = caller()) const { return skipgrad::sample(logits_, {}, place); }

  /// A Gumbel-softmax draw, of [batch..., classes]. It tends to a one-hot draw as the temperature goes to 0.
  Var<T> rsample(double temperature, Place place = caller()) const {
    const detail::At at(place);
    if (!(temperature > 0)) detail::fail("rsample", {"the temperature is ", temperature, ", but must be above 0."});
    const Var<T> uniform = maximum(rand<T>(logits_.shape()), std::numeric_limits<T>::min());
    return softmax((logits_ - log(-log(uniform))) / temperature, -1);
  }

 private:
  template <class U>
  friend Var<U> kl_divergence(const Categorical<U>&, const Categorical<U>&, Place);

  static constexpr T kImpossible = -std::numeric_limits<T>::infinity();

  Var<T> of_possible_classes() const { return masked(logits_, logits_ != kImpossible); }
  Var<T> of_all_classes() const {
    if (!detail::has_dead_features(logits_)) return logits_;
    return masked(unmask(logits_, kImpossible), mask_of(logits_, logits_.rank() - 1));
  }

  Var<T> logits_;
};

/// PyTorch's `MixtureSameFamily`. Its entropy and divergences have no closed form: average `log_prob` over draws.
template <class Component>
class Mixture {
 public:
  /// The type of the entries.
  using value_type = typename Component::value_type;

  /// The weights are over [batch..., parts], and so is the components' batch. A dead part is left out.
  Mixture(const Categorical<value_type>& weights, const Component& components)
      : weights_(weights), components_(components) {}

  /// The logarithm of the density, as [batch...].
  Var<value_type> log_prob(const Var<value_type>& x, Place place = caller()) const {
    const detail::At at(place);
    const Var<value_type> each = components_.log_prob(unsqueeze(x, kPartsAxis));
    return logsumexp(each + weights_of(each).logits(), -1);
  }
  /// A draw with no gradient.
  Var<value_type> sample(Place place = caller()) const {
    const detail::At at(place);
    const Var<value_type> each = components_.sample();
    const Var<int> part = spread(unsqueeze(weights_of(by_part(each)).sample(), -1));
    return squeeze(gather(each, kPartsAxis, expand(part, each.shape().with(kPartsAxis, 1))), kPartsAxis);
  }
  /// The components' draws, weighted by a Gumbel-softmax draw. It tends to a true draw as the temperature goes to 0.
  Var<value_type> rsample(double temperature, Place place = caller()) const {
    const detail::At at(place);
    const Var<value_type> each = components_.rsample();
    return sum(each * spread(weights_of(by_part(each)).rsample(temperature)), kPartsAxis);
  }

 private:
  static constexpr int kPartsAxis = -1 - Component::kEventAxes;

  static Var<value_type> by_part(const Var<value_type>& draws) {
    return Component::kEventAxes == 0 ? draws : sum(draws, -1);
  }
  template <class U>
  static Var<U> spread(const Var<U>& x) {
    return Component::kEventAxes == 0 ? x : unsqueeze(x, -1);
  }

  /// In the shape of `parts`, and over its live entries alone.
  Categorical<value_type> weights_of(const Var<value_type>& parts) const {
    return Categorical<value_type>(weights_.logits() + masked(zeros_like(parts), mask_of(parts)));
  }

  Categorical<value_type> weights_;
  Component components_;
};

/// The divergence of `q` from `p`, for each entry.
template <class T>
Var<T> kl_divergence(const Normal<T>& p, const Normal<T>& q, Place place = caller()) {
  const detail::At at(place);
  const Var<T> ratio = p.stddev() / q.stddev();
  return 0.5 * (square(ratio) + square((p.mean() - q.mean()) / q.stddev()) - 1) - log(ratio);
}

/// The divergence of `q` from `p`, summed over the live features.
template <class T>
Var<T> kl_divergence(const DiagonalNormal<T>& p, const DiagonalNormal<T>& q, Place place = caller()) {
  return sum(kl_divergence(p.features(), q.features(), place), -1);
}

/// The divergence of `q` from `p`, over the features that are live in both means.
template <class T>
Var<T> kl_divergence(const MultivariateNormal<T>& p, const MultivariateNormal<T>& q, Place place = caller()) {
  const detail::At at(place);
  const Var<T> gap = p.mean() - q.mean();
  const Var<T> own = p.root_for(gap);
  const Var<T> other = q.root_for(gap);
  const Var<T> squares = sum(square(solve_triangular(other, own, {})), -1) + square(q.whitened(other, gap));
  return sum(0.5 * (squares - 1) + q.log_diagonal(other) - p.log_diagonal(own), -1);
}

/// The divergence of `q` from `p`. It is infinite if `q` rules out a class that `p` allows.
template <class T>
Var<T> kl_divergence(const Categorical<T>& p, const Categorical<T>& q, Place place = caller()) {
  const detail::At at(place);
  const Var<T> possible = p.of_possible_classes();
  return sum(exp(possible) * (possible - q.of_all_classes()), -1);
}

}  // namespace skipgrad
