#pragma once

// Runs the stages of a plan on a team of threads.

#include "skipgrad/detail/cpu/replay.hpp"

namespace skipgrad::detail {

class StageRunner {
 public:
  /// `skipped` is as in MemoryView.
  StageRunner(Memory& memory, List<char>& skipped, CallState& state, Team& team)
      : memory_(memory), skipped_(skipped), state_(state), team_(team) {}

  /// Makes room for a plan that the memory is bound to.
  SKIPGRAD_NOINLINE void bind() {
    Index blocks = 0;
    total_work_ = 0;
    for (const Stage& stage : memory_.plan->stages) {
      total_work_ += stage.work;
      shares_.reserve(stage.jobs.size());
      for (const Job& job : stage.jobs) blocks = std::max(blocks, most_blocks(job, memory_.plan->options.threads));
    }
    if (blocks == 0) return;
    seats_.resize(team_.seats());
    for (Seat& seat : seats_) {
      seat.bounds.reserve(blocks + 1);
      seat.values.resize(memory_.values.size());
      seat.skipped.resize(skipped_.size());
    }
  }

  /// Calls `after(end)` after each stage, with the end of its instructions.
  SKIPGRAD_NOINLINE void run(Callback<void(int)> after) {
    double padded_so_far = 0;
    double live_so_far = 0;
    for (const Stage& stage : memory_.plan->stages) {
      shares_.clear();
      double work = 0;
      for (const Job& job : stage.jobs) work += shares_.push_back({&job, live_work(job, memory_)}).work;
      padded_so_far += stage.work;
      live_so_far += work;
      // The later stages are probably as live as the earlier ones.
      if (work > 0) team_.expect(work + (total_work_ - padded_so_far) * live_so_far / padded_so_far);
      run_stage(stage, work);
      after(stage.end());
    }
  }

 private:
  struct Share {
    const Job* job;
    double work;
  };

  /// What the thread in one seat needs for blocks.
  struct Seat {
    List<Index> bounds;  // of the blocks of the job that it has started
    List<Packed> values;
    List<char> skipped;
  };

  void run_stage(const Stage& stage, double work) {
    const auto plan_end = static_cast<int>(memory_.plan->instructions.size());
    const auto run_alone = [&](const Job& job) { run_job(job, {&team_, 0, Threads::kAll}, Threads::kAll, plan_end); };
    if (stage.jobs.size() == 1 || !team_.would_split(work)) {
      for (const Job& job : stage.jobs) run_alone(job);
      return;
    }
    // The largest start first, so that the small ones fill the gaps at the end.
    for (Share* next = shares_.begin(); next != shares_.end(); ++next) {
      for (Share* own = next; own != shares_.begin() && own[-1].work < own->work; --own) std::swap(own[-1], *own);
    }
    std::span<const Share> left(shares_.begin(), shares_.end());
    for (; !left.empty() && is_better_alone(left[0], work); left = left.subspan(1)) {
      run_alone(*left[0].job);
      work -= left[0].work;
    }
    for (std::size_t count = 0; !left.empty(); left = left.subspan(count)) {
      count = std::min<std::size_t>(left.size(), Fork::kMostParts);
      run_side_by_side(left.first(count), std::max(work, left[0].work));
    }
  }

  /// A job is cut most evenly when it has all the threads. That pays if it keeps them busy for a millisecond; or for a
  /// twentieth of that, if it would be cut anyway.
  bool is_better_alone(const Share& share, double work_of_stage) const {
    constexpr double kLongWork = 1e8;
    const double threads = team_.size();
    const bool needs_several = share.work * threads >= 2 * work_of_stage;
    return !share.job->has_loop && share.work >= (needs_several ? kLongWork / 20 : kLongWork) * threads;
  }

  void run_side_by_side(std::span<const Share> shares, double work) {
    const double threads_per_work = work > 0 ? team_.size() / work : 0;
    team_.run_jobs(std::ssize(shares), work, [&](Index index, int seat) {
      const Job& job = *shares[index].job;
      constexpr double kShortJob = 20 * kSmallestPart;  // which a second fork would barely shorten
      if (shares[index].work * team_.scale() < kShortJob) return run_job(job, {&team_, seat, 1}, 1, job.end);
      const double fair = shares[index].work * threads_per_work;
      const int for_blocks = std::max(1, static_cast<int>(std::lround(fair)));
      // The estimates are rough, so kernels are cut finer than is fair. But each part of a product repeats some work,
      // and a loop would meet its helpers at every step.
      constexpr double kFiner = 3;
      int for_kernels = job.has_product ? static_cast<int>(std::ceil(kFiner * fair)) : Threads::kAll;
      if (job.has_loop) for_kernels = for_blocks;
      run_job(job, {&team_, seat, for_kernels}, for_blocks, job.end);
    });
  }

  void replay(const Job& job, const MemoryView& view, Threads threads, int horizon) {
    Replay replay(state_, view, threads, horizon);
    replay.run(job.begin, job.end);
    state_.flops += replay.flops();
    state_.bytes += replay.bytes();
  }

  void run_job(const Job& job, Threads threads, int threads_for_blocks, int horizon) {
    const MemoryView all_rows{memory_, memory_.values.begin(), skipped_.begin(), nullptr};
    List<Index>& bounds = seats_[threads.seat].bounds;
    bounds.clear();
    if (job.groups > 1) BlockCutter(job, memory_).cut({&team_, threads.seat, threads_for_blocks}, bounds);
    if (bounds.empty()) return replay(job, all_rows, threads, horizon);

    for (int at = job.begin; at < job.end; ++at) settle_aliases(memory_.plan->instructions[at].body, all_rows);
    const Index blocks = std::ssize(bounds) - 1;
    Index largest = 0;
    for (Index i = 0; i < blocks; ++i) largest = std::max(largest, bounds[i + 1] - bounds[i]);
    // If there is room, a thread's next block takes the area of its last, which is still in its cache.
    const bool areas_are_by_seat = team_.seats() <= blocks && team_.seats() * largest <= job.groups;
    const auto run_part = [&](Index i, int seat) {
      const Index groups_before = areas_are_by_seat ? seat * largest : bounds[i];
      const Index offset = groups_before * job.area_of_group + (areas_are_by_seat ? seat : i) * job.area_between_blocks;
      run_block(job, {{bounds[i], bounds[i + 1]}, job.groups, memory_.arena.data() + job.area + offset}, seat);
    };
    if (Threads{&team_, threads.seat, threads_for_blocks}.would_split(live_work(job, memory_))) {
      team_.run_parts(threads.seat, blocks, Claim::by_seat, run_part);
    } else {
      for (Index i = 0; i < blocks; ++i) run_part(i, threads.seat);
    }
  }

  void run_block(const Job& job, const Block& block, int seat) {
    Seat& own = seats_[seat];
    std::fill(own.skipped.begin() + job.begin, own.skipped.begin() + job.end, 0);
    const MemoryView view{memory_, own.values.begin(), own.skipped.begin(), &block};
    for (const int buffer : job.buffers) {
      own.values[buffer] = memory_.values[buffer];
      if (view.is_in_block_area(view.plan().buffers[buffer].reservation)) own.values[buffer].data = view.own(buffer, 0);
    }
    replay(job, view, {&team_, seat, 1}, job.end);
  }

  Memory& memory_;
  List<char>& skipped_;
  CallState& state_;
  Team& team_;
  double total_work_ = 0;  // if every row is live
  List<Share> shares_;     // of the stage at hand
  List<Seat> seats_;
};

}  // namespace skipgrad::detail
