#pragma once

// A call's memory, as one task sees it.

#include "skipgrad/detail/cpu/blocks.hpp"

namespace skipgrad::detail {

/// A block is at a step of its own, and has some values in its own area. So it has its own copy of where they all are.
/// Addresses are still those of whole steps: a buffer seems to start as far before the block's rows as the stored rows
/// of the earlier blocks would take.
struct MemoryView {
  Memory& memory;
  Packed* values;      // by buffer
  char* skipped;       // by instruction: its result is cached, or a double buffer does not need it at this step
  const Block* block;  // or null, for all the rows

  const Plan& plan() const { return *memory.plan; }

  bool is_in_block_area(int reservation) const {
    return block && reservation != kAbsent && plan().reservations[reservation].offset_in_group >= 0;
  }

  /// Where a reservation seems to start, if the earlier blocks have `before` bytes of it.
  std::byte* reserved(int reservation, Index before) const {
    if (!is_in_block_area(reservation)) return memory.reserved(reservation);
    return block->area + offset_in_block(plan().reservations[reservation].offset_in_group, block->groups.size()) -
           before;
  }

  /// The bytes of a buffer's step that are stored for the block.
  Range bytes_of_block(int buffer, Index step) const {
    const Packed& value = values[buffer];
    return block->share(value.layout, step, value.step_bytes, value.row_bytes);
  }

  /// What the plan reserved for a buffer at a step. A guarded alias or a double buffer may put it elsewhere.
  std::byte* own(int buffer, Index step) const {
    const int reservation = plan().buffers[buffer].reservation;
    return reserved(reservation, is_in_block_area(reservation) ? bytes_of_block(buffer, step).begin : 0);
  }

  /// The same for a load that is double buffered, whose steps take turns in two halves.
  std::byte* own_half(int buffer, Index step) const {
    const Index bytes = values[buffer].step_bytes;
    const Index half = block ? bytes / block->of * block->groups.size() : half_of_double_buffer(bytes);
    return own(buffer, step) + step % 2 * half;
  }
};

}  // namespace skipgrad::detail
