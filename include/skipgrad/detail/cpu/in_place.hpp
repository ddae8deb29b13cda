#pragma once

// Lets a result take the memory of an input, if its kernel offers that and is the input's last reader. A reader by
// rows needs each step of its input only at that same step, so it may write over it then, whichever loop made it.
//
// So an LSTM's input projection, its scores, its gates and the scores' cotangent take turns in one buffer.

#include "skipgrad/detail/cpu/lifetimes.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

class InPlaceSearch {
 public:
  InPlaceSearch(const Compilation& compilation, Lifetimes& lifetimes)
      : schedule_(compilation.schedule), placements_(compilation.placements), lifetimes_(lifetimes) {}

  void run() {
    List<Value> outputs;
    for (int at = 0; at < lifetimes_.length(); ++at) {
      if (schedule_[at].is_loop()) continue;
      const Value node = schedule_[at].node;
      const Execution offer = execution_of(node);
      if (offer.overwrites < 0) continue;
      const Value output = node.result(offer.overwriter);
      if (try_in_place(output, lifetimes_.source(node.input(offer.overwrites)), at)) outputs.push_back(output);
    }
    // Last first, so that the first value of a chain, which owns the memory, lives as long as any of them.
    for (; !outputs.empty(); outputs.pop_back()) extend_input_of(lifetimes_[outputs.back()]);
  }

 private:
  /// Whether nothing needs the input once the instruction at `at` has read it.
  bool is_free_after(Value input, int at) const {
    const Lifetime& life = lifetimes_[input];
    const Operands& operands = schedule_[at].node.node().operands;
    const auto is_input = [&](Operand operand) { return lifetimes_.source(operand.value) == input; };
    const bool is_read_once = std::count_if(operands.begin(), operands.end(), is_input) == 1;
    const bool is_read_beside = lifetimes_.job(at) && lifetimes_.job(at)->stage == life.shared_in_stage;
    return life.last_reader == at && is_read_once && !life.is_cached && !is_read_beside;
  }

  /// A guarded alias gets its address as its loop starts, and a load that holds one step may get a new one at each
  /// step.
  bool has_fixed_address(Value input) const {
    const Lifetime& life = lifetimes_[input];
    const bool may_be_double_buffered = input.is<LoadCarry>() && !life.escapes;
    return !life.is_guarded && !may_be_double_buffered;
  }

  bool has_same_size(Value input, Value output) const {
    const bool has_same_steps =
        input.frame() == output.frame() && lifetimes_[input].chunk_loop == lifetimes_[output].chunk_loop;
    return has_same_steps && input.bytes() == output.bytes();
  }

  bool try_in_place(Value output, Value input, int at) {
    Lifetime& life = lifetimes_[output];
    const bool needs_memory_in_call = life.made != kAbsent && !life.is_cached;
    if (!needs_memory_in_call || !is_free_after(input, at)) return false;
    if (!has_fixed_address(input) || !has_same_size(input, output)) return false;

    const int input_loop = lifetimes_.parent(lifetimes_[input].made);
    const bool has_all_steps = lifetimes_[input].escapes || input_loop == kAbsent;
    // An input that holds one step is renewed by its own loop, so only a result in that same body can share it.
    if (!has_all_steps && input_loop != lifetimes_.parent(at)) return false;

    // Layouts that cannot be proved equal often turn out so, as a forward value's and its cotangent's do.
    const Value ours = placements_[output.id].layout;
    const Value theirs = placements_[input.id].layout;
    const bool may_turn_out_equal = ours && theirs && ours.shape() == theirs.shape();
    // The guard is decided once, as the outermost loop starts, so both must hold all their steps.
    const bool can_guard = may_turn_out_equal && has_all_steps && life.escapes;
    if (ours != theirs && !can_guard) return false;

    life.overwrites = input;
    life.is_guarded = ours != theirs;
    // Each step is written where the input has it.
    if (has_all_steps && lifetimes_.parent(at) != kAbsent) life.escapes = true;
    return true;
  }

  void extend_input_of(const Lifetime& output) {
    Lifetime& input = lifetimes_[output.overwrites];
    // `last` is a position in its maker's body. If the bodies differ, the input escapes, and only `last_outermost`
    // counts.
    if (lifetimes_.parent(input.made) == lifetimes_.parent(output.made)) input.last = std::max(input.last, output.last);
    input.last_outermost = std::max(input.last_outermost, output.last_outermost);
    input.escapes = input.escapes || output.escapes;
  }

  const List<Scheduled>& schedule_;
  const List<Placement>& placements_;
  Lifetimes& lifetimes_;
};

}  // namespace skipgrad::detail
