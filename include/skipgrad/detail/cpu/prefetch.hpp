#pragma once

// Finds the memory that a product should fetch for the instructions after it: see cpu/kernels/gemm/lookahead.hpp.

#include "skipgrad/detail/cpu/memory.hpp"

namespace skipgrad::detail {

/// The flops below which a product is over too soon to hide the search.
inline constexpr Index kWorthFetching = 1'000'000;

/// Pushes the cold operands of what follows `product` at `step`, soonest first, up to the next product that is large
/// enough to take over. At the end of a loop's body it goes on with the next step.
SKIPGRAD_NOINLINE inline void find_upcoming(const Memory& memory, const Instruction& product, Index step,
                                            Lookahead& found) {
  constexpr int kFurthest = 160;  // instructions
  constexpr int kMostRegions = 12;
  const Plan& plan = *memory.plan;
  const Instruction* const loop = product.parent == kAbsent ? nullptr : &plan.instructions[product.parent];
  const Instruction* const end = loop ? plan.instructions.begin() + loop->body.end : plan.instructions.end();
  const Instruction* next = &product;
  for (int distance = 0; distance < kFurthest; ++distance) {
    if (++next == end) {
      if (!loop || (loop->body.reverse ? step-- : ++step) % loop->steps == 0) return;
      next = loop + 1;
    }
    if (next->is_loop() || (loop && next->reads_inner_loop)) return;
    const Range steps{step * next->steps, (step + 1) * next->steps};
    const Layout* rows = memory.layout(next->rows);
    if (rows && rows->missing_steps == 0 && rows->range(steps).size() == 0) continue;
    for (const List<Port>* operands : {&next->inputs, &next->outputs}) {
      for (const Port& operand : *operands) {
        if (!operand.cold || found.size() == kMostRegions) continue;
        const Packed& value = memory.values[operand.buffer];
        if (value.layout && value.layout->missing_steps > 0) continue;
        const Range own = positions_of(value.layout, loop ? steps : Range{0, plan.buffers[operand.buffer].steps});
        found.push(value.data + own.begin * value.row_bytes, std::min(own.size() * value.row_bytes, kWarmBytes));
      }
    }
    if (next->fetches && 8 * next->flops >= product.flops) return;
  }
}

}  // namespace skipgrad::detail
