#pragma once

// Turns a schedule into instructions and the buffers that they work on.

#include "skipgrad/detail/cpu/lifetimes.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

/// A load that keeps only its current step has room for two, which take turns.
inline Index relay_half(Index step_bytes) { return round_up(step_bytes, kAlignment); }

class Lowering {
 public:
  SKIPGRAD_COLD Lowering(Plan& plan, const List<Scheduled>& order, const List<Placement>& placements,
                         const List<Value>& results, const List<List<Value>>& updates, const ValueSet& kept)
      : plan_(plan),
        order_(order),
        placements_(placements),
        kept_(kept),
        lives_(order, placements, all_of(results, updates), kept, plan.options.reuse_memory),
        indices_(placements.size(), kAbsent),
        threads_(plan.options.threads) {
    const bool reuse_memory = plan.options.reuse_memory;
    const int length = static_cast<int>(order.size());
    for (int at = 0; at < length; ++at) plan.instructions.push_back(order[at].node ? lower_node(at) : lower_loop(at));
    for (int at = 0; reuse_memory && at < length; ++at) {
      if (order[at].node && order[at].node.is<StoreCarry>()) add_relay(at);
    }
    for (const Value result : results) plan.results.push_back(buffer_of(source(result)));
    for (std::size_t i = 0; i < updates.size(); ++i)
      plan.updates.push_back(lower_update(*plan.graph.updates[i].slot, updates[i]));
    plan.arena_bytes = plan_memory(plan.reservations, length, reuse_memory);
  }

 private:
  SKIPGRAD_COLD static List<Value> all_of(List<Value> results, const List<List<Value>>& updates) {
    for (const List<Value>& parts : updates) results.append(parts);
    return results;
  }

  SKIPGRAD_COLD Commit lower_update(Slot& slot, const List<Value>& parts) {
    const auto buffer = [&](std::size_t i) { return i < parts.size() ? buffer_of(source(parts[i])) : kAbsent; };
    const Index rows = parts.size() > 1 ? parts[1].shape().size() : 1;
    return {&slot, rows, ratio(parts[0].bytes(), rows), buffer(0), buffer(1), buffer(2)};
  }

  Value source(Value value) const { return placements_[value.id].source; }
  static Index total_steps(Id frame) { return graph().frames[frame].total_steps; }
  static Index ratio(Index many, Index few) { return few == 0 ? 0 : many / few; }
  Id scope_at(int at) const { return lives_.block(at) == kAbsent ? kTopFrame : order_[lives_.block(at)].loop; }

  SKIPGRAD_COLD int reserve(Index steps, Index bytes, int first, int last) {
    plan_.reservations.push_back({Shape{steps, bytes}.size(), first, last});
    return static_cast<int>(plan_.reservations.size()) - 1;
  }

  SKIPGRAD_COLD int reserve(const Life& life, Index steps, Index bytes) {
    if (life.is_kept) return reserve(steps, bytes, 0, static_cast<int>(order_.size()));
    return life.escapes ? reserve(steps, bytes, lives_.enclosing(life.made, kAbsent), life.last_outermost)
                        : reserve(steps, bytes, life.made, life.last);
  }

  int layout_index(Value layout) const { return layout ? indices_[layout.id] : kAbsent; }

  SKIPGRAD_COLD int buffer_of(Value value) {
    const Life& life = lives_[value];
    if (indices_[value.id] != kAbsent) return indices_[value.id];
    const Value layout = placements_[value.id].layout;
    const Index bytes = value.bytes();
    Buffer buffer{.value = value,
                  .argument = value.is<ArgumentLeaf>() ? value.as<ArgumentLeaf>().position : kAbsent,
                  .slot = slot_of(value),
                  .constant = value.is<ConstantLeaf>() ? value.as<ConstantLeaf>().data : nullptr,
                  .layout = layout_index(layout),
                  .row_bytes = layout ? ratio(bytes, layout.shape().size()) : bytes,
                  .step_bytes = bytes,
                  .steps = total_steps(value.frame()),
                  .local = !life.escapes};
    const Id kept_within = !life.escapes && life.made != kAbsent ? scope_at(life.made)
                           : life.chunks == kAbsent              ? kTopFrame
                                                                 : order_[life.chunks].loop;
    const Index kept_steps = ratio(buffer.steps, total_steps(kept_within));
    if (life.donor && !life.borrows) {
      buffer.reservation = plan_.buffers[indices_[life.donor.id]].reservation;
    } else if (!value.node().is_leaf()) {
      buffer.reservation = reserve(life, kept_steps, bytes);
    }
    plan_.buffers.push_back(buffer);
    indices_[value.id] = static_cast<int>(plan_.buffers.size()) - 1;
    if (life.escapes && life.chunks != kAbsent)
      plan_.instructions[life.chunks].chunk_buffers.push_back({indices_[value.id], kept_steps});
    if (life.borrows) {
      plan_.instructions[lives_.enclosing(life.made, kAbsent)].loans.push_back(
          {indices_[value.id], indices_[life.donor.id]});
    }
    return indices_[value.id];
  }

