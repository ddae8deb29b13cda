#pragma once

#include <numbers>
#include <optional>
#include <vector>

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/ops/activations.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/reduce.hpp"
#include "skipgrad/ops/softmax.hpp"

namespace skipgrad {

/// What a loss does with its live entries. `none` returns them all, masked; the mean of none is 0.
enum class Reduction { mean, sum, none };

/// For the losses that have nothing else to set.
struct LossOptions {
  Reduction reduction = Reduction::mean;  ///< over the live entries
};

/// A weight for each class: numbers, a Tensor or a Var of [classes]. By default all count alike.
class ClassWeights {
 public:
  ClassWeights() = default;
  /// Frozen into the function.
  ClassWeights(std::initializer_list<double> weights) : numbers_(weights) {}
  /// Frozen into the function.
  template <detail::Number T>
  ClassWeights(const std::vector<T>& weights) : numbers_(weights.begin(), weights.end()) {}
  /// Frozen into the function.
  template <detail::Real T>
  ClassWeights(const Tensor<T>& weights) : numbers_(weights.begin(), weights.end()) {}
  /// Read at each call.
  template <detail::Real T>
  ClassWeights(const Var<T>& weights) : var_(detail::Value(weights)) {}

 private:
  friend struct detail::Access;

  /// Absent if there are none.
  detail::Value value(detail::DType dtype) const {
    if (!var_ && numbers_.empty()) return {};
    return detail::cast(
        var_ ? var_->value() : detail::constant({{std::ssize(numbers_)}, detail::DType::f64}, numbers_.data()), dtype,
        "weight");
  }

  std::vector<double> numbers_;
  std::optional<detail::Handle> var_;
};

/// For `cross_entropy`.
struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;  ///< over the live entries
  double label_smoothing = 0;             ///< spread over the classes whose score is live and above minus infinity
  ClassWeights weight{};                  ///< with ids as targets, the mean is over the targets' weights
};

/// For `nll_loss`.
struct NllOptions {
  Reduction reduction = Reduction::mean;  ///< over the live entries
  ClassWeights weight{};                  ///< the mean is over the targets' weights
};

/// For `kl_div`.
struct KlOptions {
  Reduction reduction = Reduction::mean;  ///< over the live entries
  bool batchmean = false;   ///< the mean is of the sums of the live rows of axis 0, which makes it a divergence
  bool log_target = false;  ///< the target holds logarithms too
};

/// For `huber_loss`.
struct HuberOptions {
  Reduction reduction = Reduction::mean;  ///< over the live entries
  double delta = 1;                       ///< where the square gives way to a line
};

/// For `gaussian_nll_loss`.
struct GaussianOptions {
  Reduction reduction = Reduction::mean;  ///< over the live entries
  bool full = false;                      ///< add the constant, log(2 pi) / 2
  double eps = 1e-6;                      ///< the least variance
};

/// A mask that may be left out.
using OptionalMask = std::optional<Var<bool>>;

namespace detail {

/// An OptionalMask where another overload has options. Clang 16 would try to make libc++'s optional from their
/// designated initializers, which is a hard error.
struct LossMask : OptionalMask {
  LossMask() = default;
  template <std::convertible_to<OptionalMask> Mask>
  LossMask(const Mask& mask) : OptionalMask(mask) {}
};

}  // namespace detail

