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
      : Op({.name = position ? "argmax" : "max",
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
  return reduced.finish(with_gradient("max", {x}, found, gradient));
}

[[gnu::cold]] inline Value position_of_extreme(Value x, const Axes& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "argmax" : "argmin", x.shape(), axes, keepdim);
  return reduced.finish(extreme(x, reduced, largest, true));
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

template <detail::Real T>
Var<T> logsumexp(const Var<T>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduced reduced("logsumexp", x.shape(), axes, keepdim);
  const Var<T> top(detail::extreme(x, reduced, true, false));
  const Var<T> shift = clamp(top, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  return Var<T>(reduced.finish(log(Var<T>(detail::sum_to(exp(x - shift), reduced.kept))) + shift));
}

/// Divides by the number of live entries less `correction`.
template <detail::Real T>
Var<T> var(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, double correction = 1) {
  const detail::Reduced reduced("var", x.shape(), axes, keepdim);
  const Var<T> squares(detail::sum_to(square(x - mean(x, axes, true)), reduced.kept));
  const Var<T> count(detail::count_live(x, reduced.kept, detail::dtype_of<T>));
  return Var<T>(reduced.finish(squares / maximum(count - correction, 0)));
}

/// Draws a class for each row of unnormalised log-probabilities, from those that are live.
template <detail::Real T>
Var<int> categorical(const Var<T>& scores) {
  const Var<T> uniform = clamp(rand<T>(scores.shape()), std::numeric_limits<T>::min(), 1);
  return argmax(scores - log(-log(uniform)), -1);
}

}  // namespace skipgrad
