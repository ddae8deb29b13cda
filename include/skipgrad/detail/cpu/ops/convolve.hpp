#pragma once

// Convolution as a matrix product over patches, a block of rows at a time. A wide layer unfolds the patches for a GEMM,
// and they never leave the cache. In a narrow layer that copy would rival the product, so the taps are read directly.
//
// A patch has 0 for what is dead, which gives NaN opposite a factor that is not finite. Then the sum is done again,
// term by term.

#include <numeric>

#include "skipgrad/detail/cpu/kernels/conv/direct.hpp"
#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"
#include "skipgrad/detail/cpu/ops/tap_finder.hpp"
#include "skipgrad/detail/cpu/ops/weight_gradient.hpp"
#include "skipgrad/detail/primitives/window/convolve.hpp"

namespace skipgrad::detail {

struct ConvolutionKernel : Convolution {
  explicit ConvolutionKernel(Value result) : Convolution(result.as<Convolution>()) {}

  Cost cost(Value /*result*/) const { return {.flops = 2 * groups * out * depth() / strides()}; }

  /// Whether it has few enough filters that unfolding would count, and a panel of its weights stays in the cache.
  bool is_narrow() const {
    constexpr Index kMostFilters = 128;
    constexpr Index kMostChannels = 256;
    return out <= kMostFilters && in <= kMostChannels && depth() <= 9 * kMostChannels;
  }

  static bool has_entry_flags(const Call& call) { return call.in_row(kSourceEntries).shape->rank() > 0; }

  /// A thread's scratch starts with a TapFinder's. Then comes this.
  template <class T>
  T* own_scratch(const Call& call, int seat) const {
    return reinterpret_cast<T*>(call.scratch<std::byte>(seat) + finder_bytes(*this));
  }
  template <class T>
  T* own_scratch(const Call& call) const {
    return own_scratch<T>(call, call.threads.seat);
  }
  Index patch_bytes(DType dtype) const { return round_up(block_rows(*this) * depth() * bytes_of(dtype), kAlignment); }
  Index zeros_bytes(DType dtype) const { return round_up(groups * in * bytes_of(dtype), kAlignment); }

  /// Calls `f(filter, offset in its weights, entry of the source)` for each live term of a row of a block.
  template <class T>
  SKIPGRAD_NOINLINE void for_each_live_term(const Call& call, const TapFinder<T>& finder, Taps<T> block, Index row,
                                            Callback<void(Index, Index, T)> f) const {
    for (Index tap = 0; tap < block.count; ++tap) {
      if (!block.at(row, tap)) continue;
      const auto* live =
          has_entry_flags(call) ? reinterpret_cast<const bool*>(finder.seen_row(kSourceEntries, row, tap)) : nullptr;
      for (Index c = 0; c < groups * in; ++c) {
        for (Index filter = c / in * out; filter < (c / in + 1) * out && (!live || live[c]); ++filter)
          f(filter, tap * in + c % in, block.at(row, tap)[c]);
      }
    }
  }
};

struct ConvolveKernel : ConvolutionKernel {
  using ConvolutionKernel::ConvolutionKernel;

  Execution execution(Value result) const {
    const Index lists = 2 * (block_rows(*this) + taps()) * Index{sizeof(Index)};
    const Index direct = zeros_bytes(result.dtype()) + lists;
    return {.scratch = finder_bytes(*this) + std::max(direct, strides() > 1 ? 0 : patch_bytes(result.dtype()))};
  }

  template <class T>
  void run(const Call& call) const {
    constexpr Index kFewestRows = 4;  // a direct tile costs as much with fewer
    const bool gains = is_narrow() && call.rows >= kFewestRows && !call.gemm<T>().stored_depth;
    const bool is_direct = !is_depthwise() && in > 0 && (gains || strides() > 1);
    if (is_direct) zero_bytes(own_scratch<T>(call), zeros_bytes(dtype_of<T>));
    TapFinder<T> finder(*this, call, call.threads.seat, has_entry_flags(call));
    finder.for_each_block([&](Index first, Taps<T> block) {
      T* const result = call.out<T>() + first * groups * out;
      if (is_depthwise()) {
        kernel::weigh_taps<T>(block, call.in<T>(kOwn), call.in<T>(kBias), result);
      } else if (is_direct) {
        multiply_by_phases(call, finder, block, first == 0, result);
      } else {
        multiply_unfolded(call, block, result);
      }
      mend(call, finder, block, result);
    });
  }

  template <class T>
  void multiply_unfolded(const Call& call, Taps<T> block, T* result) const {
    const T* const bias = call.in<T>(kBias);
    const Index panels = kernel::panel_sizes<T>().size(call.gemm<T>().words_for(depth()), out);
    Lookahead ahead;
    for (Index group = 0; group < groups; ++group) {
      block.channels = {group * in, (group + 1) * in};
      kernel::unfold<T>(block, own_scratch<T>(call));
      call.gemm<T>().multiply({.rows = block.rows,
                               .depth = depth(),
                               .columns = out,
                               .left = own_scratch<T>(call),
                               .left_stride = depth(),
                               .right = call.in<T>(kOwn) + group * panels,
                               .start = bias ? bias + group * out : nullptr,
                               .out = result + group * out,
                               .out_stride = groups * out},
                              ahead);
    }
  }