namespace detail {

Value cross_entropy(Value scores, Value targets, double smoothing);
std::pair<Value, Value> weighted_cross_entropy(Value scores, Value targets, Value weights, double smoothing);
Value soft_cross_entropy(Value scores, Value targets, Value weights, double smoothing);
std::pair<Value, Value> nll_loss(Value logarithms, Value targets, Value weights);
Value weighted_mean(Value losses, Value weights);
Value kl_div(Value logarithms, Value target, bool log_target);
Value binary_cross_entropy(Value p, Value target);
Value logit_cross_entropy(Value logits, Value target);
Value bounded_variance(Value variance, Value error, double eps);

/// Broadcasting in a loss is nearly always a mistake that trains without complaint.
inline void require_same_shape(const char* loss, const Shape& prediction, const Shape& target) {
  if (prediction == target) return;
  fail(loss, {"the prediction is ", prediction, " but the target is ", target,
              ". Losses never broadcast: reshape or expand one."});
}

inline Value apply_mask(const char* op, Value x, const OptionalMask& live) { return live ? masked(op, x, *live) : x; }

inline Value reduce_loss(Value losses, Reduction reduction) {
  if (reduction == Reduction::mean) return mean(losses, {}, false);
  if (reduction == Reduction::sum) return sum(losses, {}, false);
  return losses;
}

/// The losses come with their weights, which may be absent.
inline Value reduce_loss(const std::pair<Value, Value>& weighted, Reduction reduction) {
  return weighted.second && reduction == Reduction::mean ? weighted_mean(weighted.first, weighted.second)
                                                         : reduce_loss(weighted.first, reduction);
}

inline void require_classes(const char* loss, const Shape& scores, const Shape& rows, double smoothing = 0) {
  if (scores.rank() == 0 || scores[-1] == 0 || scores.without(-1) != rows)
    fail(loss, {"scores of ", scores, " do not fit targets of ", rows, ". Classes go on one more axis, the last."});
  if (!(smoothing >= 0 && smoothing <= 1)) fail(loss, {"label_smoothing is outside 0 to 1."});
}

inline Value difference(const char* loss, Value prediction, Value target, const OptionalMask& live) {
  require_same_shape(loss, prediction.shape(), target.shape());
  return apply_mask(loss, prediction - target, live);
}

}  // namespace detail

// Losses take an optional mask last, and average over live elements unless told otherwise.

/// The squared difference of two values of one shape. An entry counts if it is live in both, and in `live`.
template <detail::Real T>
Var<T> mse_loss(const Var<T>& prediction, const Var<T>& target, LossOptions options, const OptionalMask& live = {},
                Place place = caller()) {
  const detail::At at(place);
  return Var<T>(
      detail::reduce_loss(square(Var<T>(detail::difference("mse_loss", prediction, target, live))), options.reduction));
}

/// The mean squared difference of two values of one shape, over live entries.
template <detail::Real T>
Var<T> mse_loss(const Var<T>& prediction, const Var<T>& target, const detail::LossMask& live = {},
                Place place = caller()) {
  const detail::At at(place);
  return mse_loss(prediction, target, LossOptions{}, live);
}

/// The absolute difference of two values of one shape. An entry counts if it is live in both, and in `live`.
template <detail::Real T>
Var<T> l1_loss(const Var<T>& prediction, const Var<T>& target, LossOptions options, const OptionalMask& live = {},
               Place place = caller()) {
  const detail::At at(place);
  return Var<T>(
      detail::reduce_loss(abs(Var<T>(detail::difference("l1_loss", prediction, target, live))), options.reduction));
}

/// The mean absolute difference of two values of one shape, over live entries.
template <detail::Real T>
Var<T> l1_loss(const Var<T>& prediction, const Var<T>& target, const detail::LossMask& live = {},
               Place place = caller()) {
  const detail::At at(place);
  return l1_loss(prediction, target, LossOptions{}, live);
}

/// The cross-entropy of `scores`, which are logits of [rows..., classes], against `targets`, which are class ids of
/// [rows...].
template <detail::Real T>
Var<T> cross_entropy(const Var<T>& scores, const Var<int>& targets, const CrossEntropyOptions& options,
                     const OptionalMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  detail::require_classes("cross_entropy", scores.shape(), targets.shape(), options.label_smoothing);
  const detail::Value ids = detail::apply_mask("cross_entropy", targets, live);
  if (const detail::Value weights = detail::Access::value(options.weight, detail::dtype_of<T>))
    return Var<T>(detail::reduce_loss(detail::weighted_cross_entropy(scores, ids, weights, options.label_smoothing),
                                      options.reduction));
  return Var<T>(detail::reduce_loss(detail::cross_entropy(scores, ids, options.label_smoothing), options.reduction));
}

