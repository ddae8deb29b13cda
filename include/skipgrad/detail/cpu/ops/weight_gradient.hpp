#pragma once

// The kernels that sum a weight's gradient, as one tall GEMM.

#include <atomic>
#include <span>

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/ops/effects.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"

namespace skipgrad::detail {

/// The columns that a right operand takes as panels.
inline Index outer_width(Value right) { return round_up(right.shape()[-1], panel_sizes(DType::f32).lanes); }

inline Index outer_scratch_bytes(DType dtype, Index width) {
  return with_real(dtype, [&]<class T>(T) { return kernel::outer_scratch<T>(width); });
}

/// The sum of left[i]' x right[i] over rows. Inputs: the left operand, and one or more right ones.
struct OuterSumKernel {
  static constexpr int kMostTargets = AddWeightGradients::kMostTargets;

  /// Where a gradient goes.
  struct Target {
    std::byte* data;
    bool adds;
  };
  using Targets = std::array<Target, kMostTargets>;

  bool skips_zeros;

  static Cost cost(Value result) {
    Cost cost;
    for (int i = 1; i < result.input_count(); ++i) cost.flops += 2 * row_size(result, 0) * row_size(result, i);
    return cost;
  }

  /// The scratch holds the sums of the left operand's rows, and then the kernel's own.
  static Execution execution(Value result) {
    Index width = 0;
    for (int i = 1; i < result.input_count(); ++i) width += outer_width(result.input(i));
    const Index sums = round_up(row_size(result, 0) * bytes_of(result.dtype()), kAlignment);
    return {.scratch = sums + outer_scratch_bytes(result.dtype(), width), .unsplit = true, .fetches = true};
  }

  /// Returns whether the gradients that it began are finite, if it `checks`: that is cheap while they are in the cache.
  template <class T>
  bool sum(const Call& call, std::span<const Target> weights, std::span<const Target> biases, bool checks) const {
    const Index height = call.in_row(0).size;
    Index width = 0;
    for (int i = 0; i < std::ssize(weights); ++i) width += call.in_row(i + 1).size;
    std::atomic<bool> finite{true};
    call.pool->split(height, kernel::panel_sizes<T>().lanes, static_cast<double>(2 * call.rows * height * width),
                     [&](Range part, int worker) {
                       std::array<OuterSide<T>, kMostTargets> sides;
                       for (int i = 0; i < std::ssize(weights); ++i) {
                         const Index own = call.in_row(i + 1).size;
                         sides[i] = {call.in<T>(i + 1), own, reinterpret_cast<T*>(weights[i].data) + part.begin * own,
                                     weights[i].adds};
                         if (skips_zeros && own > 0)
                           sides[i].zero_rows = kernel::leading_zeros<T>(sides[i].right, call.rows * own) / own;
                       }
                       T* sums = call.scratch<T>(worker);
                       zero_bytes(sums, part.size() * Index{sizeof(T)});
                       Lookahead ahead;
                       ahead.push_share(*call.upcoming, part.begin, part.end, height);
                       call.gemm<T>().sum_outer_products({.rows = call.rows,
                                                          .height = part.size(),
                                                          .left = call.in<T>(0) + part.begin,
                                                          .left_stride = height,
                                                          .sides = {sides.data(), weights.size()},
                                                          .left_sums = biases.empty() ? nullptr : sums},
                                                         sums + round_up(height, kAlignment / Index{sizeof(T)}), ahead);
                       for (const Target& bias : biases) {
                         T* total = reinterpret_cast<T*>(bias.data) + part.begin;
                         add_or_copy(bias.adds, total, sums, part.size());
                       }
                       for (std::size_t i = 0; checks && i < weights.size(); ++i) {
                         if (!sides[i].add && !kernel::are_finite<T>(sides[i].out, part.size() * sides[i].width))
                           finite = false;
                       }
                     });
    return finite;
  }
};

struct WeightGradientKernel : OuterSumKernel {
  explicit WeightGradientKernel(Value result) : OuterSumKernel{result.as<WeightGradient>().skips_zeros} {}

  template <class T>
  void run(const Call& call) const {
    const Target result{call.outputs[0], false};
    sum<T>(call, {&result, 1}, {}, false);
  }
};
WeightGradientKernel kernel_for(const WeightGradient&);

struct AddWeightGradientsKernel : OuterSumKernel {
  [[gnu::cold]] explicit AddWeightGradientsKernel(Value result)
      : OuterSumKernel{result.as<AddWeightGradients>().skips_zeros} {
    for (const SlotId id : result.as<AddWeightGradients>().weights) weights.push_back(&graph().slot(id));
    for (const SlotId id : result.as<AddWeightGradients>().biases) biases.push_back(&graph().slot(id));
  }

  template <class T>
  void run(const Call& call) const {
    const auto open = [](const auto& slots, Targets& targets) {
      for (int i = 0; i < slots.size(); ++i) {
        targets[i].adds = slots[i]->gradient.open_whole();
        targets[i].data = slots[i]->gradient.data();
      }
      return std::span(targets).first(slots.size());
    };
    Targets of_weights;
    Targets of_biases;
    const auto opened = open(weights, of_weights);
    const bool finite = sum<T>(call, opened, open(biases, of_biases), true);
    for (int i = 0; i < weights.size(); ++i) {
      if (finite && !of_weights[i].adds) weights[i]->gradient.vouch_finite();
    }
  }
  ShortList<Slot*, kMostTargets> weights{};
  ShortList<Slot*, kMostTargets> biases{};
};
AddWeightGradientsKernel kernel_for(const AddWeightGradients&);

}  // namespace skipgrad::detail
