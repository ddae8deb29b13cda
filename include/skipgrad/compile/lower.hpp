#pragma once

// Turns a schedule into instructions and the buffers that they work on.

#include "skipgrad/compile/lives.hpp"
#include "skipgrad/compile/relay.hpp"
#include "skipgrad/ops/product.hpp"

namespace skipgrad::detail {

class Lowering {
 public:
  [[gnu::cold]] Lowering(Plan& plan, const List<Scheduled>& order, const List<Placement>& placements,
                         const List<Value>& results, int threads, bool reuse_memory)
      : plan_(plan),
        order_(order),
        placements_(placements),
        lives_(order, placements, results, reuse_memory),
        indices_(placements.size(), kAbsent),
        threads_(threads) {
    const int length = static_cast<int>(order.size());
    for (int at = 0; at < length; ++at) plan.instructions.push_back(order[at].node ? lower_node(at) : lower_loop(at));
    for (int at = 0; reuse_memory && at < length; ++at) {
      if (order[at].node && order[at].node.node().role() == Role::store) add_relay(at);
    }
    for (const Value result : results) plan.results.push_back(buffer_of(source(result)));
    plan.arena_bytes = plan_memory(plan.reservations, length, reuse_memory);
  }

 private:
  Value source(Value value) const { return placements_[value.id].source; }
  static Index total_steps(Id frame) { return graph().frames[frame].total_steps; }
  static Index ratio(Index many, Index few) { return few == 0 ? 0 : many / few; }
  Id scope_at(int at) const { return lives_.block(at) == kAbsent ? kTopFrame : order_[lives_.block(at)].loop; }

  [[gnu::cold]] int reserve(Index steps, Index bytes, int first, int last) {
    plan_.reservations.push_back({Shape{steps, bytes}.size(), first, last});
    return static_cast<int>(plan_.reservations.size()) - 1;
  }

  [[gnu::cold]] int reserve(const Life& life, Index steps, Index bytes) {
    return life.escapes ? reserve(steps, bytes, lives_.enclosing(life.made, kAbsent), life.last_outermost)
                        : reserve(steps, bytes, life.made, life.last);
  }

  int layout_index(Value layout) const { return layout ? indices_[layout.id] : kAbsent; }

  [[gnu::cold]] int buffer_of(Value value) {
    const Life& life = lives_[value];
    if (indices_[value.id] != kAbsent) return indices_[value.id];
    const Value layout = placements_[value.id].layout;
    const Index bytes = value.node().bytes();
    Buffer buffer{.leaf = op_as<Leaf>(value),
                  .layout = layout_index(layout),
                  .row_bytes = layout ? ratio(bytes, layout.shape().size()) : bytes,
                  .step_bytes = bytes,
                  .steps = total_steps(value.frame()),
                  .local = !life.escapes};
    if (life.donor && !life.borrows) {
      buffer.reservation = plan_.buffers[indices_[life.donor.id]].reservation;
    } else if (!buffer.leaf) {
      buffer.reservation =
          reserve(life, ratio(total_steps(value.frame()), life.escapes ? 1 : total_steps(scope_at(life.made))), bytes);
    }
    plan_.buffers.push_back(buffer);
    indices_[value.id] = static_cast<int>(plan_.buffers.size()) - 1;
    if (life.borrows) {
      plan_.instructions[lives_.enclosing(life.made, kAbsent)].loans.push_back(
          {indices_[value.id], indices_[life.donor.id]});
    }
    return indices_[value.id];
  }

  /// Whether an input has probably left the cache when the instruction at `at` reads it.
  [[gnu::cold]] bool is_cold(Value input, Read read, int at) const {
    const Life& life = lives_[input];
    if (lives_.block(at) == kAbsent)
      return read != Read::lookup && (life.made == kAbsent || life.escapes || life.made < at - kRecent);
    return read == Read::rows && input.frame() == order_[at].node.frame() && life.made != kAbsent &&
           lives_.block(life.made) != lives_.block(at);
  }

  /// The same for the memory of a result. What lives only briefly tends to get memory that was just freed.
  [[gnu::cold]] bool is_cold(Value result) const {
    const Life& life = lives_[result];
    return life.made != kAbsent && !life.donor &&
           (life.escapes || (lives_.block(life.made) == kAbsent && life.last > life.made + kRecent));
  }

  [[gnu::cold]] Operand lower_input(int at, int index, const Instruction& instruction, Id row_frame) {
    const Node& node = order_[at].node.node();
    const Value input = source(node.inputs[index]);
    const Read read = node.form().read(index);
    if (read == Read::none) return {.read = read};
    const Id reader = node.form().inner_frame == kNoId ? node.frame : node.form().inner_frame;
    const Index bytes = input.node().bytes();
    Operand operand{buffer_of(input), read, ratio(bytes, instruction.rows_per_step),
                    std::max<Index>(1, ratio(total_steps(reader), total_steps(input.frame())))};
    operand.cold = is_cold(input, read, at);
    const Value layout = placements_[input.id].layout;
    if (read == Read::whole && layout) operand.repacked = reserve(1, bytes, at, at);
    if (read == Read::rows && (layout != placements_[order_[at].node.id].rows || input.frame() != row_frame)) {
      operand.repacked = reserve(instruction.steps, bytes, at, at);
    }
    return operand;
  }