/// The mean cross-entropy of `scores`, [rows..., classes], against the ids of classes, with the default options.
template <detail::Real T>
Var<T> cross_entropy(const Var<T>& scores, const Var<int>& targets, const detail::LossMask& live = {},
                     Place place = caller()) {
  const detail::At at(place);
  return cross_entropy(scores, targets, CrossEntropyOptions{}, live);
}

/// The cross-entropy of `scores`, [rows..., classes] and not normalised, against a probability for each class. A
/// probability of 0 adds nothing, even on a score of minus infinity.
template <detail::Real T>
Var<T> cross_entropy(const Var<T>& scores, const Var<T>& targets, const CrossEntropyOptions& options,
                     const OptionalMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  detail::require_same_shape("cross_entropy", scores.shape(), targets.shape());
  detail::require_classes("cross_entropy", scores.shape(), scores.shape().before(std::max(0, scores.rank() - 1)),
                          options.label_smoothing);
  const detail::Value weights = detail::Access::value(options.weight, detail::dtype_of<T>);
  return Var<T>(
      detail::reduce_loss(detail::soft_cross_entropy(scores, detail::apply_mask("cross_entropy", targets, live),
                                                     weights, options.label_smoothing),
                          options.reduction));
}

/// The mean cross-entropy of `scores` against a probability for each class, with the default options.
template <detail::Real T>
Var<T> cross_entropy(const Var<T>& scores, const Var<T>& targets, const detail::LossMask& live = {},
                     Place place = caller()) {
  const detail::At at(place);
  return cross_entropy(scores, targets, CrossEntropyOptions{}, live);
}

/// Minus the entry of `log_probabilities`, [rows..., classes], that each of `targets`, [rows...], names.
template <detail::Real T>
Var<T> nll_loss(const Var<T>& log_probabilities, const Var<int>& targets, const NllOptions& options,
                const OptionalMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  detail::require_classes("nll_loss", log_probabilities.shape(), targets.shape());
  const detail::Value weights = detail::Access::value(options.weight, detail::dtype_of<T>);
  return Var<T>(detail::reduce_loss(
      detail::nll_loss(log_probabilities, detail::apply_mask("nll_loss", targets, live), weights), options.reduction));
}

/// The mean negative log-likelihood of `targets`, the ids of classes, with the default options.
template <detail::Real T>
Var<T> nll_loss(const Var<T>& log_probabilities, const Var<int>& targets, const detail::LossMask& live = {},
                Place place = caller()) {
  const detail::At at(place);
  return nll_loss(log_probabilities, targets, NllOptions{}, live);
}

/// target * (log(target) - log_probabilities) for each entry, and 0 where the target is 0.
template <detail::Real T>
Var<T> kl_div(const Var<T>& log_probabilities, const Var<T>& target, KlOptions options, const OptionalMask& live = {},
              Place place = caller()) {
  const detail::At at(place);
  detail::require_same_shape("kl_div", log_probabilities.shape(), target.shape());
  detail::Value terms =
      detail::kl_div(log_probabilities, detail::apply_mask("kl_div", target, live), options.log_target);
  for (int axis = target.rank() - 1; axis > 0 && options.batchmean && options.reduction == Reduction::mean; --axis)
    terms = detail::sum(terms, {axis}, false);
  return Var<T>(detail::reduce_loss(terms, options.reduction));
}

/// The Kullback-Leibler loss, target * (log(target) - log_probabilities), with the default options.
template <detail::Real T>
Var<T> kl_div(const Var<T>& log_probabilities, const Var<T>& target, const detail::LossMask& live = {},
              Place place = caller()) {
  const detail::At at(place);
  return kl_div(log_probabilities, target, KlOptions{}, live);
}

