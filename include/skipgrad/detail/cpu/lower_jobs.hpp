#pragma once

// What a call needs to know of a plan's stages, and of when its gradients are complete.

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/passes/stages/entries.hpp"

namespace skipgrad::detail {

inline void add_load(const Plan& plan, Stage& stage, Job& job, const Instruction& instruction) {
  const Index steps = total_steps(frame_of_rows(instruction.value.node()));
  const auto calls = static_cast<double>(ratio(steps, instruction.steps));
  const Load own{instruction.rows, steps, instruction.work_per_row * static_cast<double>(instruction.subrows),
                 calls * work_per_call(instruction.value)};
  const Index positions = steps * (own.layout == kAbsent ? 1 : plan.layouts[own.layout].rows);
  stage.work += static_cast<double>(positions) * own.work_per_position + own.work_of_weights;
  for (Load& load : job.loads) {
    if (load.layout != own.layout || load.steps != steps) continue;
    load.work_per_position += own.work_per_position;
    load.work_of_weights += own.work_of_weights;
    return;
  }
  job.loads.push_back(own);
}

/// `listed` has, by buffer, the last job that has listed it.
inline void add_for_blocks(const Plan& plan, Job& job, int at, List<int>& listed) {
  const Instruction& instruction = plan.instructions[at];
  const auto calls =
      static_cast<double>(instruction.parent == kAbsent ? 1 : plan.instructions[instruction.parent].steps);
  job.kernel_calls += calls;
  job.weight_bytes += calls * static_cast<double>(instruction.fixed_bytes);
  if (instruction.parent != kAbsent) job.step_weight_bytes += instruction.fixed_bytes;
  for (const List<Port>* ports : {&instruction.inputs, &instruction.outputs}) {
    for (const Port& port : *ports) {
      if (port.buffer == kAbsent) continue;
      if (std::exchange(listed[port.buffer], job.begin) != job.begin) job.buffers.push_back(port.buffer);
      if (is_whole(port.read) && port.gathered != kAbsent)
        job.whole_operands.push_back({plan.buffers[port.buffer].layout, at});
    }
  }
}

/// Once the plan's instructions and buffers are complete.
inline void describe_jobs(Plan& plan) {
  List<int> listed(plan.buffers.size(), kAbsent);
  for (Stage& stage : plan.stages) {
    for (Job& job : stage.jobs) {
      for (int at = job.begin; at < job.end; ++at) {
        const Instruction& instruction = plan.instructions[at];
        job.has_loop = job.has_loop || instruction.is_loop();
        if (instruction.is_loop() || instruction.is_cached) continue;
        job.has_product = job.has_product || instruction.gemm_kernels;
        add_load(plan, stage, job, instruction);
        if (job.groups > 1) add_for_blocks(plan, job, at, listed);
      }
    }
  }
}

inline void find_final_gradients(Plan& plan) {
  List<char> is_listed(plan.graph.slots.size(), 0);
  for (auto at = static_cast<int>(plan.instructions.size()) - 1; at >= 0; --at) {
    if (plan.instructions[at].is_loop()) continue;
    for (const SlotId slot : gradients_added_by(plan.instructions[at].value)) {
      if (std::exchange(is_listed[slot.index], 1) == 0)
        plan.final_gradients.push_back({&plan.graph.slot(slot), at + 1});
    }
  }
  std::reverse(plan.final_gradients.begin(), plan.final_gradients.end());
}

}  // namespace skipgrad::detail
