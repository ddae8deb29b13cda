#pragma once

// The kernels that act outside the plan: on gradients, by errors, and through a user's code.

#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"
#include "skipgrad/detail/primitives/effects/accumulate.hpp"
#include "skipgrad/detail/primitives/effects/print.hpp"
#include "skipgrad/tensor/print.hpp"

namespace skipgrad::detail {

template <class T>
void add_or_copy(bool adds, T* total, const T* term, Index count) {
  if (adds) {
    kernel::add_to<T>(total, term, count);
  } else {
    copy_bytes(total, term, count * Index{sizeof(T)});
  }
}

struct AccumulateGradientKernel {
  Slot* slot;

  explicit AccumulateGradientKernel(Value result) : slot(&graph().slot(result.as<AccumulateGradient>().to)) {}

  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  template <class T>
  void run(const Call& call) const {
    const bool adds = slot->gradient.open_whole();
    T* total = reinterpret_cast<T*>(slot->gradient.data());
    const Index size = slot->shape.size();
    call.threads.split(size, kAlignment, static_cast<double>(16 * size), [&](Range part, int) {
      const T* term = call.in<T>(0) + part.begin;
      add_or_copy(adds, total + part.begin, term, part.size());
    });
  }
};
AccumulateGradientKernel kernel_for(const AccumulateGradient&);

struct GivenWeightKernel {
  static void run(const Call& call) { *call.out<double>() = *call.batch_weight; }
};
GivenWeightKernel kernel_for(const GivenWeight&);

struct RefusalKernel : Refusal {
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }
  void run(const Call& call) const {
    const bool has_rows = call.types->row_axes > 0;
    call.for_each_row([&](Index /*i*/, Index /*step*/, Index row) {
      fail(call.name(), {has_rows ? join({"in row ", row, ", "}) : "", reason});
    });
  }
};
RefusalKernel kernel_for(const Refusal&);

struct PrintKernel : Print {
  WriteLine write;
  bool in_loop;

  explicit PrintKernel(Value result)
      : Print(result.as<Print>()), write(code_at<WriteLine>(writer)), in_loop(result.frame() != kTopFrame) {}

  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  void run(const Call& call) const {
    const RowType& type = call.in_row(0);
    call.for_each_row([&](Index i, Index step, Index) {
      const std::string text =
          printed(type.dtype, *type.shape, call.inputs[0] + i * type.bytes, call.in<bool>(1) + i * type.size);
      write(join({label, in_loop ? join({" at step ", step}) : "", ": ", text, "\n"}));
    });
  }
};
PrintKernel kernel_for(const Print&);

struct UserCodeKernel {
  UntypedKernel code;

  explicit UserCodeKernel(Value result) : code(code_at<UntypedKernel>(result.as<UserCode>().kernel)) {}

  static Cost cost(Value result) { return {.effort = 20 * row_size(result)}; }

  void run(const Call& call) const { code(call.rows, call.inputs.data(), call.outputs[0]); }
};
UserCodeKernel kernel_for(const UserCode&);

}  // namespace skipgrad::detail
