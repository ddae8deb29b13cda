#pragma once

// Turns a schedule into instructions, and decides how long each value lives and how many steps of it are kept.

#include "skipgrad/compile/plan.hpp"
#include "skipgrad/compile/schedule.hpp"

namespace skipgrad::detail {

class Lowering {
 public:
  [[gnu::cold]] Lowering(Plan& plan, const List<Scheduled>& order, const List<Placement>& placements,
                         const List<Value>& results, int threads, bool reuse_memory)
      : plan_(plan),
        order_(order),
        placements_(placements),
        lives_(placements.size()),
        threads_(threads),
        reuse_memory_(reuse_memory) {
    const int length = static_cast<int>(order.size());
    find_blocks();
    for (int at = 0; at < length; ++at) note_uses(at);
    for (const Value result : results) use(result, length);
    for (int at = 0; at < length; ++at) plan.instructions.push_back(order[at].node ? lower_node(at) : lower_loop(at));
    for (const Value result : results) plan.results.push_back(buffer_of(source(result)));
    plan.arena_bytes = plan_memory(plan.reservations, length, reuse_memory);
  }

 private:
  static constexpr int kOutside = -1;  // the block of instructions in no loop; the others go by their loop's position

  struct Life {
    int made = kAbsent;
    int last = kAbsent;            // use, counting a loop that it is not made in as one long use
    int last_outermost = kAbsent;  // the same, counting every loop so
    bool escapes = false;          // it is read outside the loop that makes it, so all its steps are kept
    int index = kAbsent;           // of its buffer or layout
  };

  Value source(Value value) const { return placements_[value.id].source; }
  static Index total_steps(Id frame) { return graph().frames[frame].total_steps; }
  static Index ratio(Index many, Index few) { return few == 0 ? 0 : many / few; }
  Id scope_at(int at) const { return blocks_[at] == kOutside ? kTopFrame : order_[blocks_[at]].loop; }

  [[gnu::cold]] void find_blocks() {
    int block = kOutside;
    for (int at = 0; at <= std::ssize(order_); ++at) {
      while (block != kOutside && order_[block].body_end <= at) block = blocks_[block];
      blocks_.push_back(block);
      if (at < std::ssize(order_) && !order_[at].node) block = at;
    }
  }

  /// The loop directly inside `block` that holds `at`; `at` itself if none does; or kAbsent if it is outside `block`.
  [[gnu::cold]] int enclosing(int at, int block) const {
    while (at != kOutside && blocks_[at] != block) at = blocks_[at];
    return at;
  }
  int end_of(int at) const { return at < std::ssize(order_) && !order_[at].node ? order_[at].body_end - 1 : at; }

  [[gnu::cold]] void use(Value value, int at) {
    value = source(value);
    if (value.node().role() == Role::leaf) return;
    Life& life = lives_[value.id];
    if (life.made == kAbsent) life.made = value.node().role() == Role::sibling ? lives_[value.input(0).id].made : at;
    const int inside = enclosing(at, blocks_[life.made]);
    life.escapes = life.escapes || inside == kAbsent || value.node().role() == Role::layout;
    if (inside != kAbsent) life.last = std::max(life.last, end_of(inside));
    life.last_outermost = std::max(life.last_outermost, end_of(enclosing(at, kOutside)));
    if (placements_[value.id].layout) use(placements_[value.id].layout, at);
  }

  [[gnu::cold]] void note_uses(int at) {
    const Value value = order_[at].node;
    if (!value) return;
    use(value, at);
    if (placements_[value.id].rows) use(placements_[value.id].rows, at);
    for (int i = 0; i < std::ssize(value.node().inputs); ++i) {
      if (value.node().form().read(i) != Read::none) use(value.input(i), at);
    }
  }

  [[gnu::cold]] int reserve(Index steps, Index bytes, int first, int last) {
    plan_.reservations.push_back({Shape{steps, bytes}.size(), first, last});
    return static_cast<int>(plan_.reservations.size()) - 1;
  }

  [[gnu::cold]] int reserve(const Life& life, Index steps, Index bytes) {
    return life.escapes ? reserve(steps, bytes, enclosing(life.made, kOutside), life.last_outermost)
                        : reserve(steps, bytes, life.made, life.last);
  }

  int layout_index(Value layout) const { return layout ? lives_[layout.id].index : kAbsent; }

  /// `donor` is a value whose memory it takes over.
  [[gnu::cold]] int buffer_of(Value value, Value donor = {}) {
    Life& life = lives_[value.id];
    if (life.index != kAbsent) return life.index;
    const Value layout = placements_[value.id].layout;
    const Index bytes = value.node().bytes();
    Buffer buffer{.leaf = op_as<Leaf>(value),
                  .layout = layout_index(layout),
                  .row_bytes = layout ? ratio(bytes, layout.shape().size()) : bytes,
                  .step_bytes = bytes,
                  .local = !life.escapes};
    if (donor) {
      buffer.reservation = plan_.buffers[buffer_of(donor)].reservation;
      plan_.reservations[buffer.reservation].last = life.last;
    } else if (!buffer.leaf) {
      buffer.reservation =
          reserve(life, ratio(total_steps(value.frame()), life.escapes ? 1 : total_steps(scope_at(life.made))), bytes);
    }
    plan_.buffers.push_back(buffer);
    return life.index = static_cast<int>(plan_.buffers.size()) - 1;
  }

  /// The input that the node at `at` can write over, if any.
  [[gnu::cold]] Value donor_for(int at) const {
    const Value value = order_[at].node;
    const Node& node = value.node();
    if (!reuse_memory_ || node.form().overwrites < 0 || lives_[value.id].escapes) return {};
    const Value input = source(node.inputs[node.form().overwrites]);
    const Life& life = lives_[input.id];
    const bool ends_here = life.last == at && !life.escapes && blocks_[life.made] == blocks_[at];
    const bool alike = input.frame() == node.frame && input.node().bytes() == node.bytes() &&
                       placements_[input.id].layout == placements_[value.id].layout;
    const auto reads =
        std::count_if(node.inputs.begin(), node.inputs.end(), [&](Value other) { return source(other) == input; });
    return ends_here && alike && reads == 1 ? input : Value{};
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
      instruction.result = lives_[value.id].index = static_cast<int>(plan_.layouts.size());
      plan_.layouts.push_back(
          {reserve(lives_[value.id], 1, Layout::bytes(steps, node.shape.size())), steps, node.shape.size(), value.id});
    } else if (form.role != Role::sink && form.role != Role::store) {
      for (Value result = value;
           result == value || (result.id < graph().size() && result.node().role() == Role::sibling); ++result.id) {
        const int buffer =
            lives_[result.id].made == kAbsent ? kAbsent : buffer_of(result, result == value ? donor_for(at) : Value{});
        instruction.outputs.push_back(
            {.buffer = buffer, .row_bytes = ratio(result.node().bytes(), instruction.rows_per_step)});
      }
    }
    constexpr Index kFlopsPerByte = 2;  // what a core could compute while it moves a byte
    Index work = form.flops + form.effort + kFlopsPerByte * ratio(node.bytes(), instruction.rows_per_step);
    for (const Operand& input : instruction.inputs)
      work += input.read == Read::rows ? kFlopsPerByte * input.row_bytes : 0;
    instruction.work_per_row = static_cast<double>(work);
    return instruction;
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
  List<int> blocks_;  // by position
  List<Life> lives_;  // by node
  int threads_;
  bool reuse_memory_;
};

}  // namespace skipgrad::detail
