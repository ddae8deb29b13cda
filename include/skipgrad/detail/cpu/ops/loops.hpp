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

/// Where the rows of a call's layout are in a carry, if they are short, whole and of one step.
struct ShortCarriedRows {
  Index count = 0;  // or 0 if they are not such rows
  Index bytes = 0;
  const std::int32_t* ids = nullptr;
  Index first_id = 0;  // of the step
  std::byte* carry = nullptr;

  ShortCarriedRows(const Call& call, Index row_bytes) : bytes(row_bytes * call.subrows) {
    if (!call.layout || call.rows == 0 || bytes > kShortRow) return;
    if (call.first_row % call.subrows != 0 || call.rows % call.subrows != 0) return;
    ids = call.layout->ids + call.first_row / call.subrows;
    const Index step = ids[0] / call.layout->rows;
    if (ids[call.rows / call.subrows - 1] / call.layout->rows != step) return;
    count = call.rows / call.subrows;
    first_id = step * call.layout->rows;
    carry = call.lookups[0].find(step, 0);
  }

  std::byte* operator()(Index i) const { return carry + (ids[i] - first_id) * bytes; }
};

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
    if (const ShortCarriedRows rows(call, call.out_row().bytes); rows.count > 0) {
      const auto target = [out = call.outputs[0], bytes = rows.bytes](Index i) { return out + i * bytes; };
      return copy_each_row(rows.count, rows.bytes, target, rows);
    }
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
    if (const ShortCarriedRows rows(call, call.in_row(2).bytes); rows.count > 0) {
      const auto source = [in = call.inputs[2], bytes = rows.bytes](Index i) { return in + i * bytes; };
      return copy_each_row(rows.count, rows.bytes, rows, source);
    }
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
    if (inward && rows_after == 1) {
      return call.for_each_run_shared([&](Index i, Index step, Index row, Index count) {
        const Lookup& from = call.lookups[0];
        from.packed->read_spaced(from.own_step(step), row * steps + step % steps, steps, count, bytes,
                                 call.outputs[0] + i * bytes);
      });
    }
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
