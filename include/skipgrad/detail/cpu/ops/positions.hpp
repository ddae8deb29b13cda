#pragma once

// The kernels that count a cache's positions, and rotate by them.

#include "skipgrad/detail/cpu/kernels/attention/rotate.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/attention/cache.hpp"

namespace skipgrad::detail {

struct AppendKernel : Append {
  static Execution execution(Value /*result*/) { return {.writes = 2}; }

  void run(const Call& call) const {
    const Index steps = call.out_row().size;
    for (Index row = 0; row < call.rows; ++row) {
      const int before = call.in<int>(0)[row];
      Index length = before;
      for (Index i = row * steps; i < (row + 1) * steps; length += call.in<bool>(1)[i++] ? 1 : 0)
        call.out<int>()[i] = static_cast<int>(length);
      if (before < 0 || length > capacity) {
        fail("KeyValueCache", {"it is full: a row with ", before, " steps gets ", length - before,
                               " more, but the capacity is ", capacity, ". Reset the row, or make a larger cache."});
      }
      call.out<int>(1)[row] = static_cast<int>(length);
    }
  }
};
AppendKernel kernel_for(const Append&);

struct ExtendPathKernel {
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  static void run(const Call& call) {
    copy_bytes(call.outputs[0], call.inputs[0], call.rows * call.out_row().bytes);
    call.for_each_row([&](Index i, Index step, Index row) {
      const Index at = call.in<int>(1)[i];
      if (call.in<int>(2)[i] > at)
        call.out<int>()[i * call.out_row().size + at] = static_cast<int>(step * call.rows_per_step + row);
    });
  }
};
ExtendPathKernel kernel_for(const ExtendPath&);

struct RotateKernel : Rotate {
  static Cost cost(Value result) { return {.flops = 3 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  void run(const Call& call) const {
    kernel::rotate_rows<T>({call.rows, call.out_row().size, call.in_row(1).size, interleaved, backwards}, call.in<T>(0),
                           call.in<T>(1), call.in<T>(2), call.out<T>());
  }
};
RotateKernel kernel_for(const Rotate&);

}  // namespace skipgrad::detail
