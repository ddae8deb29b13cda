#pragma once

// The entry-wise losses that have formulas of their own.

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/losses.hpp"
#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/entrywise/bounds.hpp"

namespace skipgrad::detail {

struct BinaryCrossEntropySlope : Binary {
  static constexpr const char* kName = formula::BinaryCrossEntropy::Gradient::kName;

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value p = back.input(0);
    const Value scaled = back.cotangent / maximum(p * (1 - p), scalar(p.dtype(), 1e-12), 1);
    back.give(0, [&] { return scaled * (1 - back.result * (1 - p * 2)); });
    back.give(1, [&] { return -scaled; });
  }
};

struct BinaryCrossEntropy : Binary {
  static constexpr const char* kName = formula::BinaryCrossEntropy::kName;

  SKIPGRAD_COLD static void gradient(Backward& back) {
    using F = formula::BinaryCrossEntropy;
    const Value p = back.input(0);
    back.give(0, [&] { return back.cotangent * binary<F::Gradient, BinaryCrossEntropySlope>(p, back.input(1)); });
    back.give(1, [&] {  // the loss is linear in the target
      const Value at_one = binary<F, BinaryCrossEntropy>(p, scalar(p.dtype(), 1));
      return back.cotangent * (at_one - binary<F, BinaryCrossEntropy>(p, scalar(p.dtype(), 0)));
    });
  }
};

SKIPGRAD_FUNC Value binary_cross_entropy(Value p, Value target) {
  const char* name = BinaryCrossEntropy::kName;
  p = checked(name, restrict(p, target.live()), {"a probability", 0, 1, true});
  target = checked(name, restrict(target, p.live()), {"a target", 0, 1, true});
  return binary<formula::BinaryCrossEntropy, BinaryCrossEntropy>(p, target);
}

struct LogitCrossEntropySlope : Binary {
  static constexpr const char* kName = formula::LogitCrossEntropy::Gradient::kName;

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value x = back.input(0);
    back.give(0, [&] { return back.cotangent * unary<formula::Sigmoid>(x) * unary<formula::Sigmoid>(-x); });
    back.give(1, [&] { return -back.cotangent; });
  }
};

struct LogitCrossEntropy : Binary {
  static constexpr const char* kName = formula::LogitCrossEntropy::kName;

  SKIPGRAD_COLD static void gradient(Backward& back) {
    back.give(0, [&] {
      return back.cotangent *
             binary<formula::LogitCrossEntropy::Gradient, LogitCrossEntropySlope>(back.input(0), back.input(1));
    });
    back.give(1, [&] { return -(back.cotangent * back.input(0)); });
  }
};

SKIPGRAD_FUNC Value logit_cross_entropy(Value logits, Value target) {
  return binary<formula::LogitCrossEntropy, LogitCrossEntropy>(logits, target);
}

/// A variance of at least `eps`, checked where `error` is live.
SKIPGRAD_FUNC Value bounded_variance(Value variance, Value error, double eps) {
  const Allowed allowed{"a variance", 0, std::numeric_limits<double>::infinity(), true};
  return unary<formula::LeastVariance>(checked("gaussian_nll_loss", restrict(variance, error.live()), allowed), eps);
}

}  // namespace skipgrad::detail
