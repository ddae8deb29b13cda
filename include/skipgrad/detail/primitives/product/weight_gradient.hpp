#pragma once

// A weight's gradient: one tall product over the live rows of every step.

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/primitives/movement/view.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// The columns that a right operand takes as panels.
SKIPGRAD_FUNC Index outer_width(Value right) { return round_up(right.shape()[-1], panel_sizes(DType::f32).lanes); }

SKIPGRAD_FUNC Index outer_scratch_bytes(DType dtype, Index width) {
  return with_real(dtype, [&]<class T>(T) { return kernel::outer_scratch<T>(width); });
}

/// The sum of left[i]' x right[i] over rows. Inputs: the left operand, and one or more right ones.
struct SumOfOuter {
  static constexpr int kMostTargets = kMaxOperands - 1;  // of each kind

  /// Where a gradient goes.
  struct Target {
    std::byte* data;
    bool adds;
  };
  using Targets = std::array<Target, kMostTargets>;

  bool skips_zeros = false;  // that a right operand starts with, as a carry may

  std::string describe() const { return skips_zeros ? "skips zeros" : ""; }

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
                                                          sums + round_up(height, kAlignment / Index{sizeof(T)}),
                                                          ahead);
                       for (const Target& bias : biases) {
                         T* total = reinterpret_cast<T*>(bias.data) + part.begin;
                         bias.adds ? kernel::add_to<T>(total, sums, part.size())
                                   : copy_bytes(total, sums, part.size() * Index{sizeof(T)});
                       }
                       for (std::size_t i = 0; checks && i < weights.size(); ++i) {
                         if (!sides[i].add && !kernel::are_finite<T>(sides[i].out, part.size() * sides[i].width))
                           finite = false;
                       }
                     });
    return finite;
  }
};

Value linear(Value x, Value weight, Stored stored, Value addend);

struct WeightGradient : SumOfOuter {
  static constexpr const char* kName = "weight_gradient";
  static constexpr Traits kTraits{.role = Role::fold, .multiplies = true};

  template <class T>
  void run(const Call& call) const {
    const Target result{call.outputs[0], false};
    sum<T>(call, {&result, 1}, {}, false);
  }

  static int source_axis(Value result, int input, int axis) {
    return input == axis ? result.input(input).rank() - 1 : -1;
  }
  static bool mixes(Value result, int input, int axis) { return axis < result.input(input).rank() - 1; }

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const auto rows = [&](int input) { return restrict(back.input(input), back.result.node().exact_rows); };
    const Value g = fill_rows(back.cotangent, 0);
    back.give(0, [&] { return linear(rows(1), g, Stored::transposed, {}); });
    back.give(1, [&] { return linear(rows(0), g, Stored::plain, {}); });
  }
};

/// What fusion makes of those: it has a right operand for each of the `weights`, and adds to their gradients. It adds
/// the sum of the left operand's rows to those of the `biases`.
struct AddWeightGradients : SumOfOuter {
  static constexpr const char* kName = "add_weight_gradients";
  static constexpr Traits kTraits{.role = Role::sink, .multiplies = true};
  ShortList<Slot*, kMostTargets> weights{};  // their leaves keep them alive
  ShortList<Slot*, kMostTargets> biases{};

  std::string describe() const {
    std::string text = "to";
    for (const auto& slots : {weights, biases}) {
      for (const Slot* slot : slots) text += join({" ", slot->name});
    }
    return text;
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
};

/// Adds the fold that sums the gradient of a weight, out to `frame`. The cotangent `g` is one of the `operands`, and is
/// live on whole rows of `row_axes` axes.
SKIPGRAD_FUNC Value emit_weight_fold(const Op& op, const Type& weight, const Operands& operands, Value g, int row_axes,
                                     Id frame) {
  return emit(op, weight,
              {.operands = operands,
               .live = any_step(live_rows(g, 0), g.frame(), frame),
               .row_axes = row_axes,
               .frame = frame,
               .exact_rows = g.live(),
               .inner_frame = g.frame()});
}

SKIPGRAD_FUNC Value weight_gradient(const Op& op, const Operands& operands, Value g, Value weight) {
  return emit_weight_fold(op, weight.type(), operands, g, g.rank() - 1,
                          partial_frame(g.frame(), gradient_frame(weight)));
}

}  // namespace skipgrad::detail
