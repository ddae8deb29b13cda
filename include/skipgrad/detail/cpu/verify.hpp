#pragma once

// What a plan's memory must satisfy. Builds with SKIPGRAD_VERIFY check it for each plan.

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/ir/verify.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// No two live values are in one place:
/// - Reservations that overlap in the arena do not overlap in time, and each spans every use of what it holds.
/// - Two jobs of one stage have no memory in common that either writes.
/// - An in-place output is made by its input's last reader, whose kernel offers that, and both have the same steps.
/// - A double buffer moves a load, and the value that is stored, at each step. So neither holds all its steps if it
///   moves, and nothing is written in place over such a load.
class MemoryVerifier {
 public:
  explicit MemoryVerifier(const Plan& plan)
      : plan_(plan), writers_(plan.buffers.size(), kAbsent), last_reads_(writers_) {}

  void run() {
    check_arena();
    for (const Stage& stage : plan_.stages) check_stage(stage);
    for (int at = 0; at < std::ssize(plan_.instructions); ++at) check_uses(at);
    List<int> results = plan_.results;
    for (const Commit& update : plan_.updates) results.append({update.values, update.flags, update.ids});
    for (const WatchedBuffers& each : plan_.watched) results.append({each.value, each.gradient});
    for (const int buffer : results) {
      if (buffer != kAbsent) use(buffer, static_cast<int>(plan_.instructions.size()));
    }
    List<int> holders(plan_.reservations.size(), kAbsent);
    for (const Instruction& instruction : plan_.instructions) {
      for (const Port& output : instruction.outputs) {
        const int reservation = output.buffer == kAbsent ? kAbsent : plan_.buffers[output.buffer].reservation;
        const int earlier = reservation == kAbsent ? kAbsent : std::exchange(holders[reservation], output.buffer);
        if (earlier != kAbsent) check_in_place(output.buffer, earlier);
      }
      for (const GuardedAlias& alias : instruction.body.guarded_aliases) check_in_place(alias.output, alias.input);
      for (const DoubleBuffer& pair : instruction.body.double_buffers) {
        if (pair.next == kAbsent) continue;
        check(plan_.buffers[pair.next].local && loop_of(writers_[pair.next]) == loop_of(pair.store), pair.next,
              "is double buffered from outside its step");
      }
    }
  }

 private:
  void check(bool holds, int buffer, const char* what) const {
    require(holds, "lowering", plan_.buffers[buffer].value, what);
  }
  int loop_of(int at) const { return at < std::ssize(plan_.instructions) ? plan_.instructions[at].parent : kAbsent; }
  bool is_inside(int at, int loop) const { return loop < at && at < plan_.instructions[loop].body.end; }

  void check_arena() const {
    List<const Reservation*> by_start;
    for (const Reservation& reservation : plan_.reservations) by_start.push_back(&reservation);
    std::sort(by_start.begin(), by_start.end(), [](const auto* a, const auto* b) { return a->first < b->first; });
    for (auto a = by_start.begin(); a != by_start.end(); ++a) {
      const Index end = (*a)->offset + (*a)->bytes;
      bool apart = end <= plan_.arena_bytes;
      for (auto b = a + 1; b != by_start.end() && (*b)->first <= (*a)->last; ++b)
        apart = apart && (end <= (*b)->offset || (*b)->offset + (*b)->bytes <= (*a)->offset);
      if (!apart) fail("verify", {"two reservations overlap. This is a bug in skipgrad."});
    }
  }

