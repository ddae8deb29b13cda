#pragma once

// A product reads its right operand as panels: see cpu/kernels/gemm/panels.hpp.

#include "skipgrad/detail/ir/emit.hpp"

namespace skipgrad::detail {

SKIPGRAD_INLINE PanelSizes panel_sizes(DType dtype) {
  return with_real(dtype, [&]<class T>(T) { return kernel::panel_sizes<T>(); });
}

struct WeightSizes {
  Index depth;
  Index columns;
  WeightSizes(const Shape& shape, Stored stored)
      : depth(shape[stored == Stored::plain ? 0 : 1]), columns(shape[stored == Stored::plain ? 1 : 0]) {}
};

inline Stored stored_for(Read read) { return read == Read::panels ? Stored::plain : Stored::transposed; }

/// The elements that a weight's panels take.
SKIPGRAD_FUNC Index panels_size(const Type& weight, Stored stored, const MixedPrecision* precision) {
  const WeightSizes sizes(weight.shape, stored);
  return panel_sizes(weight.dtype)
      .size(precision ? precision->kernels.first.words_for(sizes.depth) : sizes.depth, sizes.columns);
}

/// Lays out the whole of one of a call's inputs.
SKIPGRAD_INLINE void write_panels(const Call& call, int input, Stored stored, std::byte* to) {
  const RowType& weight = call.in_row(input);
  const WeightSizes sizes(*weight.shape, stored);
  const Index depth = sizes.depth;
  call.pool->split(
      sizes.columns, panel_sizes(weight.dtype).columns, static_cast<double>(weight.size * 16), [&](Range part, int) {
        with_real(weight.dtype, [&]<class T>(T) {
          T* out = reinterpret_cast<T*>(to) + part.begin * call.gemm<T>().words_for(depth);
          stored == Stored::plain
              ? call.gemm<T>().to_panels(call.in<T>(input) + part.begin, sizes.columns, depth, part.size(), out)
              : call.gemm<T>().transposed_to_panels(call.in<T>(input) + part.begin * depth, depth, part.size(), out);
        });
      });
}

struct MakePanels {
  static constexpr const char* kName = "panels";
  static constexpr Traits kTraits{.constant = true, .merges = true, .multiplies = true};
  Stored stored;

  std::string describe() const { return stored == Stored::plain ? "" : "transposed"; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  void run(const Call& call) const {
    for (Index step = 0; step < call.rows; ++step)  // several, if only the weight's mask is in a loop
      write_panels(call, 0, stored, call.outputs[0] + step * call.out_row().bytes);
  }
};

}  // namespace skipgrad::detail
