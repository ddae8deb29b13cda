#pragma once

// Finds the memory that a product should fetch for the instructions after it: see cpu/kernels/gemm/lookahead.hpp.

#include "skipgrad/detail/cpu/memory_view.hpp"

namespace skipgrad::detail {

/// The flops below which a product is over too soon to hide the search.
inline constexpr Index kWorthFetching = 1'000'000;

/// Pushes the cold operands of what follows `product` at `step`, soonest first, up to the next product that is large
/// enough to take over. At the end of a loop's body it goes on with the next step. It stops at the instruction
/// `horizon`, from which on other threads may be at work.
SKIPGRAD_NOINLINE inline void find_upcoming(const MemoryView& view, const Instruction& product, Index step, int horizon,
                                            Lookahead& found) {
  constexpr int kFurthest = 160;  // instructions
  constexpr int kMostRegions = 12;
  const Plan& plan = view.plan();
  const Instruction* const loop = product.parent == kAbsent ? nullptr : &plan.instructions[product.parent];
  const Instruction* const end = plan.instructions.begin() + (loop ? loop->body.end : horizon);
  const Instruction* next = &product;
  for (int distance = 0; distance < kFurthest; ++distance) {
    if (++next == end) {
      if (!loop || (loop->body.reverse ? step-- : ++step) % loop->steps == 0) return;
      next = loop + 1;
    }
    if (next->is_loop() || (loop && next->reads_inner_loop) || (view.block && next->steps > 1)) return;
    if (next->is_cached) continue;  // it hardly ever runs, and its parameter may not be in memory
    const Range steps{step * next->steps, (step + 1) * next->steps};
    const Layout* rows = view.memory.layout(next->rows);
    if (rows && rows->missing_steps == 0 && rows->range(steps).size() == 0) continue;
    for (const List<Port>* operands : {&next->inputs, &next->outputs}) {
      for (const Port& operand : *operands) {
        if (!operand.cold || found.size() == kMostRegions) continue;
        const Packed& value = view.values[operand.buffer];
        if (value.layout && value.layout->missing_steps > 0) continue;
        const Range own = positions_of(value.layout, loop ? steps : Range{0, plan.buffers[operand.buffer].steps});
        Range bytes{0, own.size() * value.row_bytes};
        if (view.block && !is_whole(operand.read)) {
          if (operand.read != Read::rows || view.is_in_block_area(plan.buffers[operand.buffer].reservation)) continue;
          bytes = view.bytes_of_block(operand.buffer, steps.begin);
        }
        found.push(value.data + own.begin * value.row_bytes + bytes.begin, std::min(bytes.size(), kWarmBytes));
      }
    }
    if (next->fetches && 8 * next->flops >= product.flops) return;
  }
}

}  // namespace skipgrad::detail
