#pragma once

// Packing weights. A product reads its right operand as panels: see cpu/kernels/gemm/panels.hpp.

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

SKIPGRAD_NOINLINE inline PanelSizes panel_sizes(DType dtype) {
  return with_real(dtype, [&]<class T>(T) { return kernel::panel_sizes<T>(); });
}

inline Stored stored_for(Read read) { return read == Read::panels ? Stored::plain : Stored::transposed; }

/// The elements that a weight's panels take.
inline Index panels_size(const Type& weight, Stored stored, const MixedPrecision* precision) {
  const WeightSizes sizes(weight.shape, stored);
  const auto* kernels = precision ? static_cast<const GemmKernels<float>*>(precision->kernels) : nullptr;
  return panel_sizes(weight.dtype).size(kernels ? kernels->words_for(sizes.depth) : sizes.depth, sizes.columns);
}

/// Lays out the whole of one of a call's inputs.
SKIPGRAD_NOINLINE inline void write_panels(const Call& call, int input, Stored stored, std::byte* to) {
  const RowType& weight = call.in_row(input);
  const WeightSizes sizes(*weight.shape, stored);
  const Index depth = sizes.depth;
  call.threads.split(
      sizes.columns, panel_sizes(weight.dtype).columns, static_cast<double>(weight.size * 16), [&](Range part, int) {
        with_real(weight.dtype, [&]<class T>(T) {
          T* out = reinterpret_cast<T*>(to) + part.begin * call.gemm<T>().words_for(depth);
          if (stored == Stored::plain) {
            call.gemm<T>().to_panels(call.in<T>(input) + part.begin, sizes.columns, depth, part.size(), out);
          } else {
            call.gemm<T>().transposed_to_panels(call.in<T>(input) + part.begin * depth, depth, part.size(), out);
          }
        });
      });
}

struct MakePanels {
  static constexpr const char* kName = "panels";
  static constexpr Traits kTraits{.constant = true, .merges = true, .multiplies = true};
  Stored stored;
  SKIPGRAD_ATTRIBUTES(stored)
};

struct MakePanelsKernel : MakePanels {
  static Cost cost(Value result) { return {.effort = 8 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  void run(const Call& call) const {
    for (Index step = 0; step < call.rows; ++step)  // several, if only the weight's mask is in a loop
      write_panels(call, 0, stored, call.outputs[0] + step * call.out_row().bytes);
  }
};
MakePanelsKernel kernel_for(const MakePanels&);

/// Lays out the weight of each group as panels; or for a depthwise convolution, all as [taps, channels].
struct ConvPanels {
  static constexpr const char* kName = "conv_panels";
  static constexpr Traits kTraits{.constant = true, .merges = true, .multiplies = true};
  Index groups;
  bool is_depthwise;
  SKIPGRAD_ATTRIBUTES(groups, is_depthwise)
};

struct ConvPanelsKernel : ConvPanels {
  template <class T>
  void run(const Call& call) const {
    const Index depth = (*call.in_row(0).shape)[1];
    const Index out = (*call.in_row(0).shape)[0] / groups;
    for (Index step = 0; step < call.rows; ++step) {
      T* to = call.out<T>() + step * call.out_row().size;
      for (Index i = 0; is_depthwise && i < groups * depth; ++i) to[i % depth * groups + i / depth] = call.in<T>(0)[i];
      for (Index group = 0; !is_depthwise && group < groups; ++group)
        call.gemm<T>().transposed_to_panels(call.in<T>(0) + group * out * depth, depth, out,
                                            to + group * call.out_row().size / groups);
    }
  }
};
ConvPanelsKernel kernel_for(const ConvPanels&);

}  // namespace skipgrad::detail
