#pragma once

// Reductions that need the largest live entry, and others built on reductions.

#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/custom.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/random.hpp"
#include "skipgrad/ops/reduce.hpp"

namespace skipgrad {
namespace detail {

/// Over the last axis of [rows, length]. Inputs: the values, and which are live. NaN wins, and of equals the first.
class Extreme : public Op {
 public:
  Extreme(const Shape& shape, DType dtype, bool largest, bool position)
      : Op({.name = position ? (largest ? "argmax" : "argmin") : (largest ? "max" : "min"),
            .row_axes = shape.rank() - 1,
            .flops = shape[-1],
            .effort = 30 * shape[-1],
            .constant = true}),
        dtype_(dtype),
        largest_(largest),
        position_(position) {}

  void run(const Call& call) const override {
    with_number(dtype_, [&]<class T>(T) {
      for (Index row = 0, length = form().flops; row < call.rows; ++row) {
        const T* in = call.in<T>(0) + row * length;
        Index best = -1;
        for (Index i = 0; i < length && (best < 0 || !std::isnan(in[best])); ++i) {
          if (call.in<bool>(1)[row * length + i] && (best < 0 || !(largest_ ? in[i] <= in[best] : in[i] >= in[best])))
            best = i;
        }
        position_ ? void(call.out<int>()[row] = static_cast<int>(best))
                  : void(call.out<T>()[row] = best < 0 ? 0 : in[best]);
      }
    });
  }

 private:
  DType dtype_;
  bool largest_;
  bool position_;
};

/// In the shape `reduced.kept`, with no gradient. A position counts through all the reduced axes.
[[gnu::cold]] inline Value extreme(Value x, const Reduced& reduced, bool largest, bool position) {
  List<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  const auto kept = static_cast<int>(
      std::stable_partition(order.begin(), order.end(), [&](int axis) { return !reduced.reduces[axis]; }) -
      order.begin());
  x = permute(x, order);
  x = reshape(x, x.shape().before(kept) + Shape{x.shape().from(kept).size()});
  const Value found = emit(make_op<Extreme>(x.shape(), x.dtype(), largest, position), {x, spread(x.live(), x.shape())},
                           x.shape().without(-1), position ? DType::i32 : x.dtype(), live_rows(x, kept));
  return reshape(found, reduced.kept);
}

/// Equal extremes share the gradient.
[[gnu::cold]] inline Value reduce_to_extreme(Value x, const Axes& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "max" : "min", x.shape(), axes, keepdim);
  const Value found = extreme(x, reduced, largest, false);
  const auto gradient = [=](Backward& back) {
    const Value winners =
        restrict(x, ~raw_mask(largest ? compare<std::less<>>(x, found) : compare<std::less<>>(found, x)));
    const Value share = back.cotangent / count_live(winners, reduced.kept, x.dtype());
    back.gradients[0] = restrict(expand(share, x.shape()), winners.live());
  };
  return reduced.finish(with_gradient(largest ? "max" : "min", {x}, found, gradient));
}

[[gnu::cold]] inline Value position_of_extreme(Value x, const Axes& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "argmax" : "argmin", x.shape(), axes, keepdim);
  return reduced.finish(extreme(x, reduced, largest, true));
}

/// What to take off `x` so that its exponentials stay in range: the largest entry, but finite. It has no gradient.
[[gnu::cold]] inline Value finite_top(Value x, const Reduced& reduced) {
  const double most = x.dtype() == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Value top = extreme(x, reduced, true, false);
  const Value raised = binary<Bound<true>>(top, scalar(x.dtype(), -most));
  return binary<Bound<false>>(raised, scalar(x.dtype(), most));
}

/// Over nothing but minus infinity a sum of exponentials is 0, and no entry has a share in it.
struct LogOfTotal : Log {
  static constexpr const char* kName = "logsumexp";
  static constexpr const char* kSlopeName = "logsumexp_gradient";
  static auto slope(auto g, auto total) { return ZeroWhereZero::value(g / total, total); }
};

