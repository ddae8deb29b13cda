#pragma once

// Embedding tables of bf16 or int8. passes/pack_weights.hpp makes both ops.

#include "skipgrad/detail/cpu/ops/indexing.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"

namespace skipgrad::detail {

/// From [count, features] to [count, the words of a narrow row].
struct NarrowTable {
  static constexpr const char* kName = "narrow_table";
  static constexpr Traits kTraits{.constant = true, .merges = true, .multiplies = true};
};

struct NarrowTableKernel {
  WeightRows weight;

  explicit NarrowTableKernel(Value result) : weight(result.input(0)) {}

  static Cost cost(Value result) { return {.effort = 8 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  void run(const Call& call) const {
    const Shape& table = *call.in_row(0).shape;
    const Index words = (*call.out_row().shape)[1];
    call.threads.split(table[0], 1, static_cast<double>(16 * table.size()), [&](Range part, int) {
      weight.for_each_block(call, part, 64, [&](Range rows, const void* data) {
        for (Index i = 0; i < rows.size(); ++i)
          call.gemm<float>().narrow_row(static_cast<const float*>(data) + i * table[1], table[1],
                                        call.out<float>() + (rows.begin + i) * words);
      });
    });
  }
};
NarrowTableKernel kernel_for(const NarrowTable&);

/// Inputs: the ids, and a NarrowTable.
struct LookUpNarrow {
  static constexpr const char* kName = "look_up_narrow";
  static constexpr Traits kTraits{.multiplies = true};
};

struct LookUpNarrowKernel {
  static void run(const Call& call) {
    const Index count = (*call.in_row(1).shape)[0];
    const Index words = (*call.in_row(1).shape)[1];
    const Index size = call.out_row().size;
    for (Index row = 0; row < call.rows; ++row) {
      const Index id = call.in<int>(0)[row];
      check_id(call.name(), id, count);
      const Index coming = call.in<int>(0)[std::min(row + kRowsAhead, call.rows - 1)];
      if (coming >= 0 && coming < count) prefetch_row(call.inputs[1] + coming * words * 4, words * 4);
      call.gemm<float>().widen_row(call.in<float>(1) + id * words, size, call.out<float>() + row * size);
    }
  }
};
LookUpNarrowKernel kernel_for(const LookUpNarrow&);

/// Whether a node can read its parameter piece by piece, from wherever that is.
inline bool packs_in_blocks(Value node) { return node.is<MakePanels>() || node.is<NarrowTable>(); }

}  // namespace skipgrad::detail
