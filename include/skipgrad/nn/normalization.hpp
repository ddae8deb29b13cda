#pragma once

#include <numeric>

#include "skipgrad/graph/mode.hpp"
#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/powers.hpp"
#include "skipgrad/ops/reduce.hpp"
#include "skipgrad/ops/state.hpp"

namespace skipgrad {

namespace detail {

Value standardize(Value x, Value weight, Value bias, double eps, bool centres);

/// A learned scale and shift for each feature, or none.
template <class T>
class Affine {
 public:
  Affine(const char* layer, const Parameters<T>& parameters, Index features, bool scales, bool shifts) {
    require_positive(layer, {features});
    if (scales) weight_ = parameters.add("weight", Tensor<T>::ones({features}));
    if (scales && shifts) bias_ = parameters.add("bias", Tensor<T>::zeros({features}));
  }

  Var<T> of_standardized(const Var<T>& x, double eps, bool centres) const {
    return Var<T>(standardize(x, or_absent(weight_), or_absent(bias_), eps, centres));
  }

  /// Of `x * scale`, in one pass fewer over `x`.
  Var<T> operator()(const Var<T>& x, const Var<T>& scale) const { return shifted(x * scaled(scale)); }

  /// Of `(x - centre) * scale`, in two passes fewer. `centre` must be small, or digits cancel.
  Var<T> operator()(const Var<T>& x, const Var<T>& centre, const Var<T>& scale) const {
    const Var<T> factor = scaled(scale);
    return x * factor + shifted(-centre * factor);
  }

 private:
  Var<T> scaled(const Var<T>& x) const { return weight_ ? x * *weight_ : x; }
  Var<T> shifted(const Var<T>& x) const { return bias_ ? x + *bias_ : x; }

  std::optional<Parameter<T>> weight_;
  std::optional<Parameter<T>> bias_;
};

}  // namespace detail

/// For LayerNorm.
struct LayerNormOptions {
  double eps = 1e-5;               ///< added to the variance
  bool elementwise_affine = true;  ///< whether it learns a scale and a shift
  bool bias = true;                ///< whether it learns the shift
};

/// Normalises the live features of each row.
template <class T>
class LayerNorm {
 public:
  /// Adds its parameters, for a last axis of `features`.
  LayerNorm(const Parameters<T>& parameters, Index features, LayerNormOptions options = {})
      : name_("LayerNorm", detail::Access::view(parameters)),
        features_(features),
        eps_(options.eps),
        affine_("LayerNorm", parameters, features, options.elementwise_affine, options.bias) {}

  /// Normalises each row of [rows..., features] by the mean and variance of its live entries. The mask is kept.
  Var<T> operator()(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place, name_);
    detail::require_features("LayerNorm", x.shape(), features_);
    return affine_.of_standardized(x, eps_, true);
  }

 private:
  detail::LayerName name_;
  Index features_;
  double eps_;
  detail::Affine<T> affine_;
};

/// For RmsNorm.
struct RmsNormOptions {
  std::optional<double> eps{};     ///< by default the machine epsilon of the type
  bool elementwise_affine = true;  ///< whether it learns a scale
};

/// Divides each row by the root mean square of its live features. Parameter: weight.
template <class T>
class RmsNorm {
 public:
  /// Adds its parameters, for a last axis of `features`.
  RmsNorm(const Parameters<T>& parameters, Index features, RmsNormOptions options = {})
      : name_("RmsNorm", detail::Access::view(parameters)),
        features_(features),
        eps_(options.eps.value_or(std::numeric_limits<T>::epsilon())),
        affine_("RmsNorm", parameters, features, options.elementwise_affine, false) {}

  /// Divides each row of [rows..., features] by the root mean square of its live entries. The mask is kept.
  Var<T> operator()(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place, name_);
    detail::require_features("RmsNorm", x.shape(), features_);
    return affine_.of_standardized(x, eps_, false);
  }

 private:
  detail::LayerName name_;
  Index features_;
  double eps_;
  detail::Affine<T> affine_;
};

/// For BatchNorm.
struct BatchNormOptions {
  double eps = 1e-5;      ///< added to the variance
  double momentum = 0.1;  ///< the share of a batch in the running statistics
  bool affine = true;     ///< whether it learns a scale and a shift
};

/// Normalises each feature, the last axis, over the live entries of all the other axes. It mixes rows, so mask its
/// input. With no live entry the running statistics stay as they are, and with only one the variance does.
template <class T>
class BatchNorm {
 public:
  /// Adds its parameters, for a last axis of `features`.
  BatchNorm(const Parameters<T>& parameters, Index features, BatchNormOptions options = {})
      : name_("BatchNorm", detail::Access::view(parameters)),
        options_(options),
        affine_("BatchNorm", parameters, features, options.affine, true),
        mean_(parameters.add_state("running_mean", Tensor<T>::zeros({features}))),
        variance_(parameters.add_state("running_var", Tensor<T>::ones({features}))),
        batches_(parameters.add_state("num_batches_tracked", Tensor<int>::scalar(0))) {}