[[gnu::cold]] inline Value logsumexp(Value x, const Reduced& reduced) {
  const Value shift = finite_top(x, reduced);
  return reduced.finish(unary<LogOfTotal>(sum_to(unary<Exp>(x - shift), reduced.kept)) + shift);
}

/// From a sum of squares, the power of two by which to scale the entries so that it neither overflows nor underflows.
struct NormScale {
  static constexpr const char* kName = "norm_scale";
  template <class T>
  static Vec<T> value(Vec<T> squares, Vec<T> one) {
    constexpr auto kFar = static_cast<T>(sizeof(T) == 4 ? 0x1p90 : 0x1p700);
    constexpr auto kSmall = static_cast<T>(sizeof(T) == 4 ? 0x1p-70 : 0x1p-800);
    return xsimd::select(squares > Vec<T>(std::numeric_limits<T>::max()), Vec<T>(1 / kFar),
                         xsimd::select(squares < Vec<T>(kSmall), Vec<T>(kFar), one));
  }
};

[[gnu::cold]] inline Value norm(Value x, const Reduced& reduced) {
  const auto squares = [&](Value entries) { return sum_to(unary<Square>(entries), reduced.kept); };
  const Value scale = binary<NormScale>(squares(x), scalar(x.dtype(), 1));
  const auto gradient = [](Backward& back) {
    back.gradients[0] = zero_where_zero(back.input(0) / back.result * back.cotangent, back.result);
  };
  return reduced.finish(with_gradient("norm", {x}, unary<Sqrt>(squares(x * scale)) / scale, gradient));
}

}  // namespace detail

template <detail::Number T>
Var<T> max(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return Var<T>(detail::reduce_to_extreme(x, axes, keepdim, true));
}

template <detail::Number T>
Var<T> min(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return Var<T>(detail::reduce_to_extreme(x, axes, keepdim, false));
}

/// Over several axes, or by default all, the position counts through them in row-major order.
template <detail::Number T>
Var<int> argmax(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return Var<int>(detail::position_of_extreme(x, axes, keepdim, true));
}

template <detail::Number T>
Var<int> argmin(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return Var<int>(detail::position_of_extreme(x, axes, keepdim, false));
}

/// The Euclidean length, even if the squares are out of range. Its gradient at zero is zero.
template <detail::Real T>
Var<T> norm(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return Var<T>(detail::norm(x, detail::Reduced("norm", x.shape(), axes, keepdim)));
}

/// Over nothing but minus infinity it is minus infinity, with a gradient of zero.
template <detail::Real T>
Var<T> logsumexp(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return Var<T>(detail::logsumexp(x, detail::Reduced("logsumexp", x.shape(), axes, keepdim)));
}

/// Divides by the number of live entries less `correction`.
template <detail::Real T>
Var<T> var(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, double correction = 1) {
  const detail::Reduced reduced("var", x.shape(), axes, keepdim);
  const Var<T> squares(detail::sum_to(square(Var<T>(detail::centred(x, axes))), reduced.kept));
  const Var<T> count(detail::count_live(x, reduced.kept, detail::dtype_of<T>));
  return Var<T>(reduced.finish(squares / maximum(count - correction, 0)));
}

/// Draws a class for each row of unnormalised log-probabilities, from those that are live. NaN is an error.
template <detail::Real T>
Var<int> categorical(const Var<T>& scores) {
  const Var<T> uniform = clamp(rand<T>(scores.shape()), std::numeric_limits<T>::min(), 1);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Var<T> valid(detail::checked("categorical", scores, {"a score", -kInfinity, kInfinity}));
  // Beside large scores the noise would round away.
  const Var<T> top(detail::finite_top(valid, detail::Reduced("categorical", scores.shape(), -1, true)));
  return argmax(valid - top - log(-log(uniform)), -1);
}

}  // namespace skipgrad