  /// Whether an input has probably left the cache when the instruction at `at` reads it.
  SKIPGRAD_COLD bool is_cold(Value input, Read read, int at) const {
    const Life& life = lives_[input];
    if (lives_.block(at) == kAbsent)
      return read != Read::lookup && (life.made == kAbsent || life.escapes || life.made < at - kRecent);
    return read == Read::rows && input.frame() == order_[at].node.frame() && life.made != kAbsent &&
           lives_.block(life.made) != lives_.block(at);
  }

  /// The same for the memory of a result. What lives only briefly tends to get memory that was just freed.
  SKIPGRAD_COLD bool is_cold(Value result) const {
    const Life& life = lives_[result];
    return life.made != kAbsent && !life.donor &&
           (life.escapes || (lives_.block(life.made) == kAbsent && life.last > life.made + kRecent));
  }

  SKIPGRAD_COLD Port lower_input(int at, Operand operand, const Instruction& instruction, Id row_frame) {
    const Node& node = order_[at].node.node();
    const Value input = source(operand.value);
    const Read read = operand.read;
    if (read == Read::none) return {.read = read};
    const Id reader = node.inner_frame == kNoId ? node.frame : node.inner_frame;
    Port port{buffer_of(input), read, std::max<Index>(1, ratio(total_steps(reader), total_steps(input.frame())))};
    port.cold = is_cold(input, read, at);
    const Value layout = placements_[input.id].layout;
    if (is_whole(read) && layout) port.gathered = reserve(1, input.bytes(), at, at);
    if (is_panels(read))
      port.panels = reserve(panels_size(input.type(), stored_for(read), precision_of(order_[at].node)),
                            bytes_of(input.dtype()), at, at);
    if (read == Read::rows && (layout != placements_[order_[at].node.id].rows || input.frame() != row_frame))
      port.gathered = reserve(instruction.steps, input.bytes(), at, at);
    return port;
  }

