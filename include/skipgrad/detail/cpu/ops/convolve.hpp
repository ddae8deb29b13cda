#pragma once

// Convolution as a matrix product over patches, which are unfolded a block at a time and never leave the cache.
//
// A patch has 0 for what is dead, which gives NaN opposite a factor that is not finite. Then the sum is done again,
// term by term.

#include "skipgrad/detail/cpu/ops/weight_gradient.hpp"
#include "skipgrad/detail/cpu/ops/windows.hpp"
#include "skipgrad/detail/primitives/window/convolve.hpp"

namespace skipgrad::detail {

struct ConvolutionKernel : Convolution {
  explicit ConvolutionKernel(Value result) : Convolution(result.as<Convolution>()) {}
  Index patch_bytes(DType dtype) const {
    return round_up(block_rows(*this) * (depth() + out) * bytes_of(dtype), kAlignment);
  }
  Cost cost(Value /*result*/) const { return {.flops = 2 * groups * out * depth() / strides()}; }

  template <class T>
  T* patches(const Call& call, int worker = 0) const {
    return reinterpret_cast<T*>(call.scratch<std::byte>(worker) + finder_bytes(*this));
  }

  /// Calls `f(filter, offset in its weights, entry of the source)` for each live term of a row of a block.
  template <class T>
  SKIPGRAD_NOINLINE void for_each_live_term(const Call& call, const TapFinder<T>& finder, Taps<T> block, Index row,
                                            Callback<void(Index, Index, T)> f) const {
    const bool has_flags = call.in_row(kSourceEntries).shape->rank() > 0;
    for (Index tap = 0; tap < block.count; ++tap) {
      if (!block.at(row, tap)) continue;
      const auto* live = has_flags ? reinterpret_cast<const bool*>(finder.seen_row(kSourceEntries, row, tap)) : nullptr;
      for (Index c = 0; c < groups * in; ++c) {
        for (Index filter = c / in * out; filter < (c / in + 1) * out && (!live || live[c]); ++filter)
          f(filter, tap * in + c % in, block.at(row, tap)[c]);
      }
    }
  }

  template <class T>
  void convolve(const Call& call) const {
    const Index width = groups * out;
    const T* const bias = call.in<T>(kBias);
    const Index panels = kernel::panel_sizes<T>().size(depth(), out);
    TapFinder<T> finder(*this, call);
    Lookahead ahead;
    finder.for_each_block([&](Index first, Taps<T> block) {
      T* const result = call.out<T>() + first * width;
      if (is_depthwise()) {
        kernel::weigh_taps<T>(block, call.in<T>(kOwn), bias, result);
        return mend(call, finder, block, result);
      }
      for (Index group = 0; group < groups; ++group) {
        block.channels = {group * in, (group + 1) * in};
        const Product<T> product{.rows = block.rows,
                                 .depth = depth(),
                                 .columns = out,
                                 .left = patches<T>(call),
                                 .left_stride = depth(),
                                 .right = call.in<T>(kOwn) + group * panels,
                                 .start = bias ? bias + group * out : nullptr,
                                 .out = result + group * out,
                                 .out_stride = width};
        if (strides() > 1) {
          multiply_by_taps(call, block, product);
          continue;
        }
        kernel::unfold<T>(block, patches<T>(call));
        call.gemm<T>().multiply(product, ahead);
      }
      mend(call, finder, block, result);
    });
  }

  /// Under a stride most taps of a position see no window, so each tap has a product of its own, for the rows that do.
  template <class T>
  SKIPGRAD_NOINLINE void multiply_by_taps(const Call& call, Taps<T> block, const Product<T>& whole) const {
    const PanelSizes panel = kernel::panel_sizes<T>();
    T* const left = patches<T>(call);
    T* const terms = left + block.rows * in;
    const auto add_to = kernel::add_to<T>.pointer();
    Lookahead ahead;
    for (Index row = 0; row < block.rows; ++row) {
      T* result = whole.out + row * whole.out_stride;
      if (whole.start) {
        copy_bytes(result, whole.start, out * Index{sizeof(T)});
      } else {
        zero_bytes(result, out * Index{sizeof(T)});
      }
    }
    for (Index tap = 0; tap < block.count; ++tap) {
      Index rows = 0;
      for (Index row = 0; row < block.rows; ++row) {
        if (block.at(row, tap))
          copy_bytes(left + rows++ * in, block.at(row, tap) + block.channels.begin, in * Index{sizeof(T)});
      }
      for (Index column = 0; column < out && rows > 0; column += panel.columns) {
        const Index columns = std::min(panel.columns, out - column);
        call.gemm<T>().multiply({.rows = rows,
                                 .depth = in,
                                 .columns = columns,
                                 .left = left,
                                 .left_stride = in,
                                 .right = whole.right + column * depth() + panel.size(tap * in, columns),
                                 .out = terms + column,
                                 .out_stride = out},
                                ahead);
      }
      for (Index row = 0, next = 0; next < rows; ++row) {
        if (block.at(row, tap)) add_to(whole.out + row * whole.out_stride, terms + next++ * out, out);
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

  /// The call's rows are the cotangent's.
  template <class T>
  void sum_weight_gradient(const Call& call) const {
    const Index width = groups * out;
    const T* const g = call.in<T>(kOwn);
    T* const sums = is_depthwise() ? call.shared_scratch<T>() : call.out<T>();
    zero_bytes(sums, call.out_row().bytes);
    const Index lanes = kernel::panel_sizes<T>().lanes;
    call.pool->split(width, groups == 1 || is_depthwise() ? lanes : out,
                     static_cast<double>(2 * call.rows * call.out_row().size), [&](Range filters, int worker) {
                       Lookahead ahead;
                       T* const unfolded = patches<T>(call, worker);
                       TapFinder<T>(*this, call, worker).for_each_block([&](Index first, Taps<T> block) {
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
                                                             unfolded + patch_bytes(dtype_of<T>) / Index{sizeof(T)},
                                                             ahead);
                         }
                       });
                     });
    for (Index i = 0; is_depthwise() && i < width * taps(); ++i)
      call.out<T>()[i] = sums[i % taps() * width + i / taps()];
    if (!all_finite(dtype_of<T>, call.outputs[0], call.out_row().size)) sum_live_weight_terms<T>(call);
  }

  template <class T>
  SKIPGRAD_NOINLINE void sum_live_weight_terms(const Call& call) const {
    zero_bytes(call.outputs[0], call.out_row().bytes);
    TapFinder<T> finder(*this, call);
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

struct ConvolveKernel : ConvolutionKernel {
  using ConvolutionKernel::ConvolutionKernel;

  Execution execution(Value result) const { return {.scratch = finder_bytes(*this) + patch_bytes(result.dtype())}; }

  template <class T>
  void run(const Call& call) const {
    convolve<T>(call);
  }
};
ConvolveKernel kernel_for(const Convolve&);

struct ConvWeightGradientKernel : ConvolutionKernel {
  using ConvolutionKernel::ConvolutionKernel;

  Execution execution(Value result) const {
    return {.scratch = finder_bytes(*this) + patch_bytes(result.dtype()) + outer_scratch_bytes(result.dtype(), depth()),
            .shared_scratch = result.bytes()};
  }

  template <class T>
  void run(const Call& call) const {
    sum_weight_gradient<T>(call);
  }
};
ConvWeightGradientKernel kernel_for(const ConvWeightGradient&);

}  // namespace skipgrad::detail