  [[gnu::cold]] Instruction lower_node(int at) {
    const Value value = order_[at].node;
    const Node& node = value.node();
    const Form& form = node.form();
    const Placement& placement = placements_[value.id];
    const bool folds = form.role == Role::fold;
    const Id row_frame = folds ? form.inner_frame : node.frame;

    Instruction instruction;
    instruction.op = node.op.get();
    instruction.node = value.id;
    instruction.loop = lives_.block(at);
    instruction.steps = ratio(total_steps(row_frame), total_steps(scope_at(at)));
    instruction.rows_per_step = (folds ? node.inputs[0].shape() : node.shape).before(form.row_axes).size();
    instruction.subrows = ratio(instruction.rows_per_step, placement.rows ? placement.rows.shape().size() : 1);
    instruction.rows = layout_index(placement.rows);
    instruction.result = layout_index(placement.layout);
    instruction.scratch_stride = round_up(form.scratch, kAlignment);
    if (form.scratch > 0) instruction.scratch = reserve(threads_, instruction.scratch_stride, at, at);
    for (int i = 0; i < std::ssize(node.inputs); ++i)
      instruction.inputs.push_back(lower_input(at, i, instruction, row_frame));

    if (form.role == Role::layout) {
      const Index steps = total_steps(node.frame);
      instruction.result = indices_[value.id] = static_cast<int>(plan_.layouts.size());
      plan_.layouts.push_back(
          {reserve(lives_[value], 1, Layout::bytes(steps, node.shape.size())), steps, node.shape.size(), value.id});
    } else if (form.role != Role::sink && form.role != Role::store) {
      for (Value result = value;
           result == value || (result.id < graph().size() && result.node().role() == Role::sibling); ++result.id) {
        instruction.outputs.push_back({.buffer = lives_[result].made == kAbsent ? kAbsent : buffer_of(result),
                                       .row_bytes = ratio(result.node().bytes(), instruction.rows_per_step),
                                       .cold = is_cold(result)});
      }
    }
    constexpr Index kFlopsPerByte = 2;  // what a core could compute while it moves a byte
    Index work = form.flops + form.effort + kFlopsPerByte * ratio(node.bytes(), instruction.rows_per_step);
    for (const Operand& input : instruction.inputs)
      work += input.read == Read::rows ? kFlopsPerByte * input.row_bytes : 0;
    instruction.work_per_row = static_cast<double>(work);
    return instruction;
  }

  /// Gives the store at `at` a result, which stands for the memory of the next load.
  [[gnu::cold]] void add_relay(int at) {
    const Value load = order_[at].node.input(1);
    const Value next = source(order_[at].node.input(2));
    const int block = lives_.block(at);
    Instruction& loop = plan_.instructions[block];
    const Buffer loaded = plan_.buffers[indices_[load.id]];
    if (loaded.local)
      plan_.reservations[loaded.reservation] = {2 * relay_half(loaded.step_bytes), block, loop.body_end - 1};
    const Operand rows = plan_.instructions[at].inputs[2];
    plan_.instructions[at].outputs.push_back(
        {.buffer = static_cast<int>(plan_.buffers.size()), .row_bytes = rows.row_bytes});
    plan_.buffers.push_back({.step_bytes = loaded.step_bytes});
    const int maker = lives_[next].made;
    const bool can_move = rows.repacked == kAbsent && plan_.buffers[rows.buffer].local &&
                          next.node().role() != Role::load && maker != kAbsent && lives_.block(maker) == block &&
                          std::none_of(loop.relays.begin(), loop.relays.end(),
                                       [&](const Relay& other) { return other.next == rows.buffer; });
    const bool is_closed = lives_[load.input(0)].last_reader >= loop.body_end;
    const bool is_spare = can_move && !is_closed && lives_[next].readers == 1 && op_as<Matmul>(next);
    loop.relays.push_back({lives_[load].made, at, can_move ? rows.buffer : kAbsent, is_spare ? maker : kAbsent});
  }

  [[gnu::cold]] Instruction lower_loop(int at) const {
    Instruction instruction;
    instruction.steps = graph().frames[order_[at].loop].steps;
    instruction.body_end = order_[at].body_end;
    instruction.reverse = order_[at].reverse;
    return instruction;
  }

  Plan& plan_;
  const List<Scheduled>& order_;
  const List<Placement>& placements_;
  Lives lives_;
  List<int> indices_;  // by node: of its buffer or layout
  int threads_;
};

}  // namespace skipgrad::detail
