#pragma once

// Turns a schedule into instructions.

#include "skipgrad/detail/cpu/buffers.hpp"
#include "skipgrad/detail/cpu/early_exit.hpp"
#include "skipgrad/detail/cpu/lower_jobs.hpp"
#include "skipgrad/detail/cpu/ops/narrow_tables.hpp"
#include "skipgrad/detail/primitives/effects/watch.hpp"

namespace skipgrad::detail {

class Lowering {
 public:
  Lowering(const Compilation& compilation, Plan& plan)
      : compilation_(compilation),
        placements_(compilation.placements),
        plan_(plan),
        buffers_(compilation, plan),
        lifetimes_(buffers_.lifetimes()) {}

  void run() {
    plan_.instructions.reserve(lifetimes_.length());
    for (int at = 0; at < lifetimes_.length(); ++at) {
      Instruction instruction;
      instruction.parent = lifetimes_.parent(at);
      const Scheduled& each = compilation_.schedule[at];
      if (each.is_loop()) {
        lower_loop(each, instruction);
      } else {
        lower_node(each.node, at, instruction);
      }
      plan_.instructions.push_back(std::move(instruction));
    }
    for (int at = 0; at < lifetimes_.length(); ++at) {
      if (plan_.instructions[at].is_loop())
        plan_.instructions[at].body.exit_layout = buffers_.layout_index(exit_layout(compilation_, lifetimes_, at));
    }
    for (const Value result : plan_.graph.results) plan_.results.push_back(buffers_.buffer_of(result));
    for (const StateUpdate& update : plan_.graph.updates) plan_.updates.push_back(lower_update(update));
    for (const WatchedValue& each : plan_.graph.watched) plan_.watched.push_back(lower_watched(each));
    lower_stages();
    buffers_.finish();
    find_only_packed();
    describe_jobs(plan_);
    find_final_gradients(plan_);
  }

 private:
  /// A thread runs one kernel at a time, so instructions that may run side by side have the same scratch.
  void lower_stages() {
    for (const ScheduledJob& job : compilation_.jobs) {
      if (job.begin == 0 || lifetimes_.job(job.begin - 1)->stage != job.stage) plan_.stages.push_back({});
      plan_.stages.back().jobs.push_back({.begin = job.begin, .end = job.end, .groups = job.groups});
    }
    for (const Stage& stage : plan_.stages) {
      if (stage.jobs.size() > 1 || stage.jobs[0].groups > 1) share_scratch(stage.begin(), stage.end());
    }
    for (int at = 0; at < lifetimes_.length(); ++at) {
      if (plan_.instructions[at].scratch == kAbsent) share_scratch(at, at + 1);
    }
  }

  void find_only_packed() {
    const auto is_read = [&](int buffer) {
      if (buffer != kAbsent) plan_.buffers[buffer].is_only_packed = false;
    };
    for (Buffer& buffer : plan_.buffers) buffer.is_only_packed = buffer.slot != nullptr;
    for (const Instruction& instruction : plan_.instructions) {
      if (instruction.shared && packs_in_blocks(instruction.value)) continue;
      for (const Port& port : instruction.inputs) is_read(port.buffer);
    }
    for (const int buffer : plan_.results) is_read(buffer);
    for (const WatchedBuffers& watched : plan_.watched) is_read(watched.value);
    for (const Commit& commit : plan_.updates) {
      for (const int buffer : {commit.values, commit.flags, commit.ids}) is_read(buffer);
    }
  }

  void share_scratch(int begin, int end) {
    Index stride = 0;
    for (int at = begin; at < end; ++at) stride = std::max(stride, plan_.instructions[at].scratch_stride);
    if (stride == 0) return;
    const int scratch = buffers_.reserve(plan_.options.threads, stride, begin, end - 1);
    for (int at = begin; at < end; ++at) {
      plan_.instructions[at].scratch = scratch;
      plan_.instructions[at].scratch_stride = stride;
    }
  }