  SKIPGRAD_COLD Instruction lower_node(int at) {
    const Value value = order_[at].node;
    const Node& node = value.node();
    const Execution execution = node.execution();
    const Cost cost = node.cost();
    const Placement& placement = placements_[value.id];
    const Id row_frame = node.is_fold() ? node.inner_frame : node.frame;
    Instruction instruction;
    instruction.value = value;
    instruction.kernel = value.dtype() == DType::f64 ? node.op.kind->run_double : node.op.kind->run;
    if (!instruction.kernel && !value.is<MakeLayout>())
      fail(node.name(), {"it has no kernel. This is a bug in skipgrad."});
    instruction.attributes = node.op.attributes;
    instruction.types.name = node.name();
    instruction.types.row_axes = node.row_axes;
    instruction.types.threads = threads_;
    instruction.loop = lives_.block(at);
    instruction.steps = ratio(total_steps(row_frame), total_steps(scope_at(at)));
    const Index rows = instruction.rows_per_step =
        (node.is_fold() ? value.input(0) : value).shape().before(node.row_axes).size();
    instruction.subrows = ratio(rows, placement.rows ? placement.rows.shape().size() : 1);
    instruction.rows = layout_index(placement.rows);
    instruction.result = layout_index(placement.layout);
    instruction.scratch_stride = round_up(execution.scratch, kAlignment);
    if (const Index bytes = Shape{threads_, instruction.scratch_stride}.size() + execution.shared_scratch; bytes > 0)
      instruction.scratch = reserve(1, bytes, at, at);
    instruction.flops = cost.flops;
    instruction.folds = node.is_fold();
    instruction.by_rows = instruction.kernel && !node.is_fold() && !execution.unsplit;
    instruction.fetches = execution.fetches;
    instruction.kernels = precision_of(value) ? &precision_of(value)->kernels : &plan_.graph.gemm_tables;
    instruction.is_kept = kept_[value.id];
    instruction.reads_inner_loop = node.inner_frame != kNoId;
    constexpr Index kFlopsPerByte = 2;  // what a core could compute while it moves a byte
    Index work = cost.flops + cost.effort + kFlopsPerByte * ratio(value.bytes(), rows);
    bool looks_up = false;
    for (int i = 0; i < node.operands.size(); ++i) {
      const Operand operand = node.operands[i];
      const bool by_rows = operand.read == Read::rows;
      instruction.inputs.push_back(lower_input(at, operand, instruction, row_frame));
      instruction.types.inputs[i] = row_type(operand.value, by_rows ? node.row_axes : 0);
      work += by_rows ? kFlopsPerByte * instruction.types.inputs[i].bytes : 0;
      if (by_rows || is_whole(operand.read))
        (by_rows ? instruction.bytes : instruction.fixed_bytes) += instruction.types.inputs[i].bytes;
      looks_up = looks_up || operand.read == Read::lookup;
      if (!kept_[value.id] || operand.read == Read::none) continue;
      const Value from = source(operand.value);
      if (slot_of(from)) plan_.kept_from.push_back(slot_of(from));
      if (!from.node().is_leaf()) instruction.kept_sources.push_back(lives_[from].made);
    }
    instruction.work_per_row = static_cast<double>(work);
    if (value.is<MakeLayout>()) {
      const Index steps = total_steps(node.frame);
      const Index size = value.shape().size();
      instruction.result = indices_[value.id] = static_cast<int>(plan_.layouts.size());
      plan_.layouts.push_back({reserve(lives_[value], 1, Layout::bytes(steps, size)), steps, size, value});
      return instruction;
    }
    for (int i = 0; i < node.results.size(); ++i) {
      const Value result = node.results[i];
      instruction.types.outputs[i] = row_type(result, node.is_fold() ? 0 : node.row_axes);
      if (node.is_sink()) continue;
      instruction.outputs.push_back(
          {.buffer = lives_[result].made == kAbsent ? kAbsent : buffer_of(result), .cold = is_cold(result)});
      if (lives_[result].made != kAbsent)
        (node.is_fold() ? instruction.fixed_bytes : instruction.bytes) += instruction.types.outputs[i].bytes;
    }
    if (looks_up && !node.is_fold()) instruction.bytes += instruction.types.outputs[0].bytes;
    if (execution.counts_bytes) instruction.bytes = 0;
    return instruction;
  }

  /// Gives the store at `at` a result, which stands for the memory of the next load.
  SKIPGRAD_COLD void add_relay(int at) {
    const Value load = order_[at].node.input(1);
    const Value next = source(order_[at].node.input(2));
    const int block = lives_.block(at);
    Instruction& loop = plan_.instructions[block];
    const Buffer loaded = plan_.buffers[indices_[load.id]];
    if (loaded.local)
      plan_.reservations[loaded.reservation] = {2 * relay_half(loaded.step_bytes), block, loop.body_end - 1};
    const Port rows = plan_.instructions[at].inputs[2];
    plan_.instructions[at].outputs.push_back({.buffer = static_cast<int>(plan_.buffers.size())});
    plan_.buffers.push_back({.value = order_[at].node, .step_bytes = loaded.step_bytes});
    const int maker = lives_[next].made;
    const bool can_move = rows.gathered == kAbsent && plan_.buffers[rows.buffer].local && !next.is<LoadCarry>() &&
                          maker != kAbsent && lives_.block(maker) == block &&
                          std::none_of(loop.relays.begin(), loop.relays.end(),
                                       [&](const DoubleBuffer& other) { return other.next == rows.buffer; });
    const bool is_closed = lives_[load.input(0)].last_reader >= loop.body_end;
    const bool is_spare =
        can_move && !is_closed && lives_[next].readers == 1 && next.is<Matmul>() && next.node().results.size() == 1;
    loop.relays.push_back({lives_[load].made, at, can_move ? rows.buffer : kAbsent, is_spare ? maker : kAbsent});
  }

  SKIPGRAD_COLD Instruction lower_loop(int at) const {
    Instruction instruction;
    instruction.loop = lives_.block(at);
    instruction.steps = graph().frames[order_[at].loop].steps;
    instruction.body_end = order_[at].body_end;
    instruction.reverse = order_[at].reverse;
    return instruction;
  }

  Plan& plan_;
  const List<Scheduled>& order_;
  const List<Placement>& placements_;
  const ValueSet& kept_;
  Lives lives_;
  List<int> indices_;  // by value: of its buffer or layout
  int threads_;
};

}  // namespace skipgrad::detail
