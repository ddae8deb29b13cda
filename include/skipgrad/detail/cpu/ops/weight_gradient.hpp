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

  /// A small gradient has too few tiles for many threads. So its rows are summed in stretches, and then those sums in
  /// order. The count does not depend on the threads, so neither do the bits.
  static Index stretches_in(Index rows, Index entries) {
    constexpr Index kMostEntries = Index{128} * 128;
    constexpr Index kShortest = 1024;
    constexpr Index kMost = 32;
    return entries > kMostEntries ? 1 : std::clamp<Index>(rows / kShortest, 1, kMost);
  }

  /// The scratch holds the sums of the left operand's rows, and then the kernel's own. The shared scratch holds the
  /// stretches' sums, each as the gradients of the weights and then of a bias.
  static Execution execution(Value result) {
    const Index height = row_size(result, 0);
    const Index bytes = bytes_of(result.dtype());
    Index width = 0;
    Index packed_width = 0;
    for (int i = 1; i < result.input_count(); ++i) {
      width += row_size(result, i);
      packed_width += outer_width(result.input(i));
    }
    const Node& node = result.node();
    const Index steps = graph().frames[node.is_fold() ? node.inner_frame : node.frame].total_steps;
    const Index stretches = stretches_in(steps * result.input(0).shape().before(node.row_axes).size(), height * width);
    return {.scratch = round_up(height * bytes, kAlignment) + outer_scratch_bytes(result.dtype(), packed_width),
            .shared_scratch = stretches > 1 ? stretches * height * (width + 1) * bytes : 0,
            .unsplit = true,
            .fetches = true};
  }

  /// Returns true if it `checks`, and has seen that the gradients which it began are finite. That is cheap while they
  /// are in the cache.
  template <class T>
  bool sum(const Call& call, std::span<const Target> weights, std::span<const Target> biases, bool checks) const {
    const Index height = call.in_row(0).size;
    Index width = 0;
    for (int i = 0; i < std::ssize(weights); ++i) width += call.in_row(i + 1).size;
    const auto work = static_cast<double>(2 * call.rows * height * width);
    const Index stretches = stretches_in(call.rows, height * width);
    const Tiling tiling(height, width, kernel::panel_sizes<T>(),
                        ceil_div(parts_for(call.threads.count_for(work), height * width), stretches));
    std::atomic<bool> finite{true};
    const auto run_parts = [&](Range parts, int seat) {
      for (Index part = parts.begin; part < parts.end; ++part) {
        const Index stretch = part / tiling.count();
        const Tile tile{{call.rows * stretch / stretches, call.rows * (stretch + 1) / stretches},
                        tiling.down(part % tiling.count()),
                        tiling.across(part % tiling.count())};
        Lookahead ahead;
        ahead.push_share(*call.upcoming, part, part + 1, stretches * tiling.count());
        if (stretches == 1) {
          if (!sum_tile<T>(call, tile, weights, biases, checks, seat, ahead)) finite = false;
          continue;
        }
        const Targets own = targets_of_stretch<T>(call, stretch, height * (width + 1));
        const Target bias{own[0].data + height * width * Index{sizeof(T)}, false};
        sum_tile<T>(call, tile, std::span(own).first(weights.size()), {&bias, biases.empty() ? 0U : 1U}, false, seat,
                    ahead);
      }
    };
    call.threads.split(stretches * tiling.count(), 1, work, run_parts, Cut::fine);
    if (stretches == 1) return finite;
    add_stretches<T>(call, stretches, height * (width + 1), weights, biases);
    return false;
  }

 private:
  /// Each thread gets several tiles if they are so large that packing costs little. A slow core then takes fewer.
  static Index parts_for(Index threads, Index entries) {
    constexpr Index kLargeTile = Index{256} * 256;
    return threads == 1 ? 1 : threads * std::clamp<Index>(entries / (threads * kLargeTile), 1, 4);
  }

  /// Some rows of the operands, and the entries of the gradient that they are summed for. The columns count through all
  /// the right operands.
  struct Tile {
    Range rows;
    Range down;
    Range across;
  };

  /// Cuts a gradient into at most `parts` tiles. Each packs its own columns of both operands, so square ones are best.
  class Tiling {
   public:
    Tiling(Index height, Index width, PanelSizes panel, Index parts) : height_(height), width_(width), panel_(panel) {
      const Index most_down = std::max<Index>(1, ceil_div(height, panel.lanes));
      const Index most_across = std::max<Index>(1, width / panel.columns);
      for (Index down = 1; down <= std::min(parts, most_down); ++down) {
        const Index across = std::min(parts / down, most_across);
        const bool packs_less = down * width + across * height <= down_ * width + across_ * height;
        if (down * across > count() || (down * across == count() && packs_less)) {
          down_ = down;
          across_ = across;
        }
      }
    }

    Index count() const { return down_ * across_; }
    Range down(Index tile) const { return share(height_, panel_.lanes, tile / across_, down_); }
    Range across(Index tile) const { return share(width_, panel_.columns, tile % across_, across_); }

   private:
    static Range share(Index size, Index grain, Index part, Index parts) {
      const Index grains = ceil_div(size, grain);
      return {grains * part / parts * grain, std::min(size, grains * (part + 1) / parts * grain)};
    }

    Index height_;
    Index width_;
    PanelSizes panel_;
    Index down_ = 1;
    Index across_ = 1;
  };

  template <class T>
  static Targets targets_of_stretch(const Call& call, Index stretch, Index entries) {
    Targets targets{};
    T* at = call.shared_scratch<T>() + stretch * entries;
    for (int i = 1; i < std::ssize(call.types->inputs); ++i) {
      targets[i - 1] = {reinterpret_cast<std::byte*>(at), false};
      at += call.in_row(0).size * call.in_row(i).size;
    }
    return targets;
  }

  template <class T>
  static void add_stretches(const Call& call, Index stretches, Index entries, std::span<const Target> weights,
                            std::span<const Target> biases) {
    const Index height = call.in_row(0).size;
    T* total = call.shared_scratch<T>();
    for (Index i = 1; i < stretches; ++i)
      kernel::add_to<T>(total, total + i * entries, biases.empty() ? entries - height : entries);
    for (int i = 0; i < std::ssize(weights); ++i) {
      add_or_copy(weights[i].adds, reinterpret_cast<T*>(weights[i].data), total, height * call.in_row(i + 1).size);
      total += height * call.in_row(i + 1).size;
    }
    for (const Target& bias : biases) add_or_copy(bias.adds, reinterpret_cast<T*>(bias.data), total, height);
  }

  /// Returns false if it `checks`, and has begun a gradient that is not finite.
  template <class T>
  SKIPGRAD_NOINLINE bool sum_tile(const Call& call, const Tile& tile, std::span<const Target> weights,
                                  std::span<const Target> biases, bool checks, int seat, Lookahead& ahead) const {
    const Index height = call.in_row(0).size;
    ShortList<OuterSide<T>, kMostTargets> sides;
    Index widest = 0;
    for (Index i = 0, start = 0; i < std::ssize(weights); ++i) {
      const Index own = call.in_row(static_cast<int>(i) + 1).size;
      const Range columns{std::max<Index>(0, tile.across.begin - start), std::min(own, tile.across.end - start)};
      start += own;
      widest = std::max(widest, own);
      if (columns.size() <= 0 && tile.across.size() > 0) continue;
      const T* const right = call.in<T>(static_cast<int>(i) + 1) + tile.rows.begin * own;
      const bool may_skip = skips_zeros && own > 0;
      sides.push_back({.right = right + columns.begin,
                       .width = columns.size(),
                       .out = reinterpret_cast<T*>(weights[i].data) + tile.down.begin * own + columns.begin,
                       .add = weights[i].adds,
                       .zero_rows = may_skip ? kernel::leading_zeros<T>(right, tile.rows.size() * own) / own : 0,
                       .stride = own});
    }
    const bool sums_biases = !biases.empty() && tile.across.begin == 0;
    T* const sums = call.scratch<T>(seat);
    zero_bytes(sums, tile.down.size() * Index{sizeof(T)});
    call.gemm<T>().sum_outer_products({.rows = tile.rows.size(),
                                       .height = tile.down.size(),
                                       .left = call.in<T>(0) + tile.rows.begin * height + tile.down.begin,
                                       .left_stride = height,
                                       .sides = {sides.begin(), sides.end()},
                                       .left_sums = sums_biases ? sums : nullptr,
                                       .widest = widest},
                                      sums + round_up(height, kAlignment / Index{sizeof(T)}), ahead);
    for (const Target& bias : sums_biases ? biases : std::span<const Target>())
      add_or_copy(bias.adds, reinterpret_cast<T*>(bias.data) + tile.down.begin, sums, tile.down.size());
    return !checks ||
           all_of(sides, [&](const OuterSide<T>& side) { return side.add || is_finite(side, tile.down.size()); });
  }

  template <class T>
  static bool is_finite(const OuterSide<T>& side, Index height) {
    if (side.width == side.stride) return kernel::are_finite<T>(side.out, height * side.width);
    for (Index row = 0; row < height; ++row) {
      if (!kernel::are_finite<T>(side.out + row * side.stride, side.width)) return false;
    }
    return true;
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
