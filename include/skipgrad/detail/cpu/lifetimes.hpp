#pragma once

// Finds how long each value of a schedule lives, how many steps of it are kept, and whose memory it takes over.

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/passes/schedule.hpp"

namespace skipgrad::detail {

/// Times are positions in the schedule.
struct Life {
  int made = kAbsent;
  int readers = 0;  // a count
  int last_reader = kAbsent;
  int last = kAbsent;            // use, counting a loop that it is not made in as one long use
  int last_outermost = kAbsent;  // the same, counting every loop so
  bool escapes = false;          // it, or a value in the same memory, outlives its step, so all its steps are kept
  Value donor;                   // the input that it is written over
  bool borrows = false;          // it has memory of its own too, for calls in which the donor stores other rows
  bool is_kept = false;          // from call to call
  int chunks = kAbsent;  // the loop over chunks whose step it never outlives, so that only one chunk of it is kept
};

class Lives {
 public:
  SKIPGRAD_COLD Lives(const List<Scheduled>& order, const List<Placement>& placements, const List<Value>& results,
                      const ValueSet& kept, bool reuse_memory)
      : order_(order), placements_(placements), lives_(placements.size()) {
    const int length = static_cast<int>(order.size());
    find_blocks();
    for (int at = 0; at < length; ++at) note_uses(at);
    for (const Value result : results) use(result, length);
    for (Id id = 0; id < std::ssize(kept); ++id) lives_[id].is_kept = kept[Value{id}.result(0).id];
    List<Value> heirs;
    for (int at = 0; reuse_memory && at < length; ++at) {
      if (const Value heir = find_donor(at)) heirs.push_back(heir);
    }
    for (; !heirs.empty(); heirs.pop_back()) {
      const Life& heir = lives_[heirs.back().id];
      Life& donor = lives_[heir.donor.id];
      donor.last = std::max(donor.last, blocks_[donor.made] == blocks_[heir.made] ? heir.last : kAbsent);
      donor.last_outermost = std::max(donor.last_outermost, heir.last_outermost);
      donor.escapes = donor.escapes || heir.escapes;
    }
  }

  const Life& operator[](Value value) const { return lives_[value.id]; }

  /// The position of the loop around a position, or kAbsent.
  int block(int at) const { return blocks_[at]; }

  /// The loop directly inside `block` that holds `at`; `at` itself if none does; or kAbsent if it is outside `block`.
  SKIPGRAD_COLD int enclosing(int at, int block) const {
    while (at != kAbsent && blocks_[at] != block) at = blocks_[at];
    return at;
  }

 private:
  Value source(Value value) const { return placements_[value.id].source; }
  int end_of(int at) const { return at < std::ssize(order_) && !order_[at].node ? order_[at].body_end - 1 : at; }

  SKIPGRAD_COLD void find_blocks() {
    int block = kAbsent;
    for (int at = 0; at <= std::ssize(order_); ++at) {
      while (block != kAbsent && order_[block].body_end <= at) block = blocks_[block];
      blocks_.push_back(block);
      if (at < std::ssize(order_) && !order_[at].node) block = at;
    }
  }

  SKIPGRAD_COLD void use(Value value, int at) {
    value = source(value);
    if (value.node().is_leaf()) return;
    Life& life = lives_[value.id];
    if (life.made == kAbsent) {
      life.made = value.index() > 0 ? lives_[value.result(0).id].made : at;
      life.chunks = blocks_[life.made];
      while (life.chunks != kAbsent && !graph().frames[order_[life.chunks].loop].is_chunked)
        life.chunks = blocks_[life.chunks];
    }
    if (life.chunks != kAbsent && enclosing(at, life.chunks) == kAbsent) life.chunks = kAbsent;
    const int inside = enclosing(at, blocks_[life.made]);
    life.escapes = life.escapes || inside == kAbsent || value.is<MakeLayout>();
    life.readers += at != life.made ? 1 : 0;
    life.last_reader = at;
    if (inside != kAbsent) life.last = std::max(life.last, end_of(inside));
    life.last_outermost = std::max(life.last_outermost, end_of(enclosing(at, kAbsent)));
    if (placements_[value.id].layout) use(placements_[value.id].layout, at);
  }

  SKIPGRAD_COLD void note_uses(int at) {
    const Value value = order_[at].node;
    if (!value) return;
    use(value, at);
    for (int i = 1; i < value.node().execution().writes; ++i) use(value.result(i), at);
    if (placements_[value.id].rows) use(placements_[value.id].rows, at);
    for (const Operand& operand : value.node().operands) {
      if (operand.read != Read::none) use(operand.value, at);
      Life& life = lives_[source(operand.value).id];
      if (operand.read == Read::history) life.escapes = true, life.chunks = kAbsent;
    }
  }

  /// Returns the result at `at` that can be written over an input, if any. Only registers carry anything between
  /// steps, so an input's last reader may write over each step of it, whichever loop made it.
  SKIPGRAD_COLD Value find_donor(int at) {
    const Value value = order_[at].node;
    const Execution execution = value ? value.node().execution() : Execution{};
    if (execution.overwrites < 0) return {};
    const Node& node = value.node();
    const Value heir = value.result(execution.overwriter);
    const Value input = source(value.input(execution.overwrites));
    Life& life = lives_[heir.id];
    const Life& donor = lives_[input.id];
    const auto reads = std::count_if(node.operands.begin(), node.operands.end(),
                                     [&](Operand other) { return source(other.value) == input; });
    const bool may_move = input.is<LoadCarry>() && !donor.escapes;  // see cpu/double_buffer.hpp
    if (life.made == kAbsent || life.is_kept || donor.is_kept || may_move || donor.last_reader != at || donor.borrows ||
        reads != 1 || input.frame() != node.frame || input.bytes() != heir.bytes() || life.chunks != donor.chunks)
      return {};
    const bool has_all_steps = donor.escapes || blocks_[donor.made] == kAbsent;
    const Value ours = placements_[value.id].layout;
    const Value theirs = placements_[input.id].layout;
    if (!has_all_steps && blocks_[donor.made] != blocks_[at]) return {};
    if (ours != theirs && !(ours && theirs && ours.shape() == theirs.shape() && has_all_steps && life.escapes))
      return {};
    life.donor = input;
    life.borrows = ours != theirs;
    life.escapes = life.escapes || (has_all_steps && blocks_[at] != kAbsent);
    return heir;
  }

  const List<Scheduled>& order_;
  const List<Placement>& placements_;
  List<int> blocks_;  // by position
  List<Life> lives_;  // by value
};

}  // namespace skipgrad::detail
