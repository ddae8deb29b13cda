#pragma once

// The rules of ONNX's normalisations and losses.

#include "skipgrad/detail/onnx/import/reductions.hpp"

namespace skipgrad::detail::onnx {

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

inline Moments moments_of(Value x, const StoredAxes& axes) {
  const Value average = mean(x, axes, true);
  const Value centred = x - average;
  return {average, centred, mean(square(centred), axes, true)};
}

/// Inputs 1 and 2 are a scale and a shift, which broadcast.
inline Array scaled_and_shifted(const Call& call, const Array& x) {
  const Array scaled = entrywise(x, call[1], times);
  return call.has(2) ? entrywise(scaled, call[2], plus) : scaled;
}

/// Without `kCentres`, it is RMSNormalization.
template <bool kCentres>
Outputs import_layer_normalization(const Call& call) {
  const Value x = call[0].plain();
  const int axis = call[0].axis(call.integer("axis", -1));
  const double eps = call.number("epsilon", 1e-5);
  const auto is_row = [&](std::size_t input) {
    return !call.has(input) || (call[input].shape() == x.shape().from(axis) && call[input].stored.live() == kAll);
  };
  if (axis == x.rank() - 1 && is_row(1) && is_row(2) && call.node.outputs.size() == 1 && x.shape().size() > 0)
    return standardize(x, call[1].stored, call.has(2) ? call[2].stored : Value{}, eps, kCentres);

  const StoredAxes axes = places_of(x, axes_from(x, axis));
  const Moments moments = kCentres ? moments_of(x, axes) : Moments{x, x, mean(square(x), axes, true)};
  const Value factor = rsqrt(moments.variance + eps);
  return {scaled_and_shifted(call, moments.centred * factor), moments.mean, factor};
}

/// It goes by the running statistics, unless it was exported for training.
inline Outputs import_batch_normalization(const Call& call) {
  call.require_rank(0, 2);
  for (std::size_t i = 1; i < 5; ++i) call.require_shape(i, {call[0].size(1)});
  const Places places = channels_last(call[0].rank());
  const Value x = call[0].stored_as(places);
  const auto normalized = [&](Value centred, Value variance) {
    return Array(centred * (call[1].stored * rsqrt(variance + call.number("epsilon", 1e-5))) + call[2].stored, places);
  };
  if (!call.flag("training_mode")) return normalized(x - call[3].stored, call[4].stored);

  const Places rows = in_order(x.rank() - 1);
  const Moments batch = moments_of(x, {rows.begin(), rows.end()});
  const double momentum = call.number("momentum", 0.9);
  const auto blended = [&](Value running, Value own) {
    return running * momentum + reshape(own, running.shape()) * (1 - momentum);
  };
  return {normalized(batch.centred, batch.variance), blended(call[3].stored, batch.mean),
          blended(call[4].stored, batch.variance)};
}

/// Before opset 21, the scale and the shift are one for each group.
inline Outputs normalize_groups(const Call& call, Index groups, bool scales_by_group) {
  const Places places = channels_last(call[0].rank());
  const Value x = call[0].stored_as(places);
  const Index channels = x.shape()[-1];
  if (groups < 1 || channels % groups != 0)
    call.refuse({channels, " channels do not divide into ", groups, " groups."});
  const Shape grouped{groups, channels / groups};
  const auto by_group = [&](std::size_t input) {
    return checked_reshape(call[input].plain(), scales_by_group ? Shape{groups, 1} : grouped);
  };
  StoredAxes axes{x.rank()};
  for (int axis = 1; axis < x.rank() - 1; ++axis) axes.push_back(axis);
  const Moments moments = moments_of(reshape(x, x.shape().without(-1) + grouped), axes);
  const Value factor = rsqrt(moments.variance + call.number("epsilon", 1e-5)) * by_group(1);
  return Array(reshape(moments.centred * factor + by_group(2), x.shape()), places);
}

inline Outputs import_group_normalization(const Call& call) {
  call.require_rank(0, 2);
  return normalize_groups(call, call.integer("num_groups"), call.opset < 21);
}

inline Outputs import_instance_normalization(const Call& call) {
  call.require_rank(0, 3);
  return normalize_groups(call, call[0].size(1), false);
}

inline Outputs import_mean_variance_normalization(const Call& call) {
  const Indices axes = call.has_attribute("axes") ? call.integers("axes") : Indices{0, 2, 3};
  const Moments moments = moments_of(call[0].stored, places_of(call[0], axes));
  return call[0].like(moments.centred / (sqrt(moments.variance) + 1e-9));
}

inline Outputs import_lp_normalization(const Call& call) {
  const Value x = call[0].stored;
  const StoredAxes axis{call[0].place(call.integer("axis", -1))};
  const Value size = call.integer("p", 2) == 1 ? sum_of_magnitudes(x, axis) : length_of(x, axis);
  return call[0].like(x / choose_where(equal(size, number_like(x, 0)), number_like(x, 1), size));
}

/// logarithms: [rows, positions..., classes].
inline Value negative_log_likelihood(const Call& call, Value logarithms) {
  call.require_shape(1, logarithms.shape().without(-1));
  call.require_shape(2, {logarithms.shape()[-1]});
  Value targets = call[1].plain();
  Value counts = full(DType::boolean, targets.shape(), 1);
  if (call.has_attribute("ignore_index")) {
    counts = not_equal(targets, number_like(targets, static_cast<double>(call.integer("ignore_index"))));
    targets = choose_where(counts, targets, number_like(targets, 0));
  }
  const Value picked = squeeze(gather(logarithms, -1, unsqueeze(targets, targets.rank())), -1);
  const Value zero = number_like(picked, 0);
  const Value weights = call.has(2) ? embedding(targets, call[2].stored) : number_like(picked, 1);
  const Value losses = choose_where(counts, negated(picked) * weights, zero);
  const std::string reduction = call.text("reduction", "mean");
  if (reduction == "none") return losses;
  const Value total = sum(losses, {}, false);
  if (reduction == "sum") return total;
  return total / sum(restrict(choose_where(counts, weights, zero), losses.live()), {}, false);
}

inline Outputs import_negative_log_likelihood(const Call& call) {
  call.require_rank(0, 2);
  return negative_log_likelihood(call, call[0].stored_as(channels_last(call[0].rank())));
}

inline Outputs import_softmax_cross_entropy(const Call& call) {
  call.require_rank(0, 2);
  const Places places = channels_last(call[0].rank());
  const Value logarithms = softmax(call[0].stored_as(places), -1, true);
  return {negative_log_likelihood(call, logarithms), Array(logarithms, places)};
}

}  // namespace skipgrad::detail::onnx
