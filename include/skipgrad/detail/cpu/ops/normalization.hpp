#pragma once

// The kernels of softmax, cross-entropy and layer normalisation.

#include "skipgrad/detail/cpu/kernels/rows/softmax.hpp"
#include "skipgrad/detail/cpu/kernels/rows/standardize.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/reduction/class_losses.hpp"
#include "skipgrad/detail/primitives/reduction/softmax.hpp"
#include "skipgrad/detail/primitives/reduction/standardize.hpp"

namespace skipgrad::detail {

struct SoftmaxKernel : Softmax {
  static Cost cost(Value result) { return {.flops = 4 * row_size(result), .effort = 30 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  void run(const Call& call) const {
    kernel::softmax_rows<T>(call.rows, call.out_row().size, call.in<T>(0), call.out<T>(), logarithm);
  }
};
SoftmaxKernel kernel_for(const Softmax&);

struct SoftmaxGradientKernel : SoftmaxGradient {
  static Cost cost(Value result) { return {.flops = 4 * row_size(result), .effort = 20 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 1}; }

  template <class T>
  void run(const Call& call) const {
    kernel::softmax_gradient_rows<T>(call.rows, call.out_row().size, call.in<T>(0), call.in<T>(1), call.out<T>(),
                                     logarithm);
  }
};
SoftmaxGradientKernel kernel_for(const SoftmaxGradient&);

/// The targets are input 1, and the scores input 0.
inline void check_classes(const Call& call) {
  const Index classes = call.in_row(0).size;
  for (const int target : std::span(call.in<int>(1), call.rows)) {
    if (target < 0 || target >= classes)
      fail(CrossEntropy::kName, {"class ", target, " is outside 0 to ", classes - 1, ". If it is padding, mask it."});
  }
}

struct OverClassesKernel : OverClasses {
  explicit OverClassesKernel(Value result) : OverClasses(result.as<OverClasses>()) {}
  static Cost cost(Value result) { return {.flops = 3 * row_size(result, 0), .effort = 30 * row_size(result, 0)}; }

  template <class T>
  ClassRows<T> rows(const Call& call) const {
    return {call.rows, call.in_row(0).size, call.in<T>(0), call.in<int>(1), static_cast<T>(smoothing)};
  }
};

struct CrossEntropyKernel : OverClassesKernel {
  using OverClassesKernel::OverClassesKernel;
  static_assert(RowSummary<float>::kSize == CrossEntropy::kSummarySize);

  template <class T>
  void run(const Call& call) const {
    check_classes(call);
    kernel::cross_entropy_rows<T>(rows<T>(call), call.out<T>(), call.out<RowSummary<T>>(1));
  }
};
CrossEntropyKernel kernel_for(const CrossEntropy&);

struct CrossEntropyGradientKernel : OverClassesKernel {
  using OverClassesKernel::OverClassesKernel;

  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  void run(const Call& call) const {
    kernel::cross_entropy_gradient_rows<T>(rows<T>(call), call.in<RowSummary<T>>(2), call.in<T>(3), call.out<T>());
  }
};
CrossEntropyGradientKernel kernel_for(const CrossEntropyGradient&);

struct WeightedClassesKernel {
  static Cost cost(Value result) { return {.flops = 6 * row_size(result, 0), .effort = 30 * row_size(result, 0)}; }

  template <class T>
  static WeightedRows<T> rows(const Call& call) {
    return {call.rows, call.in_row(0).size, call.in<T>(0), call.in<int>(1), call.in<T>(2)};
  }
};

struct ClassLossesKernel : WeightedClassesKernel {
  static_assert(WeightedSummary<float>::kSize == ClassLosses::kSummarySize);

  static Execution execution(Value /*result*/) { return {.writes = 3}; }

  template <class T>
  static void run(const Call& call) {
    check_classes(call);
    kernel::class_losses_rows<T>(rows<T>(call), call.out<T>(), call.out<T>(1), call.out<WeightedSummary<T>>(2));
  }
};
ClassLossesKernel kernel_for(const ClassLosses&);

struct ClassLossesGradientKernel : WeightedClassesKernel {
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  static void run(const Call& call) {
    kernel::class_losses_gradient_rows<T>(rows<T>(call), call.in<WeightedSummary<T>>(3), call.in<T>(4), call.in<T>(5),
                                          call.out<T>());
  }
};
ClassLossesGradientKernel kernel_for(const ClassLossesGradient&);

struct ClassWeightsGradientKernel {
  static Cost cost(Value result) { return {.flops = 4 * row_size(result, 0)}; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  template <class T>
  static void run(const Call& call) {
    const Index classes = call.out_row().size;
    zero_bytes(call.outputs[0], call.out_row().bytes);
    // Threads share out the classes, so each sum is in the order of the rows.
    call.threads.split(classes, kAlignment, static_cast<double>(call.rows * classes * 8), [&](Range part, int) {
      for (Index row = 0; row < call.rows; ++row) {
        kernel::add_class_weights_gradient<T>(call.in<T>(0) + row * classes + part.begin, part.size(),
                                              call.in<WeightedSummary<T>>(1)[row].softmax, call.in<T>(2)[row],
                                              call.out<T>() + part.begin);
      }
    });
  }
};
ClassWeightsGradientKernel kernel_for(const ClassWeightsGradient&);

struct StandardizingKernel : Standardizing {
  explicit StandardizingKernel(Value result) : Standardizing(result.as<Standardizing>()) {}
  static Cost cost(Value result) { return {.flops = 8 * row_size(result), .effort = 4 * row_size(result)}; }

  template <class T>
  StandardRows<T> rows(const Call& call) const {
    return {call.rows, call.out_row().size, centres, call.in<T>(0), call.in<T>(1)};
  }
};

struct StandardizeKernel : StandardizingKernel {
  using StandardizingKernel::StandardizingKernel;
  static_assert(RowScaling<float>::kSize == Standardize::kScalingSize);

  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  void run(const Call& call) const {
    kernel::standardize_rows<T>(rows<T>(call), static_cast<T>(eps), call.in<T>(2), call.out<T>(),
                                call.out<RowScaling<T>>(1));
  }
};
StandardizeKernel kernel_for(const Standardize&);

struct StandardizeGradientKernel : StandardizingKernel {
  using StandardizingKernel::StandardizingKernel;

  static Execution execution(Value /*result*/) { return {.overwrites = 3}; }

  template <class T>
  void run(const Call& call) const {
    kernel::standardize_gradient_rows<T>(rows<T>(call), call.in<RowScaling<T>>(2), call.in<T>(3), call.out<T>(),
                                         call.out<T>(1));
  }
};
StandardizeGradientKernel kernel_for(const StandardizeGradient&);

}  // namespace skipgrad::detail