  static void lower_loop(const Scheduled& loop, Instruction& instruction) {
    instruction.does = Instruction::Does::loop;
    instruction.steps = graph().frames[loop.loop].steps;
    instruction.body.end = loop.body_end;
    instruction.body.reverse = loop.reverse;
  }

  Commit lower_update(const StateUpdate& update) {
    const auto buffer = [&](Value part) { return part ? buffers_.buffer_of(part) : kAbsent; };
    const Index rows = update.flags ? update.flags.shape().size() : 1;
    return {
        &graph().slot(update.slot), rows, ratio(update.value.bytes(), rows), buffer(update.value), buffer(update.flags),
        buffer(update.ids)};
  }

  WatchedBuffers lower_watched(const WatchedValue& watched) {
    const std::string& label = watched.watch.as<Watch>().label;
    std::string name = label;
    const auto has_that_name = [&](const WatchedBuffers& other) { return other.name == name; };
    for (int use = 2; any_of(plan_.watched, has_that_name); ++use) name = join({label, "#", use});
    return {name, watched.value.type(), buffers_.buffer_of(watched.value),
            watched.gradient ? buffers_.buffer_of(watched.gradient) : kAbsent};
  }

  void lower_node(Value value, int at, Instruction& instruction) {
    const Node& node = value.node();
    const At site(node.site);
    const Placement& placement = placements_[value.id];
    instruction.value = value;
    instruction.types.name = node.name();
    instruction.types.site = node.site;
    instruction.types.row_axes = node.row_axes;
    instruction.steps = ratio(total_steps(frame_of_rows(node)), total_steps(lifetimes_.frame_around(at)));
    instruction.rows_per_step = rows_per_step(value);
    instruction.subrows = ratio(instruction.rows_per_step, placement.rows ? placement.rows.shape().size() : 1);
    instruction.rows = buffers_.layout_index(placement.rows);
    instruction.result = buffers_.layout_index(placement.layout);
    instruction.folds = node.is_fold();
    instruction.reads_inner_loop = node.inner_frame != kNoId;

    if (value.is<MakeLayout>()) {
      instruction.does = Instruction::Does::build_layout;
      add_inputs(at, instruction);
      instruction.result = buffers_.add_layout(value);
    } else {
      add_kernel(at, instruction);
      add_inputs(at, instruction);
      add_outputs(instruction);
    }
    estimate_work(instruction);
    if (lifetimes_[value].is_cached) note_cached(instruction);
    instruction.shared = buffers_.shared_at(at);
  }

  void add_kernel(int at, Instruction& instruction) {
    const Value value = instruction.value;
    const Execution execution = execution_of(value);
    instruction.kernel = prepare_kernel(value);
    if (value.node().op.traits().multiplies) instruction.gemm_kernels = gemm_kernels_for(value);
    instruction.by_rows = !instruction.folds && !execution.unsplit;
    instruction.fetches = execution.fetches;
    instruction.scratch_stride = round_up(execution.scratch, kAlignment);
    if (execution.shared_scratch > 0)
      instruction.shared_scratch = buffers_.reserve_scratch(1, execution.shared_scratch, at);
  }

  void add_inputs(int at, Instruction& instruction) {
    const Node& node = instruction.value.node();
    instruction.inputs.reserve(node.operands.size());
    instruction.types.inputs.reserve(node.operands.size());
    for (const auto [input, read] : node.operands) {
      instruction.types.inputs.push_back(row_type(input, read == Read::rows ? node.row_axes : 0));
      instruction.inputs.push_back(read == Read::none ? Port{.read = read}
                                                      : port_for(lifetimes_.source(input), read, at, instruction));
    }
  }

