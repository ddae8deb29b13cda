#pragma once

#include "skipgrad/detail/exec/memory.hpp"
#include "skipgrad/detail/kernels/finite.hpp"

namespace skipgrad::detail {

/// Writes a call's updates to their states. Returns the number that were withheld.
SKIPGRAD_INLINE Index commit_updates(const Memory& memory) {
  const Plan& plan = *memory.plan;
  Index withheld = 0;
  for (const Commit& update : plan.updates) {
    Slot& slot = *update.slot;
    const Packed& values = memory.values[update.values];
    const auto for_each_row = [&](const auto& f) {
      for (Index row = 0; row < update.rows; ++row) {
        bool is_written = update.flags == kAbsent;
        auto id = static_cast<int>(row);
        if (!is_written) memory.values[update.flags].read(0, row, 1, reinterpret_cast<std::byte*>(&is_written));
        if (is_written && update.ids != kAbsent)
          memory.values[update.ids].read(0, row * Index{sizeof(int)}, sizeof(int), reinterpret_cast<std::byte*>(&id));
        if (is_written) f(row, id);
      }
    };
    // Rows that are not stored are zeros, but only those that are written count.
    const Index count = values.layout ? values.layout->used * values.row_bytes : values.step_bytes;
    bool finite = !slot.must_stay_finite || all_finite(slot.dtype, values.data, count / bytes_of(slot.dtype));
    if (!finite && update.flags != kAbsent) {
      finite = true;
      for_each_row([&](Index row, Index /*id*/) {
        const std::byte* stored = values.find(0, row * update.row_bytes);
        finite = finite && (!stored || all_finite(slot.dtype, stored, update.row_bytes / bytes_of(slot.dtype)));
      });
    }
    if (!finite) {
      ++withheld;
      continue;
    }
    std::byte* const state = slot.write().data();
    for_each_row([&](Index row, Index id) {
      values.read(0, row * update.row_bytes, update.row_bytes, state + id * update.row_bytes);
    });
  }
  return withheld;
}

}  // namespace skipgrad::detail
