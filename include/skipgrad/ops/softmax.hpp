#pragma once

#include "skipgrad/kernels/softmax.hpp"
#include "skipgrad/ops/entrywise.hpp"
#include "skipgrad/ops/row_kernel.hpp"

namespace skipgrad {
namespace detail {

/// Whole rows, with minus infinity for their dead entries.
[[gnu::cold]] inline Value scores_by_rows(Value x) {
  const Mask rows = live_rows(x, x.rank() - 1);
  return rows == x.live() ? x : where(x.live(), x, scalar(x.dtype(), kMinusInfinity<double>), x.shape(), rows);
}

[[gnu::cold]] inline Value softmax_gradient(Value y, Value g, bool logarithm) {
  const Index width = y.shape()[-1];
  const auto kernel = [=]<class T>(T, const Call& call) {
    for (Index at = 0; at < call.rows * width; at += width) {
      const T* result = call.in<T>(0) + at;
      const T* in = call.in<T>(1) + at;
      const T total =
          logarithm ? sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in); }) : dot(result, in, width);
      for_lanes<T>(width, [&](Lanes<T> lanes) {
        lanes.store(call.out<T>() + at, logarithm ? lanes.load(in) - math::exp_of_negative(lanes.load(result)) * total
                                                  : lanes.load(result) * (lanes.load(in) - total));
      });
    }
  };
  g = fill_rows(g, y.rank() - 1);
  return emit(real_op(feature_form("softmax_gradient", y.shape(), 4, 20, 1), y.dtype(), kernel), {y, g}, y.shape(),
              y.dtype(), g.live());
}

[[gnu::cold]] inline Value softmax(Value x, int axis, bool logarithm) {
  const char* name = logarithm ? "log_softmax" : "softmax";
  if (x.shape().resolve(axis, name) != x.rank() - 1)
    return transpose(softmax(transpose(x, axis, -1), -1, logarithm), axis, -1);
  const Index width = x.shape()[-1];
  const auto kernel = [=]<class T>(T, const Call& call) {
    for (Index at = 0; at < call.rows * width; at += width)
      (logarithm ? log_softmax_row<T> : softmax_row<T>)(call.in<T>(0) + at, width, call.out<T>() + at);
  };
  const auto gradient = [=](Backward& back) {
    back.gradients[0] = softmax_gradient(back.result, back.cotangent, logarithm);
  };
  const Value scores = scores_by_rows(x);
  return narrow(emit(real_op(feature_form(name, x.shape(), 4, 30, 0), x.dtype(), kernel, gradient), {scores}, x.shape(),
                     x.dtype(), scores.live()),
                x.live());
}

/// The loss of each row of `scores`. An id is checked only where it and its scores are live.
[[gnu::cold]] inline Value cross_entropy(Value scores, Value targets, double smoothing) {
  const Index classes = scores.shape()[-1];
  const DType dtype = scores.dtype();
  const auto kernel = [=]<class T>(T, const Call& call) {
    for (Index row = 0; row < call.rows; ++row) {
      const int target = call.in<int>(1)[row];
      if (target < 0 || target >= classes)
        fail("cross_entropy", {"class ", target, " is outside 0 to ", classes - 1, ". If it is padding, mask it."});
      RowSummary<T> unused;
      RowSummary<T>& summary = call.outputs[1] ? call.out<RowSummary<T>>(1)[row] : unused;
      call.out<T>()[row] =
          cross_entropy_row(call.in<T>(0) + row * classes, classes, target, static_cast<T>(smoothing), summary);
    }
  };
  const auto backward_kernel = [=]<class T>(T, const Call& call) {
    for (Index row = 0; row < call.rows; ++row) {
      cross_entropy_gradient_row(call.in<T>(0) + row * classes, classes, call.in<int>(1)[row],
                                 static_cast<T>(smoothing), call.in<RowSummary<T>>(2)[row], call.in<T>(3)[row],
                                 call.out<T>() + row * classes);
    }
  };
  const auto gradient = [=](Backward& back) {
    const Shape shape = back.input(0).shape();
    back.gradients[0] = emit(real_op(feature_form("cross_entropy_gradient", shape, 3, 30, 0), dtype, backward_kernel),
                             {back.input(0), back.input(1), sibling(back.result, 1), back.cotangent}, shape, dtype,
                             back.cotangent.live());
  };
  scores = scores_by_rows(scores);
  targets = restrict(targets, scores.live());
  Form form = feature_form("cross_entropy", scores.shape(), 3, 30);
  form.settings = exact_setting(smoothing);
  const OpPtr op = real_op(form, dtype, kernel, gradient);
  const Value losses = emit(op, {scores, zero_fill(targets)}, targets.shape(), dtype, targets.live());
  emit_sibling(losses, targets.shape() + Shape{RowSummary<float>::kSize}, dtype);
  return losses;
}

}  // namespace detail

/// Over the live entries of an axis.
template <detail::Real T>
Var<T> softmax(const Var<T>& x, int axis = -1) {
  return Var<T>(detail::softmax(x, axis, false));
}

template <detail::Real T>
Var<T> log_softmax(const Var<T>& x, int axis = -1) {
  return Var<T>(detail::softmax(x, axis, true));
}

}  // namespace skipgrad
