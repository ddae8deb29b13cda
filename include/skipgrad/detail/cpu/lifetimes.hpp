#pragma once

// The first half of buffer assignment: how long each value lives, and how many of its steps are stored at once.
//
// Times are positions in the schedule, in which a loop comes just before its body. A value in a loop stands for all its
// steps. If it is read only in the step that makes it, its buffer holds one step, which the next overwrites. Otherwise
// it *escapes*, and its buffer holds them all.
//
//   0  a = ...
//   1  loop          `a` is read at every step, so it lives until 3, where the loop ends
//   2    b = f(a)    `b` is read only in its own step: it lives from 2 to 3, with room for one step
//   3    c = g(b)    `c` escapes: it lives from 1 to 4, with room for all the steps
//   4  d = h(c)

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/passes/stages/entries.hpp"

namespace skipgrad::detail {

struct Lifetime {
  int made = kAbsent;  // the position of its maker, or kAbsent if it is never stored
  int readers = 0;     // a count
  int last_reader = kAbsent;

  bool escapes = false;
  /// Its last use, if it does not escape. A use in a loop that it is not made in lasts to the end of that loop.
  int last = kAbsent;
  /// Its last use, if it escapes. A use in any loop lasts to the end of the outermost one.
  int last_outermost = kAbsent;
  /// The loop over chunks whose step it never outlives, if any. It is then stored for one chunk at a time.
  int chunk_loop = kAbsent;
  bool is_cached = false;  // from call to call
  /// The last stage in which two threads may use the same part of it at once.
  int shared_in_stage = kAbsent;

  // cpu/in_place.hpp sets these. Where two values share memory, it also extends the fields above to cover both.
  Value overwrites;         // the input whose memory it takes
  bool is_guarded = false;  // it has memory of its own too, for calls in which that input stores other rows
};

class Lifetimes {
 public:
  explicit Lifetimes(const Compilation& compilation)
      : schedule_(compilation.schedule),
        placements_(compilation.placements),
        lifetimes_(placements_.size()),
        jobs_(schedule_.size() + 1, nullptr) {
    find_parents();
    for (const ScheduledJob& job : compilation.jobs) std::fill(&jobs_[job.begin], &jobs_[job.end], &job);
    for (int at = 0; at < length(); ++at) {
      if (!schedule_[at].is_loop()) note_uses(at);
    }
    // The caller reads these after the last instruction.
    for (const Value result : compilation.graph.results) use(result, length());
    for (const Value value : compilation.graph.read_after_call()) use(value, length());
    for (Id id = 0; id < std::ssize(compilation.cached); ++id)
      lifetimes_[id].is_cached = compilation.cached[Value{id}.result(0).id];
  }

  int length() const { return static_cast<int>(schedule_.size()); }
  Lifetime& operator[](Value value) { return lifetimes_[value.id]; }
  const Lifetime& operator[](Value value) const { return lifetimes_[value.id]; }

  /// The value that holds another's data, as a view has none of its own.
  Value source(Value value) const { return placements_[value.id].source; }

  /// Null if the plan has no stages.
  const ScheduledJob* job(int at) const { return jobs_[at]; }

  /// The position of the loop around a position, or kAbsent at the top.
  int parent(int at) const { return parents_[at]; }

  /// The entry of the body of `loop` that is or holds `at`, or kAbsent if `at` is outside it. The top is the body of
  /// kAbsent.
  int entry_in(int loop, int at) const {
    while (at != kAbsent && parents_[at] != loop) at = parents_[at];
    return at;
  }

  /// The frame of the loop around a position.
  Id frame_around(int at) const { return parent(at) == kAbsent ? kTopFrame : schedule_[parent(at)].loop; }

 private:
  /// The last position of an entry: its own, unless it is a loop.
  int end_of(int at) const { return at < length() && schedule_[at].is_loop() ? schedule_[at].body_end - 1 : at; }

  void find_parents() {
    int loop = kAbsent;
    for (int at = 0; at <= length(); ++at) {
      while (loop != kAbsent && schedule_[loop].body_end <= at) loop = parents_[loop];
      parents_.push_back(loop);
      if (at < length() && schedule_[at].is_loop()) loop = at;
    }
  }

  int chunk_loop_around(int at) const {
    int loop = parents_[at];
    while (loop != kAbsent && !graph().frames[schedule_[loop].loop].is_chunked) loop = parents_[loop];
    return loop;
  }

  /// Uses must be noted in order, and the first is usually the making. But a kernel writes an optional result only if
  /// something reads it, so the first use of that is its first reader.
  void use(Value value, int at) {
    value = source(value);
    if (value.node().is_leaf()) return;
    Lifetime& life = lifetimes_[value.id];
    if (life.made == kAbsent) {
      life.made = value.index() > 0 ? lifetimes_[value.result(0).id].made : at;
      life.chunk_loop = chunk_loop_around(life.made);
    }
    if (at != life.made) ++life.readers;
    const ScheduledJob* const earlier = life.last_reader == kAbsent ? nullptr : jobs_[life.last_reader];
    if (earlier && jobs_[at] && earlier != jobs_[at] && earlier->stage == jobs_[at]->stage)
      life.shared_in_stage = earlier->stage;
    life.last_reader = at;

    // The reader, or the loop that holds it, in the body that holds the maker. There is none if it is outside that
    // body.
    const int beside_maker = entry_in(parents_[life.made], at);
    if (beside_maker != kAbsent) life.last = std::max(life.last, end_of(beside_maker));
    life.last_outermost = std::max(life.last_outermost, end_of(entry_in(kAbsent, at)));
    // A layout numbers the rows of all the steps together.
    life.escapes = life.escapes || beside_maker == kAbsent || value.is<MakeLayout>();
    const bool outlives_chunk = life.chunk_loop != kAbsent && entry_in(life.chunk_loop, at) == kAbsent;
    if (outlives_chunk) life.chunk_loop = kAbsent;

    if (placements_[value.id].layout) use(placements_[value.id].layout, at);
  }

  void note_uses(int at) {
    const Value value = schedule_[at].node;
    use(value, at);
    for (int i = 1; i < execution_of(value).writes; ++i) use(value.result(i), at);
    if (placements_[value.id].rows) use(placements_[value.id].rows, at);
    for (const Operand& operand : value.node().operands) {
      if (operand.read != Read::none) use(operand.value, at);
      const bool is_read_across_blocks = jobs_[at] && groups_of_read(value, operand.read) % jobs_[at]->groups != 0;
      if (is_read_across_blocks) lifetimes_[source(operand.value).id].shared_in_stage = jobs_[at]->stage;
      if (operand.read != Read::history) continue;
      // Later steps read this one again, so all of them are kept.
      Lifetime& life = lifetimes_[source(operand.value).id];
      life.escapes = true;
      life.chunk_loop = kAbsent;
    }
  }

  const List<Scheduled>& schedule_;
  const List<Placement>& placements_;
  List<int> parents_;               // by position, and one more for the caller
  List<Lifetime> lifetimes_;        // by value
  List<const ScheduledJob*> jobs_;  // as parents_
};

}  // namespace skipgrad::detail
