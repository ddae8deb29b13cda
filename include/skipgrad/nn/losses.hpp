#pragma once

#include <numbers>
#include <optional>

#include "skipgrad/ops/activations.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/reduce.hpp"
#include "skipgrad/ops/softmax.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/losses.hpp"
#endif

namespace skipgrad {

enum class Reduction { mean, sum, none };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;  // spread over the classes whose score is live and above minus infinity
};

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

struct GaussianOptions {
  Reduction reduction = Reduction::mean;
  bool full = false;  // add the constant, log(2 pi) / 2
  double eps = 1e-6;  // the least variance
};

/// A mask that may be left out.
using OptionalMask = std::optional<Var<bool>>;

namespace detail {

Value cross_entropy(Value scores, Value targets, double smoothing);
Value binary_cross_entropy(Value p, Value target);
Value logit_cross_entropy(Value logits, Value target);
Value bounded_variance(Value variance, Value error, double eps);

/// Broadcasting in a loss is nearly always a mistake that trains without complaint.
inline void require_same_shape(const char* loss, const Shape& prediction, const Shape& target) {
  if (prediction == target) return;
  fail(loss, {"the prediction is ", prediction, " but the target is ", target,
              ". Losses never broadcast: reshape or expand one."});
}

inline Value apply_mask(const char* op, Value x, const OptionalMask& live) {
  return live ? restrict(x, mask_for(op, *live, x.shape())) : x;
}

inline Value reduce_loss(Value losses, Reduction reduction) {
  return reduction == Reduction::mean  ? mean(losses, {}, false)
         : reduction == Reduction::sum ? sum(losses, {}, false)
                                       : losses;
}

inline Value difference(const char* loss, Value prediction, Value target, const OptionalMask& live) {
  require_same_shape(loss, prediction.shape(), target.shape());
  return apply_mask(loss, prediction - target, live);
}

}  // namespace detail

// Losses take an optional mask last, and average over live elements unless told otherwise.

template <detail::Real T>
Var<T> mse_loss(const Var<T>& prediction, const Var<T>& target, LossOptions options, const OptionalMask& live = {}) {
  return Var<T>(
      detail::reduce_loss(square(Var<T>(detail::difference("mse_loss", prediction, target, live))), options.reduction));
}

template <detail::Real T>
Var<T> mse_loss(const Var<T>& prediction, const Var<T>& target, const OptionalMask& live = {}) {
  return mse_loss(prediction, target, LossOptions{}, live);
}

template <detail::Real T>
Var<T> l1_loss(const Var<T>& prediction, const Var<T>& target, LossOptions options, const OptionalMask& live = {}) {
  return Var<T>(
      detail::reduce_loss(abs(Var<T>(detail::difference("l1_loss", prediction, target, live))), options.reduction));
}

template <detail::Real T>
Var<T> l1_loss(const Var<T>& prediction, const Var<T>& target, const OptionalMask& live = {}) {
  return l1_loss(prediction, target, LossOptions{}, live);
}

/// scores: [rows..., classes], not normalised. targets: [rows...], the ids of classes.
template <detail::Real T>
Var<T> cross_entropy(const Var<T>& scores, const Var<int>& targets, CrossEntropyOptions options,
                     const OptionalMask& live = {}) {
  if (scores.rank() == 0 || scores.shape()[-1] == 0 || scores.shape().without(-1) != targets.shape()) {
    detail::fail("cross_entropy", {"scores of ", scores.shape(), " do not fit targets of ", targets.shape(),
                                   ". Classes go on one more axis, the last."});
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1))
    detail::fail("cross_entropy", {"label_smoothing is outside 0 to 1."});
  const detail::Value losses =
      detail::cross_entropy(scores, detail::apply_mask("cross_entropy", targets, live), options.label_smoothing);
  return Var<T>(detail::reduce_loss(losses, options.reduction));
}

template <detail::Real T>
Var<T> cross_entropy(const Var<T>& scores, const Var<int>& targets, const OptionalMask& live = {}) {
  return cross_entropy(scores, targets, CrossEntropyOptions{}, live);
}

template <detail::Real T>
Var<T> huber_loss(const Var<T>& prediction, const Var<T>& target, HuberOptions options, const OptionalMask& live = {}) {
  if (!(options.delta > 0)) detail::fail("huber_loss", {"delta must be above 0, not ", options.delta, "."});
  const Var<T> size = abs(Var<T>(detail::difference("huber_loss", prediction, target, live)));
  const Var<T> inner = minimum(size, options.delta);
  return Var<T>(detail::reduce_loss(inner * (size - inner / 2), options.reduction));
}

template <detail::Real T>
Var<T> huber_loss(const Var<T>& prediction, const Var<T>& target, const OptionalMask& live = {}) {
  return huber_loss(prediction, target, HuberOptions{}, live);
}

/// As in PyTorch, a logarithm is no less than -100. The form with logits needs no such bound.
/// A live probability or target outside 0 to 1 is an error.
template <detail::Real T>
Var<T> binary_cross_entropy(const Var<T>& probability, const Var<T>& target, LossOptions options,
                            const OptionalMask& live = {}) {
  detail::require_same_shape("binary_cross_entropy", probability.shape(), target.shape());
  const detail::Value p = detail::apply_mask("binary_cross_entropy", probability, live);
  return Var<T>(detail::reduce_loss(detail::binary_cross_entropy(p, target), options.reduction));
}

template <detail::Real T>
Var<T> binary_cross_entropy(const Var<T>& probability, const Var<T>& target, const OptionalMask& live = {}) {
  return binary_cross_entropy(probability, target, LossOptions{}, live);
}

template <detail::Real T>
Var<T> binary_cross_entropy_with_logits(const Var<T>& logits, const Var<T>& target, LossOptions options,
                                        const OptionalMask& live = {}) {
  detail::require_same_shape("binary_cross_entropy_with_logits", logits.shape(), target.shape());
  const Var<T> x(detail::apply_mask("binary_cross_entropy_with_logits", logits, live));
  return Var<T>(detail::reduce_loss(detail::logit_cross_entropy(x, target), options.reduction));
}

template <detail::Real T>
Var<T> binary_cross_entropy_with_logits(const Var<T>& logits, const Var<T>& target, const OptionalMask& live = {}) {
  return binary_cross_entropy_with_logits(logits, target, LossOptions{}, live);
}

/// A live variance below 0 is an error.
template <detail::Real T>
Var<T> gaussian_nll_loss(const Var<T>& prediction, const Var<T>& target, const Var<T>& variance,
                         GaussianOptions options, const OptionalMask& live = {}) {
  detail::require_same_shape("gaussian_nll_loss", prediction.shape(), variance.shape());
  const Var<T> error(detail::difference("gaussian_nll_loss", prediction, target, live));
  const Var<T> bounded(detail::bounded_variance(variance, error, options.eps));
  const Var<T> losses =
      (log(bounded) + square(error) / bounded + (options.full ? std::log(2 * std::numbers::pi) : 0)) / 2;
  return Var<T>(detail::reduce_loss(losses, options.reduction));
}

template <detail::Real T>
Var<T> gaussian_nll_loss(const Var<T>& prediction, const Var<T>& target, const Var<T>& variance,
                         const OptionalMask& live = {}) {
  return gaussian_nll_loss(prediction, target, variance, GaussianOptions{}, live);
}

}  // namespace skipgrad
