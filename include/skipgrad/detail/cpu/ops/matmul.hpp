#pragma once

// The kernel of a product with one matrix, and of its epilogue.

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/primitives/entrywise/activations.hpp"

namespace skipgrad::detail {

struct MatmulKernel : Matmul {
  // A ReLU is applied to each tile in registers, and any other epilogue to each part while that is in the cache.
  bool relu;
  std::optional<Formula> formula;
  bool takes_saved;  // the formula is a derivative, whose other operand is one more input

  [[gnu::cold]] explicit MatmulKernel(Value result)
      : Matmul(result.as<Matmul>()),
        relu(epilogue && epilogue->is<Relu>() && !saves_product),
        takes_saved(epilogue && epilogue->traits().formula == Takes::cotangent) {
    if (epilogue && !relu) formula = formula_of(*epilogue, result.dtype());
  }

  static Cost cost(Value result) { return {.flops = 2 * row_size(result, 0) * row_size(result)}; }

  static Execution execution(Value result) {
    return {.overwrites = result.as<Matmul>().addend == Addend::rows ? 2 : -1,
            .unsplit = true,
            .takes_blocks = true,
            .fetches = true};
  }

  template <class T>
  void run(const Call& call) const {
    const Index depth = call.in_row(0).size;
    const Index columns = call.out_row().size;
    const Range all_rows{0, call.rows};
    const Range all_columns{0, columns};
    if (skips_zeros && is_zero<T>(call)) {
      *call.flops -= 2 * call.rows * depth * columns;
      if (addend == Addend::none || epilogue || call.inputs[2] != call.outputs[0])
        run_part<T>(call, all_rows, all_columns, depth);
      return;
    }
    const auto work = static_cast<double>(call.rows * (2 * depth * columns + 8 * (depth + columns)));
    if (!call.threads.would_split(work)) return run_part<T>(call, all_rows, all_columns);
    // A thread has its rows in its own cache already. But a weight that dwarfs them is better shared out instead.
    const Index panel = kernel::panel_sizes<T>().columns;
    const bool by_columns =
        depth * columns > 2 * call.rows * (depth + columns) && columns >= call.threads.count_for(work) * panel;
    if (by_columns)
      return call.threads.split(columns, panel, work, [&](Range part, int) { run_part<T>(call, all_rows, part); });
    // Each part reads all of the weight.
    constexpr Index kRowsWorthAWeight = 48;
    const Cut cut = call.rows >= 4 * kRowsWorthAWeight * call.threads.count_for(work) ? Cut::fine : Cut::fewest;
    call.threads.split(
        call.rows, 1, work, [&](Range part, int) { run_part<T>(call, part, all_columns); }, cut);
  }

  /// Whether leaving out the product changes no bit, so that each block of rows may decide that alone. Zeros would make
  /// NaN of an infinite weight, and could turn an addend of -0 into 0.
  template <class T>
  bool is_zero(const Call& call) const {
    const Index size = call.rows * call.in_row(0).size;
    if (kernel::leading_zeros<T>(call.in<T>(0), size) < size) return false;
    const Index weights = kernel::panel_sizes<T>().size(call.in_row(0).size, call.out_row().size);
    if (!kernel::are_finite<T>(call.in<T>(1), weights)) return false;
    const Index addends = (addend == Addend::rows ? call.rows : 1) * call.out_row().size;
    return addend == Addend::none || !kernel::has_minus_zero<T>(call.in<T>(2), addends);
  }

  template <class T>
  SKIPGRAD_NOINLINE void run_part(const Call& call, Range rows, Range columns, Index skipped = 0) const {
    const Index depth = call.in_row(0).size;
    const Index width = call.out_row().size;
    const Index start_stride = addend == Addend::rows ? width : 0;
    Lookahead ahead;
    if (call.upcoming->size() > 0) {
      const bool shares_rows = rows.size() < call.rows;
      const Range share = shares_rows ? rows : columns;
      ahead.push_share(*call.upcoming, share.begin, share.end, shares_rows ? call.rows : width);
    }
    T* const sums = call.out<T>(saves_product && call.outputs[1] ? 1 : 0);
    const T* const saved = takes_saved ? call.in<T>(addend == Addend::none ? 2 : 3) : nullptr;
    const auto apply = [&](const Product<T>& part) {
      const Index at = part.out - sums;
      formula->map({part.rows,
                    part.columns,
                    {part.out, width, 1},
                    {saved ? saved + at : nullptr, saved ? width : 0, saved ? 1 : 0},
                    call.out<T>() + at,
                    formula->setting,
                    width});
    };
    const Index first = rows.begin * width + columns.begin;
    const Callback<void(const Product<T>&)> finish = apply;
    call.gemm<T>().multiply(
        {.rows = rows.size(),
         .depth = depth,
         .columns = columns.size(),
         .left = call.in<T>(0) + rows.begin * depth,
         .left_stride = depth,
         .right = call.in<T>(1) + columns.begin * call.gemm<T>().words_for(depth),
         .start = addend != Addend::none ? call.in<T>(2) + rows.begin * start_stride + columns.begin : nullptr,
         .start_stride = start_stride,
         .out = sums + first,
         .out_stride = width,
         .relu = relu,
         .skipped = skipped,
         .finish = formula ? &finish : nullptr,
         .finish_needs = {saved ? saved + first : nullptr, sums != call.out<T>() ? call.out<T>() + first : nullptr}},
        ahead);
  }
};
MatmulKernel kernel_for(const Matmul&);

}  // namespace skipgrad::detail
