#pragma once

#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

/// [outer, length, inner, width] to [outer, 1, inner, width]. It sums the stored rows in chunks, as `sum_rows` does.
struct SumAcrossRowsKernel {
  Index length;
  Index inner;

  [[gnu::cold]] explicit SumAcrossRowsKernel(Value result) {
    const int axes = result.node().row_axes;
    const int end = result.as<SumAcrossRows>().end;
    length = result.input(0).shape().before(end).size() / result.shape().before(end).size();
    inner = result.shape().before(axes).from(end).size();
  }

  Cost cost(Value result) const { return {.effort = length * row_size(result)}; }
  static Execution execution(Value result) {
    return {.scratch = row_size(result) * bytes_of(result.dtype()), .counts_bytes = true};
  }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    const Index bytes = call.out_row().bytes;
    const auto add_to = kernel::add_to<T>.pointer();
    T* const chunk = call.scratch<T>();
    Index all_terms = 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      T* const total = call.out<T>() + i * width;
      zero_bytes(total, bytes);
      zero_bytes(chunk, bytes);
      Index terms = 0;
      for (Index k = 0, at = row / inner * length * inner + row % inner; k < length; ++k, at += inner) {
        const std::byte* term = call.lookups[0].find(step, at * bytes);
        if (!term) continue;
        add_to(chunk, reinterpret_cast<const T*>(term), width);
        if (++terms % kSumChunk == 0) kernel::add_chunks<T>(total, chunk, width);
      }
      kernel::add_chunks<T>(total, chunk, width);
      all_terms += terms;
    });
    *call.flops += all_terms * width;
    *call.bytes += (all_terms + call.rows) * bytes;
  }
};
SumAcrossRowsKernel kernel_for(const SumAcrossRows&);

}  // namespace skipgrad::detail