  /// Normalises [rows..., features] by the live rows' statistics in training, and by the running ones in evaluation.
  Var<T> operator()(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place, name_);
    detail::require_features("BatchNorm", x.shape(), mean_.shape()[0]);
    if (x.rank() < 2) detail::fail("BatchNorm", {"the input is ", x.shape(), ", but it needs [rows..., features]."});
    if (!is_training()) return affine_(x - mean_, 1 / sqrt(variance_ + options_.eps));

    std::vector<int> rows(x.rank() - 1);
    std::iota(rows.begin(), rows.end(), 0);
    // A large mean rounds by much of a small spread, so it is taken in two parts. The second has all the gradient.
    const Var<T> rough_mean(detail::stop_gradient(mean(x, rows)));
    const Var<T> centred = x - rough_mean;
    const Var<T> rest = mean(centred, rows);
    // A variance of exactly 0 keeps all of its derivatives.
    const Var<T> batch_variance(detail::maximum(mean(square(centred), rows) - square(rest), detail::operand<T>(0), 1));
    const Var<T> count = live_count(x, rows);
    mean_.update(blended(mean_, rough_mean + rest));
    variance_.update(masked(blended(variance_, batch_variance * count / (count - 1)), count > 1));
    batches_.update(masked(Var<int>(pending(batches_)) + 1, mask_of(x, 0)));
    return affine_(centred, rest, 1 / sqrt(batch_variance + options_.eps));
  }

 private:
  /// A layer that is used twice in a call takes in both batches.
  static detail::Value pending(const auto& state) { return detail::pending_state(detail::Access::slot(state)); }

  Var<T> blended(const State<T>& running, const Var<T>& batch) const {
    return (1 - options_.momentum) * Var<T>(pending(running)) + options_.momentum * batch;
  }

  detail::LayerName name_;
  BatchNormOptions options_;
  detail::Affine<T> affine_;
  State<T> mean_;
  State<T> variance_;
  State<int> batches_;
};

/// For GroupNorm.
struct GroupNormOptions {
  double eps = 1e-5;   ///< added to the variance
  bool affine = true;  ///< whether it learns a scale and a shift for each channel
};

/// Normalises each group of channels of each row, over all its live positions. With a group for each channel, it is
/// PyTorch's `InstanceNorm`.
template <class T>
class GroupNorm {
 public:
  /// Adds its parameters, for a last axis of `channels`.
  GroupNorm(const Parameters<T>& parameters, Index groups, Index channels, GroupNormOptions options = {})
      : name_("GroupNorm", detail::Access::view(parameters)),
        groups_(groups),
        channels_(channels),
        eps_(options.eps),
        affine_("GroupNorm", parameters, channels, options.affine, true) {
    if (groups <= 0 || channels % groups != 0)
      detail::fail("GroupNorm", {channels, " channels do not divide into ", groups, " groups."});
  }

  /// Takes [rows, positions..., channels]. The mask is kept.
  Var<T> operator()(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place, name_);
    detail::require_features("GroupNorm", x.shape(), channels_);
    if (x.rank() < 2) detail::fail("GroupNorm", {"the input is ", x.shape(), ", but it needs [rows, ..., channels]."});
    // A large mean rounds by much of a small spread, so it is taken in two parts.
    const Var<T> roughly_centred = x - stop_gradient(mean_by_group(x));
    const Var<T> centred = roughly_centred - mean_by_group(roughly_centred);
    return affine_(centred, rsqrt(mean_by_group(square(centred)) + eps_));
  }

 private:
  /// [rows, 1..., channels]. It sums over the positions first, which skips the dead ones.
  Var<T> mean_by_group(const Var<T>& x) const {
    std::vector<int> positions(x.rank() - 2);
    std::iota(positions.begin(), positions.end(), 1);
    const Var<T> sums = positions.empty() ? x : sum(x, positions, true);
    const Var<T> counts = positions.empty() ? cast<T>(mask_of(x)) : live_count(x, positions, true);
    const Shape grouped = sums.shape().without(-1) + Shape{groups_, channels_ / groups_};
    const Var<T> means = sum(reshape(sums, grouped), -1, true) / sum(reshape(counts, grouped), -1, true);
    return reshape(expand(means, grouped), sums.shape());
  }

  detail::LayerName name_;
  Index groups_;
  Index channels_;
  double eps_;
  detail::Affine<T> affine_;
};

}  // namespace skipgrad
