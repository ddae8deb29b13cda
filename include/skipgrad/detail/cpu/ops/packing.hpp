#pragma once

// Packing weights. A product reads its right operand as panels: see cpu/kernels/gemm/panels.hpp.

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

SKIPGRAD_NOINLINE inline PanelSizes panel_sizes(DType dtype) {
  return with_real(dtype, [&]<class T>(T) { return kernel::panel_sizes<T>(); });
}

inline Stored stored_for(Read read) { return read == Read::panels ? Stored::plain : Stored::transposed; }

/// Null for full precision.
inline const GemmKernels<float>* kernels_for(const MixedPrecision* precision) {
  return precision ? static_cast<const GemmKernels<float>*>(precision->kernels) : nullptr;
}

/// The elements that a weight's panels take.
inline Index panels_size(const Type& weight, Stored stored, const MixedPrecision* precision) {
  const WeightSizes sizes(weight.shape, stored);
  const Index words = precision ? kernels_for(precision)->words_for(sizes.depth) : sizes.depth;
  return panel_sizes(weight.dtype).size(words, sizes.columns);
}

/// The rows of a matrix that is to be packed. A parameter that is still in its file is read a block at a time, so that
/// it is never in memory whole.
struct WeightRows {
  const Slot* parameter = nullptr;  // if it is one
  int input = 0;

  explicit WeightRows(int index) : input(index) {}
  explicit WeightRows(Value weight) : parameter(slot_of(data_of(weight))) {}

  /// Calls `f(rows, data)`, for all the rows at once or for `block` at a time.
  SKIPGRAD_NOINLINE void for_each_block(const Call& call, Range rows, Index block,
                                        Callback<void(Range, const void*)> f) const {
    const Index bytes = (*call.in_row(input).shape)[1] * bytes_of(call.in_row(input).dtype);
    if (call.inputs[input] || !parameter) return f(rows, call.inputs[input] + rows.begin * bytes);
    if (!parameter->is_in_file()) return f(rows, parameter->data() + rows.begin * bytes);
    const Bytes buffer(std::min(block, rows.size()) * bytes);
    for (Index first = rows.begin; first < rows.end; first += block) {
      const Range own{first, std::min(rows.end, first + block)};
      parameter->read_from_file({own.begin * bytes, own.end * bytes}, buffer.data());
      f(own, buffer.data());
    }
  }
};

/// Lays out the `rows` of one of a call's inputs, which must be all of them unless it is stored transposed.
SKIPGRAD_NOINLINE inline void write_panels(const Call& call, const WeightRows& weight, Range rows, Stored stored,
                                           std::byte* to) {
  const RowType& type = call.in_row(weight.input);
  const Index width = (*type.shape)[1];
  const Index panel = panel_sizes(type.dtype).columns;
  const auto work = static_cast<double>(16 * rows.size() * width);
  with_real(type.dtype, [&]<class T>(T) {
    const GemmKernels<T>& gemm = call.gemm<T>();
    T* const out = reinterpret_cast<T*>(to);
    if (stored == Stored::plain) {
      return weight.for_each_block(call, rows, rows.size(), [&](Range /*all*/, const void* data) {
        call.threads.split(width, panel, work, [&](Range part, int) {
          gemm.to_panels(static_cast<const T*>(data) + part.begin, width, rows.size(), part.size(),
                         out + part.begin * gemm.words_for(rows.size()));
        });
      });
    }
    call.threads.split(rows.size(), panel, work, [&](Range part, int) {
      weight.for_each_block(call, {rows.begin + part.begin, rows.begin + part.end}, panel,
                            [&](Range own, const void* data) {
                              gemm.transposed_to_panels(static_cast<const T*>(data), width, own.size(),
                                                        out + (own.begin - rows.begin) * gemm.words_for(width));
                            });
    });
  });
}

struct MakePanels {
  static constexpr const char* kName = "panels";
  static constexpr Traits kTraits{.constant = true, .merges = true, .multiplies = true};
  Stored stored;
  // If it packs only some of a transposed weight's rows.
  Index first = 0;
  Index count = 0;
  SKIPGRAD_ATTRIBUTES(stored, first, count)
};

struct MakePanelsKernel : MakePanels {
  WeightRows weight;

  explicit MakePanelsKernel(Value result) : MakePanels(result.as<MakePanels>()), weight(result.input(0)) {}

  static Cost cost(Value result) { return {.effort = 8 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  void run(const Call& call) const {
    const Range rows{first, count > 0 ? first + count : (*call.in_row(0).shape)[0]};
    for (Index step = 0; step < call.rows; ++step)  // several, if only the weight's mask is in a loop
      write_panels(call, weight, rows, stored, call.outputs[0] + step * call.out_row().bytes);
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