/// Half the squared difference up to `delta`, and linear beyond. An entry counts if it is live in both, and in `live`.
template <detail::Real T>
Var<T> huber_loss(const Var<T>& prediction, const Var<T>& target, HuberOptions options, const OptionalMask& live = {},
                  Place place = caller()) {
  const detail::At at(place);
  if (!(options.delta > 0)) detail::fail("huber_loss", {"delta must be above 0, not ", options.delta, "."});
  const Var<T> error(detail::difference("huber_loss", prediction, target, live));
  const Var<T> inner =
      clamp(error, -options.delta, options.delta);  // not by `abs`, whose kink would flatten an exact fit
  return Var<T>(detail::reduce_loss(inner * (error - inner / 2), options.reduction));
}

/// The mean Huber loss, which is quadratic for small differences and linear for large ones, with the default options.
template <detail::Real T>
Var<T> huber_loss(const Var<T>& prediction, const Var<T>& target, const detail::LossMask& live = {},
                  Place place = caller()) {
  const detail::At at(place);
  return huber_loss(prediction, target, HuberOptions{}, live);
}

/// The binary cross-entropy of probabilities against their targets. As in PyTorch, each logarithm is clamped at -100;
/// the form with logits needs no such bound. A live probability or target outside 0 to 1 is an error.
template <detail::Real T>
Var<T> binary_cross_entropy(const Var<T>& probability, const Var<T>& target, LossOptions options,
                            const OptionalMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  detail::require_same_shape("binary_cross_entropy", probability.shape(), target.shape());
  const detail::Value p = detail::apply_mask("binary_cross_entropy", probability, live);
  return Var<T>(detail::reduce_loss(detail::binary_cross_entropy(p, target), options.reduction));
}

/// The mean binary cross-entropy of probabilities against their targets, over live entries.
template <detail::Real T>
Var<T> binary_cross_entropy(const Var<T>& probability, const Var<T>& target, const detail::LossMask& live = {},
                            Place place = caller()) {
  const detail::At at(place);
  return binary_cross_entropy(probability, target, LossOptions{}, live);
}

/// `binary_cross_entropy` of the logits' sigmoid, exact for large logits too. An entry counts if it is live in both,
/// and in `live`.
template <detail::Real T>
Var<T> binary_cross_entropy_with_logits(const Var<T>& logits, const Var<T>& target, LossOptions options,
                                        const OptionalMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  detail::require_same_shape("binary_cross_entropy_with_logits", logits.shape(), target.shape());
  const Var<T> x(detail::apply_mask("binary_cross_entropy_with_logits", logits, live));
  return Var<T>(detail::reduce_loss(detail::logit_cross_entropy(x, target), options.reduction));
}

/// The mean binary cross-entropy of the logits' sigmoid against their targets, over live entries.
template <detail::Real T>
Var<T> binary_cross_entropy_with_logits(const Var<T>& logits, const Var<T>& target, const detail::LossMask& live = {},
                                        Place place = caller()) {
  const detail::At at(place);
  return binary_cross_entropy_with_logits(logits, target, LossOptions{}, live);
}

/// The negative log-likelihood of `target` under a normal distribution with this mean and variance. A live variance
/// below 0 is an error.
template <detail::Real T>
Var<T> gaussian_nll_loss(const Var<T>& prediction, const Var<T>& target, const Var<T>& variance,
                         GaussianOptions options, const OptionalMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  detail::require_same_shape("gaussian_nll_loss", prediction.shape(), variance.shape());
  const Var<T> error(detail::difference("gaussian_nll_loss", prediction, target, live));
  const Var<T> bounded(detail::bounded_variance(variance, error, options.eps));
  const Var<T> losses =
      (log(bounded) + square(error) / bounded + (options.full ? std::log(2 * std::numbers::pi) : 0)) / 2;
  return Var<T>(detail::reduce_loss(losses, options.reduction));
}

/// The mean negative log-likelihood of `target` under a normal distribution, with the default options.
template <detail::Real T>
Var<T> gaussian_nll_loss(const Var<T>& prediction, const Var<T>& target, const Var<T>& variance,
                         const detail::LossMask& live = {}, Place place = caller()) {
  const detail::At at(place);
  return gaussian_nll_loss(prediction, target, variance, GaussianOptions{}, live);
}

}  // namespace skipgrad