  /// In reverse under a stride most taps of a position see no window. So the rows of each phase have a product of their
  /// own, over the taps of that phase. Otherwise there is only one phase.
  template <class T>
  void multiply_by_phases(const Call& call, const TapFinder<T>& finder, Taps<T> block, bool is_first, T* result) const {
    constexpr Index kDone = -1;
    auto* const tap_phases = reinterpret_cast<Index*>(own_scratch<std::byte>(call) + zeros_bytes(dtype_of<T>));
    Index* const row_phases = tap_phases + block.count;
    Index* const own_taps = row_phases + block.rows;
    Index* const own_rows = own_taps + block.count;
    if (strides() == 1) {
      std::iota(own_rows, own_rows + block.rows, 0);
      std::iota(own_taps, own_taps + block.count, 0);
      return multiply_directly(call, block, {own_rows, own_rows + block.rows}, {own_taps, own_taps + block.count},
                               result);
    }
    for (Index tap = 0; is_first && tap < block.count; ++tap) tap_phases[tap] = finder.phase_of_tap(tap);
    for (Index row = 0; row < block.rows; ++row) row_phases[row] = finder.phase_of_row(row);
    for (Index first = 0; first < block.rows; ++first) {
      const Index phase = row_phases[first];
      if (phase == kDone) continue;
      std::size_t row_count = 0;
      std::size_t tap_count = 0;
      for (Index row = first; row < block.rows; ++row) {
        if (row_phases[row] != phase) continue;
        own_rows[row_count++] = row;
        row_phases[row] = kDone;
      }
      for (Index tap = 0; tap < block.count; ++tap) {
        if (tap_phases[tap] == phase) own_taps[tap_count++] = tap;
      }
      multiply_directly(call, block, {own_rows, row_count}, {own_taps, tap_count}, result);
    }
  }

  template <class T>
  void multiply_directly(const Call& call, Taps<T> block, std::span<const Index> rows, std::span<const Index> own_taps,
                         T* result) const {
    const T* const bias = call.in<T>(kBias);
    const PanelSizes panel = kernel::panel_sizes<T>();
    for (Index group = 0; group < groups; ++group) {
      block.channels = {group * in, (group + 1) * in};
      for (Index column = 0; column < out; column += panel.columns) {
        kernel::multiply_taps<T>({.block = block,
                                  .rows = rows,
                                  .taps = own_taps,
                                  .zeros = own_scratch<T>(call),
                                  .filters = std::min(panel.columns, out - column),
                                  .panel = call.in<T>(kOwn) + group * panel.size(depth(), out) + column * depth(),
                                  .bias = bias ? bias + group * out + column : nullptr,
                                  .out = result + group * out + column,
                                  .out_stride = groups * out});
      }
    }
  }

  template <class T>
  void mend(const Call& call, const TapFinder<T>& finder, Taps<T> block, T* result) const {
    const Index width = groups * out;
    if (all_finite(dtype_of<T>, result, block.rows * width)) return;
    for (Index row = 0; row < block.rows; ++row, result += width) {
      if (all_finite(dtype_of<T>, result, width)) continue;
      for (Index filter = 0; filter < width; ++filter)
        result[filter] = call.inputs[kBias] ? call.in<T>(kBias)[filter] : 0;
      for_each_live_term<T>(call, finder, block, row, [&](Index filter, Index at, T entry) {
        result[filter] += entry * call.in<T>(kWeight)[filter * depth() + at];
      });
    }
  }
};
ConvolveKernel kernel_for(const Convolve&);

/// The call's rows are the cotangent's.
struct ConvWeightGradientKernel : ConvolutionKernel {
  using ConvolutionKernel::ConvolutionKernel;

  /// A direct tile is three channels or more, by vectors of filters that should not be mostly empty.
  bool is_direct(bool has_mixed_precision) const { return is_narrow() && in >= 3 && out > 4 && !has_mixed_precision; }

  Execution execution(Value result) const {
    const DType dtype = result.dtype();
    // Whatever the instruction set, a vector is at most kAlignment bytes.
    const Index packed_row = round_up(out * bytes_of(dtype), kAlignment);
    const Index direct = zeros_bytes(dtype) + block_rows(*this) * packed_row;
    const Index unfolded = patch_bytes(dtype) + outer_scratch_bytes(dtype, depth());
    return {.scratch = finder_bytes(*this) + std::max(direct, unfolded),
            .shared_scratch = is_direct(false) ? groups * depth() * packed_row : result.bytes()};
  }

  template <class T>
  void run(const Call& call) const {
    if (is_direct(call.gemm<T>().stored_depth != nullptr)) {
      sum_directly<T>(call);
    } else {
      sum_by_filters<T>(call);
    }
    if (!all_finite(dtype_of<T>, call.outputs[0], call.out_row().size)) sum_live_weight_terms<T>(call);
  }

