#pragma once

// A program whose results are sums over its rows. It adds in the same order as SumRows, so it gives the same bits.

#include "skipgrad/detail/cpu/ops/fused.hpp"
#include "skipgrad/detail/cpu/ops/sums.hpp"

namespace skipgrad::detail {

/// Its results have one type. Its first input is read by rows, as that gives a fold its rows.
struct FusedSums : Fused {
  static constexpr const char* kName = "fused_sums";
  static constexpr Traits kTraits{.role = Role::fold};
};

/// The step that stands for a SumRows. Its output is [2, width]: the total of the stretch so far, and its open chunk.
struct AddRowsKernel {
  static constexpr Index kRowsAtOnce = 4;  // a block must be a multiple

  template <class T>
  static void run(const Call& call) {
    const Index width = call.in_row(0).size;
    kernel::add_rows<T>(call.in<T>(0), call.rows, width, width, call.first_row, call.out<T>(), call.out<T>() + width);
  }
};

struct FusedSumsKernel : FusedKernel {
  using FusedKernel::FusedKernel;

  /// A thread's scratch is the program's, and then the outputs of its steps that sum.
  Index program_bytes() const { return round_up(program->wishes.scratch, kAlignment); }

  Execution execution(Value result) const {
    const int sums = program->wishes.writes;
    return {.scratch = program_bytes() + 2 * result.bytes() * sums,
            .shared_scratch = stretch_sums_bytes(result) * sums,
            .writes = sums};
  }

  template <class T>
  void run(const Call& call) const {
    const int sums = program->wishes.writes;
    const Index width = call.out_row().size;
    const Index stretch = rows_in_stretch(width);
    const Index stretches = ceil_div(call.rows, stretch);
    T* const totals = call.shared_scratch<T>();  // [sums, stretches, width]
    const auto work = static_cast<double>(call.rows * (program->total.flops + program->total.effort));
    call.threads.split(stretches, 1, work, [&](Range own, int seat) {
      Call part = call;
      part.scratch_memory = call.scratch<std::byte>(seat);
      for (int sum = 0; sum < sums; ++sum)
        part.outputs[sum] = part.scratch_memory + program_bytes() + 2 * call.out_row().bytes * sum;
      for (Index i = own.begin; i < own.end; ++i) {
        const Range rows{i * stretch, std::min(call.rows, (i + 1) * stretch)};
        zero_bytes(part.outputs[0], 2 * call.out_row().bytes * sums);
        program->run(part, rows);
        for (int sum = 0; sum < sums; ++sum) {
          if (rows.size() % kSumChunk != 0) kernel::add_chunks<T>(part.out<T>(sum), part.out<T>(sum) + width, width);
          copy_bytes(totals + (sum * stretches + i) * width, part.outputs[sum], call.out_row().bytes);
        }
      }
    });
    for (int sum = 0; sum < sums; ++sum)
      kernel::sum_rows<T>(totals + sum * stretches * width, stretches, width, width, call.out<T>(sum),
                          call.scratch<T>());
  }
};
FusedSumsKernel kernel_for(const FusedSums&);

}  // namespace skipgrad::detail
