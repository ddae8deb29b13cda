#pragma once

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/exponentials.hpp"

namespace skipgrad::detail {

namespace formula {

/// From a probability and a target. The bounds on the logarithms and on the gradient are PyTorch's.
struct BinaryCrossEntropy {
  template <class T>
  static Vec<T> value(Vec<T> p, Vec<T> target) {
    return (target - T{1}) * math::at_least(Log1p::value(-p), T{-100}) -
           target * math::at_least(Log::value(p), T{-100});
  }
};

struct BinaryCrossEntropyDerivative {
  template <class T>
  static Vec<T> value(Vec<T> p, Vec<T> target) {
    return divided(p - target, math::at_least(p * (T{1} - p), static_cast<T>(1e-12)));
  }
};

/// From a logit and a target. Each sign has its own form, so that nothing cancels when a confident prediction is right.
struct LogitCrossEntropy {
  template <class T>
  static Vec<T> value(Vec<T> x, Vec<T> target) {
    const Vec<T> miss = xsimd::select(x > Vec<T>(T{0}), T{1} - target, -target);
    return Softplus::value(-xsimd::abs(x)) + ZeroWhereZero::value(x * miss, miss);
  }
};

struct LogitCrossEntropyDerivative {
  template <class T>
  static Vec<T> value(Vec<T> x, Vec<T> target) {
    const Vec<T> doubt = math::sigmoid(-xsimd::abs(x));
    return xsimd::select(x > Vec<T>(T{0}), (T{1} - target) - doubt, doubt - target);
  }
};

/// A lower bound that the gradient passes.
struct LeastVariance {
  double setting;
  template <class T>
  Vec<T> value(Vec<T> variance) const {
    return math::at_least(variance, static_cast<T>(setting));
  }
  static auto derivative(auto g, auto /*result*/) { return g; }
};

}  // namespace formula

SKIPGRAD_FORMULA(BinaryCrossEntropy);
SKIPGRAD_FORMULA(BinaryCrossEntropyDerivative);
SKIPGRAD_FORMULA(LogitCrossEntropy);
SKIPGRAD_FORMULA(LogitCrossEntropyDerivative);
SKIPGRAD_FORMULA(LeastVariance);

}  // namespace skipgrad::detail
