#pragma once

// The entry-wise losses that have formulas of their own.

#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/entrywise/bounds.hpp"

namespace skipgrad::detail {

struct BinaryCrossEntropyDerivative : Binary {
  static constexpr const char* kName = "binary_cross_entropy_gradient";

  static void gradient(Backward& back) {
    const Value p = back.input(0);
    const Value scaled = back.cotangent / maximum(p * (1 - p), scalar(p.dtype(), 1e-12), 1);
    back.give(0, [&] { return scaled * (1 - back.result * (1 - p * 2)); });
    back.give(1, [&] { return -scaled; });
  }
};

struct BinaryCrossEntropy : Binary {
  static constexpr const char* kName = "binary_cross_entropy";

  static void gradient(Backward& back) {
    const Value p = back.input(0);
    back.give(0, [&] { return back.cotangent * binary<BinaryCrossEntropyDerivative>(p, back.input(1)); });
    back.give(1, [&] {  // the loss is linear in the target
      const Value at_one = binary<BinaryCrossEntropy>(p, scalar(p.dtype(), 1));
      return back.cotangent * (at_one - binary<BinaryCrossEntropy>(p, scalar(p.dtype(), 0)));
    });
  }
};

SKIPGRAD_API Value binary_cross_entropy(Value p, Value target) {
  const char* name = BinaryCrossEntropy::kName;
  p = checked(name, restrict(p, target.live()), {"a probability", 0, 1, true});
  target = checked(name, restrict(target, p.live()), {"a target", 0, 1, true});
  return binary<BinaryCrossEntropy>(p, target);
}

struct LogitCrossEntropyDerivative : Binary {
  static constexpr const char* kName = "binary_cross_entropy_with_logits_gradient";

  static void gradient(Backward& back) {
    const Value x = back.input(0);
    back.give(0, [&] { return back.cotangent * sigmoid(x) * sigmoid(-x); });
    back.give(1, [&] { return -back.cotangent; });
  }
};

struct LogitCrossEntropy : Binary {
  static constexpr const char* kName = "binary_cross_entropy_with_logits";

  static void gradient(Backward& back) {
    back.give(0, [&] { return back.cotangent * binary<LogitCrossEntropyDerivative>(back.input(0), back.input(1)); });
    back.give(1, [&] { return -(back.cotangent * back.input(0)); });
  }
};

SKIPGRAD_API Value logit_cross_entropy(Value logits, Value target) { return binary<LogitCrossEntropy>(logits, target); }

/// A lower bound that the gradient passes.
struct LeastVariance : PiecewiseLinear<LeastVariance> {
  static constexpr const char* kName = "least_variance";
  static constexpr const char* kDerivativeName = "least_variance_gradient";
  static constexpr bool kSavesResult = true;
};

inline Value least_variance(Value x, double least) { return unary<LeastVariance>(x, least); }

/// A variance of at least `eps`, checked where `error` is live.
SKIPGRAD_API Value bounded_variance(Value variance, Value error, double eps) {
  const Allowed allowed{"a variance", 0, std::numeric_limits<double>::infinity(), true};
  return least_variance(checked("gaussian_nll_loss", restrict(variance, error.live()), allowed), eps);
}

}  // namespace skipgrad::detail
