#pragma once

// What demand and memory must satisfy. Builds with SKIPGRAD_VERIFY check it for each plan.

#include "skipgrad/detail/ir/verify.hpp"
#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// A mask under 64 random choices of its atoms, one for each bit. An "any" holds wherever what it is over does, and a
/// wide atom only in the rows that its steady part leaves.
class MaskSamples {
 public:
  std::uint64_t operator()(Mask mask) {
    if (mask == kAll || mask == kNone) return mask == kAll ? ~std::uint64_t{0} : 0;
    if (std::ssize(known_) <= mask.id) known_.resize(graph().size());
    if (known_[mask.id]) return *known_[mask.id];
    const Value value = value_of(mask);
    const auto input = [&](int i) { return (*this)({value.input(i).id}); };
    std::uint64_t bits = mix(7, mask.id);
    if (value.is<Decision>()) {
      bits = (input(0) & input(1)) | (~input(0) & input(2));
    } else {
      const bool is_any = value.node().logic.has_any;
      const std::uint64_t surely = is_any ? input(0) : 0;
      if (is_any) bits = surely | (bits & mix(8, mask.id));
      known_[mask.id] = bits;  // its steady part may be made from it
      if ((!is_any || value.is<AnyOverWide>()) && is_wide(value.shape()))
        bits = surely | (bits & (*this)(steady_part(mask, along_axis(value.rank() - 1))));
    }
    return *(known_[mask.id] = bits);
  }

 private:
  List<std::optional<std::uint64_t>> known_;
};

/// Demand covers every read within a phase. A register's is followed from step to step, which this does not check.
SKIPGRAD_FUNC void verify_demand(const List<Value>& roots, const List<Mask>& demand) {
  const ValueSet needed = needed_by(roots);
  MaskSamples sample;
  for (Id id = 0; id < std::ssize(demand); ++id) {
    const Value value{id};
    const Node& node = value.node();
    const Id reader = node.inner_frame == kNoId ? node.frame : node.inner_frame;
    if (!needed[id] || is_carry_node(value) || value.shape().size() == 0 || graph().frames[reader].total_steps == 0)
      continue;
    require(fits_left(shape_of(demand[id]), value.shape()), "demand", value, "has a demand that does not fit");
    const Mask domain = demand[id] & node.live;
    const Sources sources = sources_of(value, Edges::data);
    for (int i = 0; i < sources.size(); ++i) {
      const Value source = sources[i];
      if (source.node().is_leaf() || source.node().phase != node.phase || demand[source.id] == kAll) continue;
      const Mask read = value.index() > 0 ? domain : node.own_needs(i, domain).value_or(domain);
      require((sample(read) & sample(node.exact_rows_of(i)) & ~sample(demand[source.id])) == 0, "demand", value,
              "reads entries that are not demanded");
    }
  }
}

/// No two live values are in one place. Memory is shared in three ways:
/// - Reservations that overlap in the arena do not overlap in time, and each spans every use of what it holds.
/// - An heir takes its donor's memory: always, or through a GuardedAlias in the calls in which the two store the same rows. Its
///   instruction is the donor's last reader and allows that, and both have the same steps.
/// - A DoubleBuffer moves a load, and the value that is stored, at each step. So neither is kept for all steps if it moves,
///   and such a load is no donor.
class MemoryVerifier {
 public:
  explicit MemoryVerifier(const Plan& plan)
      : plan_(plan), writers_(plan.buffers.size(), kAbsent), last_reads_(writers_) {
    check_arena();
    for (int at = 0; at < std::ssize(plan.instructions); ++at) check_uses(at);
    List<int> results = plan.results;
    for (const Commit& update : plan.updates) results.append({update.values, update.flags, update.ids});
    for (const int buffer : results)
      buffer == kAbsent ? void() : use(buffer, static_cast<int>(plan.instructions.size()));
    List<int> holders(plan.reservations.size(), kAbsent);
    for (const Instruction& instruction : plan.instructions) {
      for (const Port& output : instruction.outputs) {
        const int reservation = output.buffer == kAbsent ? kAbsent : plan.buffers[output.buffer].reservation;
        const int donor = reservation == kAbsent ? kAbsent : std::exchange(holders[reservation], output.buffer);
        if (donor != kAbsent) check_heir(output.buffer, donor);
      }
      for (const GuardedAlias& loan : instruction.loans) check_heir(loan.borrower, loan.lender);
      for (const DoubleBuffer& relay : instruction.relays) {
        if (relay.next == kAbsent) continue;
        check(plan.buffers[relay.next].local && loop_of(writers_[relay.next]) == loop_of(relay.store), relay.next,
              "is relayed from outside its step");
      }
    }
  }

 private:
  void check(bool holds, int buffer, const char* what) const {
    require(holds, "lowering", plan_.buffers[buffer].value, what);
  }
  int loop_of(int at) const { return at < std::ssize(plan_.instructions) ? plan_.instructions[at].loop : kAbsent; }
  bool is_inside(int at, int loop) const { return loop < at && at < plan_.instructions[loop].body_end; }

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

  void check_uses(int at) {
    const Instruction& instruction = plan_.instructions[at];
    for (const Port& input : instruction.inputs) {
      if (input.read != Read::none) use(input.buffer, at), last_reads_[input.buffer] = at;
    }
    for (const Port& output : instruction.outputs) {
      if (output.buffer != kAbsent) writers_[output.buffer] = at, use(output.buffer, at);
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
      if (!buffer.local || !is_inside(writers_[index], loop))
        first = loop, last = plan_.instructions[loop].body_end - 1;
    }
    check(spans(buffer.reservation, first, last), index, "is used outside its reservation");
    check(!buffer.local || loop_of(writers_[index]) == kAbsent || is_inside(at, loop_of(writers_[index])), index,
          "keeps one step, but is read after it");
  }

  void check_heir(int heir, int donor) const {
    const Instruction& writer = plan_.instructions[writers_[heir]];
    const Execution execution = writer.value.node().execution();
    const Buffer& from = plan_.buffers[donor];
    const Buffer& to = plan_.buffers[heir];
    check(execution.overwrites >= 0 && writer.inputs[execution.overwrites].buffer == donor &&
              writer.outputs[execution.overwriter].buffer == heir,
          heir, "takes memory that its op does not offer");
    check(last_reads_[donor] == writers_[heir], heir, "is written over a value that is still to be read");
    check(from.steps == to.steps && from.step_bytes == to.step_bytes, heir, "is written over a value of another size");
    check(!from.value.is<LoadCarry>() || !from.local, heir, "is written over a load that a relay may move");
  }

  const Plan& plan_;
  List<int> writers_;  // by buffer: instructions
  List<int> last_reads_;
};

}  // namespace skipgrad::detail
