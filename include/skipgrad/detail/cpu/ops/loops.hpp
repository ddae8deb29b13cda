#pragma once

// The kernels that move rows between a loop's steps, and into and out of it.

#include "skipgrad/detail/cpu/ops/movement.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"

namespace skipgrad::detail {

/// Calls `f(offset in the call's rows, address in the carry, bytes)`. A carry is dense.
template <class F>
void for_each_carried_run(const Call& call, Index row_bytes, const F& f) {
  std::byte* data = nullptr;
  Index data_step = -1;
  call.for_each_run([&](Index i, Index step, Index row, Index count) {
    if (std::exchange(data_step, step) != step) data = call.lookups[0].find(step, 0);
    f(i * row_bytes, data + row * row_bytes, count * row_bytes);
  });
}

struct OpenCarryKernel : OpenCarry {
  static Execution execution(Value result) { return {.overwrites = 0, .lookup_groups = each_row_alone(result)}; }

  void run(const Call& call) const {
    const Lookup& initial = call.lookups[0];
    const Index row_bytes = call.out_row().bytes;
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      initial.packed->read(initial.own_step(step), row * row_bytes, count * row_bytes, call.outputs[0] + i * row_bytes,
                           stored_only);
    });
  }
};
OpenCarryKernel kernel_for(const OpenCarry&);

struct LoadCarryKernel {
  static Execution execution(Value result) { return {.lookup_groups = each_row_alone(result)}; }

  static void run(const Call& call) {
    for_each_carried_run(call, call.out_row().bytes, [&](Index at, const std::byte* kept, Index bytes) {
      copy_bytes(call.outputs[0] + at, kept, bytes);
    });
  }
};
LoadCarryKernel kernel_for(const LoadCarry&);

struct StoreCarryKernel {
  static Execution execution(Value result) { return {.lookup_groups = each_row_alone(result)}; }

  static void run(const Call& call) {
    if (call.outputs[0]) return copy_bytes(call.outputs[0], call.inputs[2], call.rows * call.in_row(2).bytes);
    for_each_carried_run(call, call.in_row(2).bytes,
                         [&](Index at, std::byte* kept, Index bytes) { copy_bytes(kept, call.inputs[2] + at, bytes); });
  }
};
StoreCarryKernel kernel_for(const StoreCarry&);

CopyKernel kernel_for(const CloseCarry&);

struct MoveStepsKernel : MoveSteps {
  Index steps;
  Index rows_after;  // for each step

  [[gnu::cold]] explicit MoveStepsKernel(Value result)
      : MoveSteps(result.as<MoveSteps>()),
        steps((inward ? result.input(0) : result).shape()[axis]),
        rows_after(result.shape().before(result.node().row_axes).from(inward ? axis : axis + 1).size()) {}

  Execution execution(Value result) const { return {.lookup_groups = groups_on(result, axis)}; }

  void run(const Call& call) const {
    const Index bytes = call.out_row().bytes;
    for_each_source(call, [bytes, from = call.lookups[0], out = call.outputs[0]](Index i, Index step, Index row) {
      from.read(step, row * bytes, bytes, out + i * bytes);
    });
  }

  /// Calls `f(i, step, row)`: the call's row i is that row of the input.
  template <class F>
  void for_each_source(const Call& call, const F& f) const {
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      // Rows may be tiny, so the run divides once and then counts: `outer` is over the axes before the steps.
      const Index before = row / rows_after;
      Index after = row % rows_after;
      Index outer = inward ? before : before / steps;
      Index time = (inward ? step : before) % steps;
      for (; count-- > 0; ++i) {
        f(i, inward ? step : step * steps + time, (inward ? outer * steps + time : outer) * rows_after + after);
        if (++after < rows_after) continue;
        after = 0;
        if (!inward && ++time < steps) continue;
        time = inward ? time : 0;
        ++outer;
      }
    });
  }
};
MoveStepsKernel kernel_for(const MoveSteps&);

}  // namespace skipgrad::detail