  Port port_for(Value input, Read read, int at, const Instruction& instruction) {
    const Node& node = instruction.value.node();
    const Id reader = node.inner_frame == kNoId ? node.frame : node.inner_frame;
    Port port{buffers_.buffer_of(input), read,
              std::max<Index>(1, ratio(total_steps(reader), total_steps(input.frame())))};
    port.cold = is_cold(input, read, at);

    const Value layout = placements_[input.id].layout;
    const bool has_same_rows = layout == placements_[instruction.value.id].rows && input.frame() == frame_of_rows(node);
    if (read == Read::rows && !has_same_rows)
      port.gathered = buffers_.reserve_rows(instruction.steps, input.bytes(), at);
    if (is_whole(read) && layout) port.gathered = buffers_.reserve_scratch(1, input.bytes(), at);
    if (is_panels(read)) {
      const Index size = panels_size(input.type(), stored_for(read), precision_of(instruction.value));
      port.panels = buffers_.reserve_scratch(size, bytes_of(input.dtype()), at);
    }
    return port;
  }

  void add_outputs(Instruction& instruction) {
    const Node& node = instruction.value.node();
    for (const Value result : node.results) {
      instruction.types.outputs.push_back(row_type(result, node.is_fold() ? 0 : node.row_axes));
      if (node.is_sink()) continue;
      const bool is_stored = lifetimes_[result].made != kAbsent;
      instruction.outputs.push_back(is_stored ? Port{.buffer = buffers_.buffer_of(result), .cold = is_cold(result)}
                                              : Port{});
    }
  }

  /// Whether an input has probably left the cache when the instruction at `at` reads it.
  bool is_cold(Value input, Read read, int at) const {
    const Lifetime& life = lifetimes_[input];
    const bool is_leaf = life.made == kAbsent;
    if (lifetimes_.parent(at) == kAbsent)
      return read != Read::lookup && (is_leaf || life.escapes || life.made < at - kRecent);
    const bool is_new_at_each_step = read == Read::rows && input.frame() == compilation_.schedule[at].node.frame();
    return is_new_at_each_step && !is_leaf && lifetimes_.parent(life.made) != lifetimes_.parent(at);
  }

  /// Whether the memory of a result has probably left the cache. What lives only briefly tends to get memory that was
  /// just freed.
  bool is_cold(Value result) const {
    const Lifetime& life = lifetimes_[result];
    const bool lives_long = lifetimes_.parent(life.made) == kAbsent && life.last > life.made + kRecent;
    return !life.overwrites && (life.escapes || lives_long);
  }

  /// For `stats()`, and to decide whether threads are worth waking.
  static void estimate_work(Instruction& instruction) {
    bool looks_up = false;
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const Read read = instruction.inputs[i].read;
      if (read == Read::rows) instruction.bytes += instruction.types.inputs[i].bytes;
      if (is_whole(read)) instruction.fixed_bytes += instruction.types.inputs[i].bytes;
      looks_up = looks_up || read == Read::lookup;
    }
    instruction.flops = cost_of(instruction.value).flops;
    instruction.work_per_row = work_per_row(instruction.value);

    Index& written = instruction.folds ? instruction.fixed_bytes : instruction.bytes;
    for (int i = 0; i < std::ssize(instruction.outputs); ++i) {
      if (instruction.outputs[i].buffer != kAbsent) written += instruction.types.outputs[i].bytes;
    }
    if (looks_up && !instruction.folds && !instruction.types.outputs.empty())
      instruction.bytes += instruction.types.outputs[0].bytes;
    if (execution_of(instruction.value).counts_bytes) instruction.bytes = 0;
  }

  void note_cached(Instruction& instruction) {
    instruction.is_cached = true;
    for (const Operand& operand : instruction.value.node().operands) {
      if (operand.read == Read::none) continue;
      const Value source = lifetimes_.source(operand.value);
      if (source.is<SlotLeaf>()) plan_.cached_from.push_back(slot_of(source));
      if (!source.node().is_leaf()) instruction.cached_sources.push_back(lifetimes_[source].made);
    }
  }

  const Compilation& compilation_;
  const List<Placement>& placements_;
  Plan& plan_;
  BufferAssignment buffers_;
  const Lifetimes& lifetimes_;
};

}  // namespace skipgrad::detail
