#pragma once

// Sorts the schedule into stages for threads. A stage is a set of jobs that need nothing from each other, and threads
// meet only at its end. A run of nodes that mixes no rows, whole loops included, is one job, which a call cuts into
// blocks of rows. Any other large node is a job of its own, and its kernel divides the work. Even one thread gains from
// blocks, if they keep a long run's values in the cache.
//
// Before:
//   %2 = argument : float[4096, 256]
//   %3 = tanh(%2) : float[4096, 256] {rows=1}
//   %4 = sum_rows(%3) : float[1, 256] {rows=1 inner_frame=0}
//   %5 = exp(%3) : float[4096, 256] {rows=1}
//   %6 = sum_rows(%5) : float[1, 256] {rows=1 inner_frame=0}
//   outputs {results=[%4, %6]}
// After:
//   %2 = argument : float[4096, 256]
//   %3 = tanh(%2) : float[4096, 256] {rows=1}
//   %4 = sum_rows(%3) : float[1, 256] {rows=1 inner_frame=0}
//   %5 = exp(%3) : float[4096, 256] {rows=1}
//   %6 = sum_rows(%5) : float[1, 256] {rows=1 inner_frame=0}
//   outputs {results=[%4, %6]}
//   # order: %3 %5 %4 %6
//   # stage 0: places 0 to 1, in 4096 groups of rows
//   # stage 1: places 2 to 2
//   # stage 1: places 3 to 3

#include "skipgrad/detail/passes/stages/entries.hpp"

namespace skipgrad::detail {

class StageFormation {
 public:
  StageFormation(const List<Entry>& entries, const PlanOptions& options)
      : entries_(entries), threads_(options.threads), heavy_(2 * kSmallestPart / work_scale(options.debug.split_all)) {
    for (const Entry& entry : entries) {
      drafts_.push_back({.joined = static_cast<int>(drafts_.size()),
                         .work = entry.work,
                         .groups = entry.groups,
                         .has_loop = entry.is_loop,
                         .nodes = entry.end - entry.begin});
    }
  }

  void run(Compilation& compilation) {
    place_entries();
    if (threads_ == 1 && !gains_from_blocks_alone()) return;
    gather_light_jobs();
    rewrite_schedule(compilation);
  }

 private:
  /// A job so far. Each entry starts as one, and a later entry takes in those that it joins.
  struct Draft {
    int joined;  // the draft that has taken it in, or else itself
    int stage = 0;
    double work = 0;
    Index groups = 1;
    bool has_loop = false;
    int nodes = 0;
  };

  int job_of(int entry) {
    while (drafts_[entry].joined != entry) entry = drafts_[entry].joined = drafts_[drafts_[entry].joined].joined;
    return entry;
  }

  bool is_heavy(const Draft& draft) const { return draft.work >= heavy_; }

  /// The most memory that the stages may need. What runs side by side cannot share any.
  double memory_budget() const {
    constexpr Index kFewThreads = 4;
    double spare = threads_ <= kFewThreads ? 0.25 : 0.5;
    if (any_of(entries_, [](const Entry& entry) { return entry.saves_memory; })) spare = 0.05;
    double held = 0;
    double peak = 0;
    for (const Entry& entry : entries_) {
      held += entry.bytes;
      peak = std::max(peak, held);
      for (const Entry::Release& release : entry.releases) held -= release.bytes;
    }
    return peak * (1 + spare);
  }

  /// Each entry goes as early as it can within a window of the schedule. A window ends when its values would take too
  /// much memory, or the weights that it packs at its start would leave the cache. One also ends with the forward pass,
  /// as all errors must be found before any gradient changes. A loop with checkpoints has a window to itself.
  void place_entries() {
    int end_of_forward = 0;
    for (int at = 0; at < std::ssize(entries_); ++at)
      end_of_forward = entries_[at].is_forward ? at + 1 : end_of_forward;
    constexpr double kMostPacked = 2.5e6;  // bytes
    const double budget = memory_budget();
    double held = 0;            // in the order of the schedule
    double held_in_window = 0;  // where only what a job makes for itself is reused
    double packed_in_window = 0;
    int first_stage = 0;
    bool was_alone = false;
    for (int at = 0; at < std::ssize(entries_); ++at) {
      const Entry& entry = entries_[at];
      double& in_window = entry.packs_weights ? packed_in_window : held_in_window;
      const double most = entry.packs_weights ? kMostPacked : budget;
      const bool is_alone = entry.is_loop && entry.saves_memory;
      const bool follows_lone_loop = std::exchange(was_alone, is_alone);
      if (at == end_of_forward || is_alone || follows_lone_loop || in_window + entry.bytes > most) {
        first_stage = stages_;
        held_in_window = held;
        packed_in_window = 0;
      }
      place(at, first_stage);
      held += entry.bytes;
      in_window += entry.bytes;
      for (const Entry::Release& release : entry.releases) {
        held -= release.bytes;
        if (job_of(release.maker) == at) held_in_window -= release.bytes;
      }
    }
  }