  void check_stage(const Stage& stage) const {
    struct Use {
      Range bytes;
      const Job* job;
      bool writes;
    };
    List<Use> uses;
    for (const Job& job : stage.jobs) {
      const auto add = [&](int index, bool writes) {
        if (index == kAbsent || plan_.reservations[index].bytes == 0) return;
        const Reservation& used = plan_.reservations[index];
        uses.push_back({{used.offset, used.offset + used.bytes}, &job, writes});
      };
      for (int at = job.begin; at < job.end; ++at) {
        const Instruction& instruction = plan_.instructions[at];
        for (const Port& input : instruction.inputs) {
          if (input.buffer != kAbsent) add(plan_.buffers[input.buffer].reservation, false);
          add(input.gathered, true);
        }
        for (const Port& output : instruction.outputs) {
          if (output.buffer != kAbsent) add(plan_.buffers[output.buffer].reservation, true);
        }
        for (const GuardedAlias& alias : instruction.body.guarded_aliases)
          add(plan_.buffers[alias.input].reservation, true);
        if (instruction.rows != kAbsent) add(plan_.layouts[instruction.rows].reservation, false);
        if (instruction.does == Instruction::Does::build_layout)
          add(plan_.layouts[instruction.result].reservation, true);
        add(instruction.shared_scratch, true);
      }
    }
    std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) { return a.bytes.begin < b.bytes.begin; });
    for (const Use* a = uses.begin(); a != uses.end(); ++a) {
      for (const Use* b = a + 1; b != uses.end() && b->bytes.begin < a->bytes.end; ++b) {
        if (a->job != b->job && (a->writes || b->writes))
          fail("verify", {"two jobs of one stage share memory. This is a bug in skipgrad."});
      }
    }
  }

  void check_uses(int at) {
    const Instruction& instruction = plan_.instructions[at];
    for (const Port& input : instruction.inputs) {
      if (input.read == Read::none) continue;
      use(input.buffer, at);
      last_reads_[input.buffer] = at;
    }
    for (const Port& output : instruction.outputs) {
      if (output.buffer == kAbsent) continue;
      writers_[output.buffer] = at;
      use(output.buffer, at);
    }
    if (instruction.rows == kAbsent) return;
    require(spans(plan_.layouts[instruction.rows].reservation, at, at), "lowering", instruction.value,
            "outlives its rows' layout");
  }

  bool spans(int reservation, int first, int last) const {
    return plan_.reservations[reservation].first <= first && last <= plan_.reservations[reservation].last;
  }

  /// A loop counts as one long use, unless the value is made anew in each of its steps.
  void use(int index, int at) {
    const Buffer& buffer = plan_.buffers[index];
    if (buffer.reservation == kAbsent) return;
    check(writers_[index] != kAbsent, index, "is read before it is written");
    if (at == std::ssize(plan_.instructions)) last_reads_[index] = at;
    check(buffer.layout == kAbsent || spans(plan_.layouts[buffer.layout].reservation, at, at), index,
          "outlives its layout");
    int first = at;
    int last = at;
    for (int loop = loop_of(at); loop != kAbsent; loop = loop_of(loop)) {
      if (buffer.local && is_inside(writers_[index], loop)) continue;
      first = loop;
      last = plan_.instructions[loop].body.end - 1;
    }
    check(spans(buffer.reservation, first, last), index, "is used outside its reservation");
    check(!buffer.local || loop_of(writers_[index]) == kAbsent || is_inside(at, loop_of(writers_[index])), index,
          "keeps one step, but is read after it");
  }

  void check_in_place(int output, int input) const {
    const Instruction& writer = plan_.instructions[writers_[output]];
    const Execution execution = execution_of(writer.value);
    const Buffer& from = plan_.buffers[input];
    const Buffer& to = plan_.buffers[output];
    check(execution.overwrites >= 0 && writer.inputs[execution.overwrites].buffer == input &&
              writer.outputs[execution.overwriter].buffer == output,
          output, "takes memory that its op does not offer");
    check(last_reads_[input] == writers_[output], output, "is written over a value that is still to be read");
    check(from.steps == to.steps && from.step_bytes == to.step_bytes, output,
          "is written over a value of another size");
    check(!from.value.is<LoadCarry>() || !from.local, output, "is written over a load that a double buffer may move");
  }

  const Plan& plan_;
  List<int> writers_;  // by buffer: instructions
  List<int> last_reads_;
};

}  // namespace skipgrad::detail
