#pragma once

// Where the threads of one call find work. The caller and its helpers post forks here, and whoever is idle claims
// parts.
//
// Forks nest two deep. The caller posts one over the jobs of a stage, and the thread that runs a job posts one over the
// parts of that job. A part posts none. So each seat needs one Fork, and the stage one more.

#include <thread>

#include "skipgrad/runtime/executor.hpp"
#include "skipgrad/runtime/fork.hpp"
#include "skipgrad/tensor/platform/float_mode.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad::detail {

/// Helpers share its ownership, as one may start after its call, or its function, has ended.
class Board {
 public:
  static std::shared_ptr<Board> make(int seats) {
    std::shared_ptr<Board> made = share(new Board(seats));
    made->self_ = made;
    return made;
  }

  /// For a call that may use this many seats. The executor must last until `close`.
  void open(Executor& executor, int seats) {
    executor_ = &executor;
    seats_in_use_ = seats;
    wanted_helpers_ = 0;
    is_open_ = true;
  }

  /// Sends the helpers back to the executor.
  void close() { is_open_ = false; }

  /// Returns once every job has ended.
  void run_jobs(Index count, int helpers, RunPart run) {
    post(jobs_, count, helpers, Claim::in_turn, run);
    for (int spins = 0; !jobs_.has_finished(); ++spins) {
      if (run_any_part(0) || run_one(jobs_, 0)) spins = 0;
      if (spins > 0) relax(spins);
    }
    jobs_.rethrow();
  }

  /// Returns once every part has ended. Meanwhile it helps with other parts, but starts no job.
  void run_parts(int seat, Index count, int helpers, Claim claim, RunPart run) {
    Fork& own = seats_[seat].fork;
    post(own, count, helpers, claim, run);
    while (run_one(own, seat)) {
    }
    for (int spins = 0; !own.has_finished(); ++spins) {
      if (jobs_.has_finished() || !run_any_part(seat)) relax(spins);
    }
    own.rethrow();
  }

 private:
  struct Seat {
    Fork fork;
    std::atomic<bool> is_taken{false};
  };

  explicit Board(int seats) : seats_(new Seat[seats]), seat_count_(seats) {}

  void post(Fork& fork, Index count, int helpers, Claim claim, RunPart run) {
    fork.open(count, claim, run);
    ++posts_;
    if (helpers > wanted_helpers_) wanted_helpers_ = std::min(helpers, seats_in_use_ - 1);
    hire();
  }

  /// Waking a thread takes microseconds. So each thread hires only two, and those hire more as they start to work. Only
  /// a thread that has work of this call in hand may do so, as that keeps the executor alive.
  void hire() {
    for (int i = 0; i < 2; ++i) {
      int hired = hired_;
      if (hired >= wanted_helpers_ || !hired_.compare_exchange_strong(hired, hired + 1)) return;
      try {
        executor_->submit({self_.lock(), [](Board& board) { board.help(); }});
      } catch (...) {
        --hired_;  // and the threads that are here do the work
        return;
      }
    }
  }

  bool run_one(Fork& fork, int seat) {
    const Index part = fork.claim(seat, seats_in_use_);
    if (part < 0) return false;
    hire();
    fork.run(part, seat);
    return true;
  }

  bool run_any_part(int seat) {
    for (int other = 0; other < seats_in_use_; ++other) {
      if (run_one(seats_[other].fork, seat)) return true;
    }
    return false;
  }

  /// There is a free one, as fewer helpers are hired than there are seats. A thread's last seat had the same rows.
  int take_seat() {
    thread_local int last_seat = 1;
    int seat = last_seat < seats_in_use_ ? last_seat : 1;
    while (seats_[seat].is_taken.exchange(true)) seat = seat + 1 < seat_count_ ? seat + 1 : 1;
    return last_seat = seat;
  }

  /// Parts come before jobs, as a thread is waiting for them.
  void help() {
    constexpr int kSpinsBeforeLeaving = 4000;
    const FlushDenormals flush;
    const int seat = take_seat();
    for (int spins = 0; spins < kSpinsBeforeLeaving && is_open_;) {
      const std::uint32_t seen = posts_;
      if (run_any_part(seat) || run_one(jobs_, seat)) continue;
      for (spins = 0; posts_ == seen && spins < kSpinsBeforeLeaving && is_open_; ++spins) relax(spins);
    }
    seats_[seat].is_taken = false;
    --hired_;
  }

  static void relax(int spins) {
    if (spins > 1000) return std::this_thread::yield();  // the awaited thread may need this core
    platform::pause();
  }

  Fork jobs_;
  alignas(kAlignment) std::atomic<std::uint32_t> posts_{0};
  std::atomic<bool> is_open_{false};
  alignas(kAlignment) std::atomic<int> hired_{0};  // the helpers that were submitted and have not left
  std::atomic<int> wanted_helpers_{0};
  std::atomic<int> seats_in_use_{1};
  std::unique_ptr<Seat[]> seats_;
  int seat_count_;
  Executor* executor_ = nullptr;
  std::weak_ptr<Board> self_;
};

}  // namespace skipgrad::detail