  void place(int at, int first_stage) {
    Draft& own = drafts_[at];
    own.stage = first_stage;
    for (const Entry::Source& source : entries_[at].sources)
      own.stage = std::max(own.stage, drafts_[job_of(source.entry)].stage);
    List<int> jobs{at};  // and those in that stage which it needs
    Index groups = own.groups;
    for (const Entry::Source& source : entries_[at].sources) {
      const int job = job_of(source.entry);
      if (drafts_[job].stage < own.stage) continue;
      if (!contains(jobs, job)) jobs.push_back(job);
      groups = std::gcd(std::gcd(groups, source.groups), drafts_[job].groups);
    }
    if (can_run_in_blocks(jobs, groups)) {
      merge(jobs, groups);
    } else if (can_run_in_turn(jobs)) {
      merge(jobs, 1);
    } else {
      ++own.stage;
    }
    stages_ = std::max(stages_, own.stage + 1);
  }

  /// Whether some jobs lose nothing by becoming one with this many groups of rows.
  bool can_run_in_blocks(const List<int>& jobs, Index groups) const {
    int heavy_jobs = 0;
    bool has_loop = false;
    for (const int job : jobs) {
      const Draft& draft = drafts_[job];
      if (!is_heavy(draft)) continue;
      if (groups < draft.groups && groups < 4 * threads_) return false;
      ++heavy_jobs;
      has_loop = has_loop || draft.has_loop;
    }
    // Loops of few rows, such as the two directions of a layer, are better run side by side than cut twice as fine.
    const bool keeps_loop_apart = has_loop && heavy_jobs > 1 && groups < kPlentyOfRows * threads_;
    return groups > 1 && !keeps_loop_apart;
  }

  /// Whether the first is so light that it may as well run after the others, on the same thread.
  bool can_run_in_turn(const List<int>& jobs) const {
    int heavy_jobs = 0;
    for (const int job : jobs) {
      if (!is_heavy(drafts_[job])) continue;
      if (job == jobs[0] || drafts_[job].groups > 1) return jobs.size() == 1;
      ++heavy_jobs;
    }
    return heavy_jobs <= 1;
  }

  /// The first takes in the others.
  void merge(const List<int>& jobs, Index groups) {
    Draft& merged = drafts_[jobs[0]];
    merged.groups = groups;
    for (const int job : jobs) {
      if (job == jobs[0]) continue;
      drafts_[job].joined = jobs[0];
      merged.work += drafts_[job].work;
      merged.nodes += drafts_[job].nodes;
      merged.has_loop = merged.has_loop || drafts_[job].has_loop;
    }
  }

  /// One thread gains only if most of the work is in long jobs of many rows, whose values blocks keep in the cache.
  bool gains_from_blocks_alone() {
    constexpr int kLongJob = 16;  // nodes
    double in_long_jobs = 0;
    double all = 0;
    for (int job = 0; job < std::ssize(drafts_); ++job) {
      if (job_of(job) != job) continue;
      const Draft& draft = drafts_[job];
      all += draft.work;
      if (draft.nodes >= kLongJob && draft.groups >= 2 * kRowsOfBlock) in_long_jobs += draft.work;
    }
    return in_long_jobs >= all / 2;
  }

  /// A light job is not worth handing over alone.
  void gather_light_jobs() {
    List<int> gathered(stages_, -1);  // by stage: a job that is still light
    for (int job = 0; job < std::ssize(drafts_); ++job) {
      if (job_of(job) != job || is_heavy(drafts_[job])) continue;
      int& other = gathered[drafts_[job].stage];
      merge(other < 0 ? List{job} : List{job, other}, 1);
      other = is_heavy(drafts_[job]) ? -1 : job;
    }
  }

  void rewrite_schedule(Compilation& compilation) {
    List<List<int>> members(entries_.size());  // by job
    List<List<int>> jobs(stages_);             // by stage
    for (int entry = 0; entry < std::ssize(entries_); ++entry) {
      const int job = job_of(entry);
      if (members[job].empty()) jobs[drafts_[job].stage].push_back(job);
      members[job].push_back(entry);
    }
    const List<Scheduled> before = std::exchange(compilation.schedule, {});
    List<Scheduled>& after = compilation.schedule;
    for (int stage = 0; stage < stages_; ++stage) {
      for (const int job : jobs[stage]) {
        const auto begin = static_cast<int>(after.size());
        for (const int entry : members[job]) {
          const int shift = static_cast<int>(after.size()) - entries_[entry].begin;
          for (int at = entries_[entry].begin; at < entries_[entry].end; ++at)
            after.push_back(before[at]).body_end += shift;
        }
        compilation.jobs.push_back({stage, begin, static_cast<int>(after.size()), drafts_[job].groups});
      }
    }
  }

  const List<Entry>& entries_;
  Index threads_;
  double heavy_;        // the work from which a job is worth a thread of its own
  List<Draft> drafts_;  // by entry
  int stages_ = 0;
};

inline void form_stages(Compilation& compilation) {
  const auto has_many_rows = [](const Scheduled& each) {
    return !each.is_loop() && rows_per_step(each.node) >= 2 * kRowsOfBlock;
  };
  if (compilation.options.threads == 1 && !any_of(compilation.schedule, has_many_rows)) return;
  const List<Entry> entries = EntryFinder(compilation).run();
  double work = 0;
  for (const Entry& entry : entries) work += entry.work;
  if (work * work_scale(compilation.options.debug.split_all) >= kCallWorthWaking)
    StageFormation(entries, compilation.options).run(compilation);
}

}  // namespace skipgrad::detail
