#pragma once

// The threads of one call, and how work is cut for them. Work is counted in arithmetic operations.

#include <cmath>

#include "skipgrad/runtime/board.hpp"
#include "skipgrad/runtime/task_times.hpp"

namespace skipgrad::detail {

/// The work below which a part costs more to hand over than to do. A barrier costs about as much.
inline constexpr double kSmallestPart = 1e5;
/// The work below which sleeping threads are not worth waking.
inline constexpr double kWorthWaking = 5e6;
/// The same for all that is left of a call, of which only some can be shared.
inline constexpr double kCallWorthWaking = 2e7;

/// What work is multiplied by, so that with Debug::split_all any amount is worth sharing.
inline double work_scale(bool splits_all) { return splits_all ? 1e9 : 1; }

/// Borrows helpers from the process's executor, from the first work that is worth it until `rest`. One call at a time
/// may use it.
class Team {
 public:
  /// The caller counts as one of the threads.
  explicit Team(int threads) : threads_(threads) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { rest(); }

  /// With `times`, work is cut for all the threads that were asked for, but the caller runs and times every part.
  void set_mode(bool splits_all, TaskTimes* times) {
    scale_ = work_scale(splits_all);
    times_ = times;
  }

  int seats() const { return threads_; }
  double scale() const { return scale_; }

  bool would_split(double work) const {
    return threads_ > 1 && work * scale_ >= (size_ == 0 ? kWorthWaking : 2 * kSmallestPart);
  }

  /// The most parts of a given size that some work makes, from 1 to `most`.
  Index parts_in(double work, double part, Index most) const {
    return static_cast<Index>(std::clamp(work * scale_ / part, 1.0, static_cast<double>(std::max<Index>(1, most))));
  }

  /// If this much work is to come, even small pieces of it are worth sharing.
  void expect(double work) {
    if (work * scale_ >= kCallWorthWaking) size();
  }

  /// The number of threads that work is cut for.
  int size() { return size_ > 0 ? size_ : wake(); }

  void rest() {
    if (std::exchange(size_, 0) > 0 && board_) board_->close();
  }

  /// Only the caller may do this, and not from within a job. If several throw, the first one's exception is rethrown.
  void run_jobs(Index count, double work, RunPart run) {
    const Index threads = parts_in(work, kSmallestPart, size());
    if (times_) return times_->fork(count, run);
    board_->run_jobs(count, std::min(most_helpers_, static_cast<int>(threads) - 1), run);
  }

  void run_parts(int seat, Index count, Claim claim, RunPart run) {
    if (times_) return times_->fork(count, run);
    board_->run_parts(seat, count, std::min(most_helpers_, static_cast<int>(count) - 1), claim, run);
  }

 private:
  /// Follows a fork, or a change of affinity or of executor. That takes system calls, so it is done once in a call.
  SKIPGRAD_NOINLINE int wake() {
    // Up to this count, work is cut as asked even on fewer cores: it costs little, and lets a small machine run the
    // same cuts as a larger one.
    constexpr int kFewThreads = 8;
    if (times_ || threads_ == 1) return size_ = threads_;
    const int process = platform::process_id();
    const std::shared_ptr<Executor> executor = current_executor();
    // A board counts its helpers, and those of another process or executor may never come.
    if (std::exchange(process_, process) != process || executor != executor_) board_ = Board::make(threads_);
    executor_ = executor;
    most_helpers_ = std::clamp(executor->workers(), 0, threads_ - 1);
    size_ = threads_ <= kFewThreads || scale_ > 1 ? threads_ : most_helpers_ + 1;
    board_->open(*executor, most_helpers_ + 1);
    return size_;
  }

  int threads_;
  int size_ = 0;  // while it rests
  int most_helpers_ = 0;
  int process_ = 0;
  double scale_ = 1;
  TaskTimes* times_ = nullptr;
  std::shared_ptr<Executor> executor_;
  std::shared_ptr<Board> board_;
};

/// How many parts each thread gets. With several, a slow core holds up the others less.
enum class Cut : std::uint8_t {
  fewest,  // one, as each part repeats some work
  fine,    // up to four, if they are long
  uneven,  // up to sixteen, as the items differ in size
};

/// What one task has of a team.
struct Threads {
  static constexpr int kAll = std::numeric_limits<int>::max();

  Team* team;
  int seat;   // of the thread that runs the task
  int share;  // the most threads that it should keep busy

  bool would_split(double work) const { return share > 1 && team->would_split(work); }

  /// The number of threads that some work pays for.
  int count_for(double work) const {
    return would_split(work) ? static_cast<int>(team->parts_in(work, kSmallestPart, std::min(share, team->size()))) : 1;
  }

  /// Calls `f(range, seat)` on ranges that cover [0, count) and start at multiples of `grain`. If parts throw, the
  /// first one's exception is rethrown once all have ended. `f` must not split again.
  SKIPGRAD_NOINLINE void split(Index count, Index grain, double work, Callback<void(Range, int)> f,
                               Cut cut = Cut::fewest) const {
    constexpr double kLongPart = 100 * kSmallestPart;
    const Index threads = count <= grain ? 1 : count_for(work);
    if (threads == 1) return f(Range{0, count}, seat);
    const double each = work / static_cast<double>(threads);
    Index parts = threads;
    if (cut == Cut::fine) parts *= team->parts_in(each, kLongPart, 4);
    if (cut == Cut::uneven) parts *= team->parts_in(each, 10 * kSmallestPart, 16);
    const Index grains = ceil_div(count, grain);
    parts = std::min({parts, grains, Fork::kMostParts});
    team->run_parts(seat, parts, cut == Cut::uneven ? Claim::in_turn : Claim::by_seat, [&](Index part, int own_seat) {
      f(Range{grains * part / parts * grain, std::min(count, grains * (part + 1) / parts * grain)}, own_seat);
    });
  }

  /// Splits several arrays as if they were one, and calls `f(array, range in it)`. Ranges start at multiples of
  /// `grain`.
  void split_arrays(const List<Index>& sizes, Index grain, double work_of_item, Callback<void(Index, Range)> f) const {
    Index total = 0;
    double work = 0;
    for (const Index size : sizes) {
      total += round_up(size, grain);
      work += static_cast<double>(size) * work_of_item;
    }
    const auto run_part = [&](Range part, int /*seat*/) {
      for (Index i = 0, start = 0; start < part.end; start += round_up(sizes[i++], grain)) {
        const Range own{std::max<Index>(0, part.begin - start), std::min(sizes[i], part.end - start)};
        if (own.begin < own.end) f(i, own);
      }
    };
    split(total, grain, work, run_part, Cut::fine);
  }
};

}  // namespace skipgrad::detail
