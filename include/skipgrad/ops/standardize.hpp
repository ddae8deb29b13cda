#pragma once

#include "skipgrad/ops/reduce.hpp"
#include "skipgrad/ops/row_kernel.hpp"

namespace skipgrad::detail {

/// (result, its scale, cotangent) to the input's cotangent.
[[gnu::cold]] inline Value standardize_gradient(Value y, Value g) {
  const Index width = y.shape()[-1];
  const auto kernel = [=]<class T>(T, const Call& call) {
    for (Index row = 0; row < call.rows; ++row) {
      const T* result = call.in<T>(0) + row * width;
      const T* in = call.in<T>(2) + row * width;
      const T mean = sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in); }) / static_cast<T>(width);
      const T along = dot(result, in, width) / static_cast<T>(width);
      const T scale = call.in<T>(1)[row];
      for_lanes<T>(width, [&](Lanes<T> lanes) {
        lanes.store(call.out<T>() + row * width, (lanes.load(in) - mean - lanes.load(result) * along) * scale);
      });
    }
  };
  g = fill_rows(g, y.rank() - 1);
  return emit(real_op(feature_form("standardize_gradient", y.shape(), 7, 4, 2), y.dtype(), kernel),
              {y, sibling(y, 1), g}, y.shape(), y.dtype(), g.live());
}

/// Gives the live features of each row mean 0 and variance 1.
[[gnu::cold]] inline Value standardize(Value x, double eps) {
  if (varies_along(x.live(), x.rank() - 1)) {
    x = centred(x, -1);
    return x / unary<Sqrt>(mean(unary<Square>(x), -1, true) + eps);
  }
  const Index width = x.shape()[-1];
  const auto kernel = [=]<class T>(T, const Call& call) {
    for (Index row = 0; row < call.rows; ++row) {
      const T* in = call.in<T>(0) + row * width;
      const T mean = sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in); }) / static_cast<T>(width);
      const T squares = sum_over<T>(width, [&](Lanes<T> lanes) { return Square::value(lanes.load(in, mean) - mean); });
      T variance = squares / static_cast<T>(width);
      T rest = 0;  // of the mean, whose rounding matters only if it dwarfs the spread
      if (mean * mean > 16 * variance) [[unlikely]] {
        rest = sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in, mean) - mean; }) / static_cast<T>(width);
        variance = std::max(variance - rest * rest, T{0});
      }
      const T scale = 1 / std::sqrt(variance + static_cast<T>(eps));
      const Vec<T> shift(-rest * scale);
      for_lanes<T>(width, [&](Lanes<T> lanes) {
        lanes.store(call.out<T>() + row * width, fused_multiply_add(lanes.load(in) - mean, Vec<T>(scale), shift));
      });
      if (call.outputs[1]) call.out<T>(1)[row] = scale;
    }
  };
  const auto gradient = [](Backward& back) { back.gradients[0] = standardize_gradient(back.result, back.cotangent); };
  Form form = feature_form("standardize", x.shape(), 6, 4, 0);
  form.settings = exact_setting(eps);
  const Value y = emit(real_op(form, x.dtype(), kernel, gradient), {x}, x.shape(), x.dtype(), x.live());
  emit_sibling(y, x.shape().without(-1), x.dtype());
  return y;
}

}  // namespace skipgrad::detail