  static double work_of(const Call& call) { return static_cast<double>(2 * call.rows * call.out_row().size); }

  /// The sums are kept as each group's [depth, out], packed. A piece of work is one tap of one panel of them.
  template <class T>
  void sum_directly(const Call& call) const {
    const PanelSizes panel = kernel::panel_sizes<T>();
    const Index panels = ceil_div(out, panel.columns);
    const auto sums_of = [&](Index group, Index column) {
      return call.shared_scratch<T>() + group * panel.size(depth(), out) + column * depth();
    };
    zero_bytes(sums_of(0, 0), groups * panel.size(depth(), out) * Index{sizeof(T)});
    call.threads.split(groups * panels * taps(), 1, work_of(call), [&](Range pieces, int seat) {
      T* const zeros = own_scratch<T>(call, seat);
      T* const cotangents = zeros + zeros_bytes(dtype_of<T>) / Index{sizeof(T)};
      zero_bytes(zeros, zeros_bytes(dtype_of<T>));
      TapFinder<T>(*this, call, seat).for_each_block([&](Index first, Taps<T> block) {
        for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
          const Index tap = piece % block.count;
          const Index group = piece / block.count / panels;
          const Index column = piece / block.count % panels * panel.columns;
          const Index filters = std::min(panel.columns, out - column);
          const T* const g = call.in<T>(kOwn) + (first * groups + group) * out + column;
          const bool is_a_panel_already = filters == groups * out && filters % panel.lanes == 0;
          if (!is_a_panel_already && (tap == 0 || piece == pieces.begin))
            kernel::to_panels<T>(g, groups * out, block.rows, filters, cotangents);
          kernel::sum_tap_outer_products<T>(
              {.seen = {block.seen + block.index_of(0, tap), static_cast<std::size_t>(block.rows)},
               .channels = {group * in, (group + 1) * in},
               .zeros = zeros,
               .filters = filters,
               .panel = is_a_panel_already ? g : cotangents,
               .sums = sums_of(group, column) + panel.size(tap * in, filters)});
        }
      });
    });
    for (Index filter = 0; filter < groups * out; ++filter) {
      const Index own = filter % out;
      const Index column = own - own % panel.columns;
      const Index stride = panel.size(1, std::min(panel.columns, out - column));
      copy_strided(call.outputs[0] + filter * depth() * Index{sizeof(T)},
                   reinterpret_cast<const std::byte*>(sums_of(filter / out, column) + own - column), depth(), stride,
                   sizeof(T));
    }
  }

  template <class T>
  void sum_by_filters(const Call& call) const {
    const Index width = groups * out;
    const T* const g = call.in<T>(kOwn);
    T* const sums = is_depthwise() ? call.shared_scratch<T>() : call.out<T>();
    zero_bytes(sums, call.out_row().bytes);
    const Index grain = groups == 1 || is_depthwise() ? kernel::panel_sizes<T>().lanes : out;
    call.threads.split(width, grain, work_of(call), [&](Range filters, int seat) {
      Lookahead ahead;
      T* const unfolded = own_scratch<T>(call, seat);
      TapFinder<T>(*this, call, seat).for_each_block([&](Index first, Taps<T> block) {
        block.channels = filters;
        if (is_depthwise()) return kernel::sum_tap_products<T>(block, g + first * width, width, sums);
        for (Index filter = filters.begin; filter < filters.end; filter += out) {
          block.channels = {filter / out * in, (filter / out + 1) * in};
          kernel::unfold<T>(block, unfolded);
          const OuterSide<T> side{unfolded, depth(), sums + filter * depth(), true};
          call.gemm<T>().sum_outer_products({.rows = block.rows,
                                             .height = std::min(out, filters.size()),
                                             .left = g + first * width + filter,
                                             .left_stride = width,
                                             .sides = {&side, 1}},
                                            unfolded + patch_bytes(dtype_of<T>) / Index{sizeof(T)}, ahead);
        }
      });
    });
    for (Index i = 0; is_depthwise() && i < width * taps(); ++i)
      call.out<T>()[i] = sums[i % taps() * width + i / taps()];
  }

  template <class T>
  SKIPGRAD_NOINLINE void sum_live_weight_terms(const Call& call) const {
    zero_bytes(call.outputs[0], call.out_row().bytes);
    TapFinder<T> finder(*this, call, call.threads.seat, true);
    finder.for_each_block([&](Index first, Taps<T> block) {
      for (Index row = 0; row < block.rows; ++row) {
        const auto* live = reinterpret_cast<const bool*>(finder.own_row(kOwnEntries, row));
        const Index step = (*call.in_row(kOwnEntries).shape)[-1] == 1 ? 0 : 1;
        for_each_live_term<T>(call, finder, block, row, [&](Index filter, Index at, T entry) {
          if (live && live[filter * step])
            call.out<T>()[filter * depth() + at] += entry * call.in<T>(kOwn)[(first + row) * groups * out + filter];
        });
      }
    });
  }
};
ConvWeightGradientKernel kernel_for(const ConvWeightGradient&);

}  // namespace skipgrad::detail
