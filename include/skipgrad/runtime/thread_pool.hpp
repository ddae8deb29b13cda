#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/cpu_count.hpp"
#include "skipgrad/runtime/list.hpp"
#include "skipgrad/tensor/platform/float_mode.hpp"
#include "skipgrad/tensor/platform/system.hpp"
#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

/// Runs the parts of a job side by side. Workers start at the first job that is worth splitting, spin briefly
/// between jobs, and then sleep. It runs no more threads than there are cores, and a forked child starts its own.
/// One thread at a time may hand it jobs.
class ThreadPool {
 public:
  /// Arithmetic operations below which a part costs more to hand over than to do.
  static constexpr double kSmallestPart = 1e5;
  /// Arithmetic operations below which a job is not worth waking the workers for.
  static constexpr double kWorthWaking = 1.5e6;

  /// `cores` stands in for the machine's count, unless it is 0.
  explicit ThreadPool(int threads, int cores = 0)
      : threads_(threads), assumed_cores_(cores), most_parts_(threads), seats_(new Seat[threads]) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { dismiss_workers(); }

  /// The most parts that it cuts a job into.
  int threads() const { return most_parts_; }

  bool would_split(double work) const {
    return threads_ > 1 && work >= (resting_.load(std::memory_order_relaxed) ? kWorthWaking : 2 * kSmallestPart);
  }

  /// Calls `f(range, part)` on ranges that cover [0, count) and start at multiples of `grain`. `work` is the total
  /// cost in arithmetic operations. If parts throw, the first one's exception is rethrown once all have ended.
  SKIPGRAD_NOINLINE void split(Index count, Index grain, double work, Callback<void(Range, int)> f) {
    if (!would_split(work) || count <= grain) return f(Range{0, count}, 0);
    if (resting_.load(std::memory_order_relaxed) || platform::current_core() != avoided_core_) prepare_workers();
    const Index grains = ceil_div(count, grain);
    const int parts =
        static_cast<int>(std::min({static_cast<double>(grains), work / kSmallestPart, 1.0 * most_parts_}));
    const int each = (parts + seated_ - 1) / seated_;
    run([&](int seat) {
      for (int part = seat * each; part < std::min(parts, (seat + 1) * each); ++part)
        f(Range{grains * part / parts * grain, std::min(count, grains * (part + 1) / parts * grain)}, part);
    });
  }

  /// Tells the workers that no job will follow soon, so that they free their cores at once.
  void rest() { resting_.store(true, std::memory_order_relaxed); }

 private:
  /// Up to this count, jobs are cut as asked even on fewer cores: it costs little, and lets a small machine run the
  /// same cuts as a larger one.
  static constexpr int kFewThreads = 8;

  /// One thread's share of a job. The first is the caller's.
  struct alignas(kAlignment) Seat {
    std::atomic<std::uint32_t> claimed{0};  // the last job whose share was taken
    std::atomic<std::uint32_t> finished{0};
    std::exception_ptr error;
  };

  /// Follows a fork or a change of affinity. That takes system calls, so it is kept out of a run of jobs.
  SKIPGRAD_NOINLINE void prepare_workers() {
    const int seats = std::min(threads_, assumed_cores_ > 0 ? assumed_cores_ : allowed_cores());
    if (seats != seated_ || process_ != platform::process_id()) {
      dismiss_workers();
      start_workers(seats);
    }
    keep_workers_off_this_core();
  }

  void start_workers(int seats) {
    workers_.reserve(seats);
    process_ = platform::process_id();
    seated_ = seats;
    most_parts_ = threads_ <= kFewThreads ? threads_ : seats;
    avoided_core_ = platform::kNoCore;
    stopping_ = false;
    stopped_ = 0;
    for (int seat = 0; seat < seats; ++seat) seats_[seat].claimed = seats_[seat].finished = announced_.load();
    try {
      for (int seat = 1; seat < seats; ++seat) workers_.push_back(std::thread([this, seat] { serve(seat); }));
    } catch (const std::system_error&) {
      return;  // the system allows no more threads, so the caller takes their shares
    }
  }

  SKIPGRAD_NOINLINE void dismiss_workers() {
    if (workers_.empty()) return;
    stopping_ = true;
    announce();
    const bool inherited = process_ != platform::process_id();
    if (!inherited) wake_until_stopped();
    for (std::thread& worker : workers_) {
      // A forked child has the handles but not the threads. It may neither join, detach nor destroy them.
      if (inherited) {
        new (&worker) std::thread();
      } else {
        worker.join();
      }
    }
    workers_.clear();
    seated_ = 0;
  }

  /// Without futexes, as under MinGW, libstdc++ 12 can lose the notice to a worker that is just falling asleep. A job
  /// survives that, as the caller takes the worker's share, but a join would wait forever. The deadline is for workers
  /// that the system has ended already, as Windows does before it unloads a DLL at exit.
  void wake_until_stopped() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    while (stopped_ < std::ssize(workers_) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
      announced_.notify_all();
    }
  }

  SKIPGRAD_NOINLINE void run(Callback<void(int)> job) {
    job_ = job;
    resting_.store(false, std::memory_order_relaxed);
    const std::uint32_t number = announce();
    // A share goes to its own worker, whose cache holds its rows; but the caller takes any that has not been started.
    for (int index = 0; index < seated_; ++index) try_share(index, number);
    std::exception_ptr first_error;
    for (int index = 0; index < seated_; ++index) {
      Seat& seat = seats_[index];
      for (int spins = 0; seat.finished.load(std::memory_order_acquire) != number; ++spins) relax(spins);
      if (!first_error) first_error = seat.error;
      if (seat.error) seat.error = nullptr;
    }
    if (first_error) std::rethrow_exception(first_error);
  }

  void keep_workers_off_this_core() {
    const int core = platform::current_core();
    if (std::exchange(avoided_core_, core) == core) return;
    for (std::thread& worker : workers_) platform::keep_off_core(worker, core);
  }

  std::uint32_t announce() {
    const std::uint32_t number = ++announced_;
    announced_.notify_all();
    return number;
  }

  void try_share(int index, std::uint32_t number) {
    Seat& seat = seats_[index];
    std::uint32_t previous = number - 1;
    if (!seat.claimed.compare_exchange_strong(previous, number)) return;
    try {
      job_(index);
    } catch (...) {
      seat.error = std::current_exception();
    }
    seat.finished.store(number, std::memory_order_release);
  }

  void serve(int seat) {
    constexpr int kSpinsBeforeSleep = 4000;
    const FlushDenormals flush;
    for (std::uint32_t seen = 0;;) {
      for (int spins = 0; announced_.load() == seen; ++spins) {
        if (spins < kSpinsBeforeSleep && !resting_.load(std::memory_order_relaxed)) {
          relax(spins);
        } else {
          announced_.wait(seen);
        }
      }
      seen = announced_.load();
      if (stopping_) break;
      try_share(seat, seen);
    }
    ++stopped_;
  }

  static void relax(int spins) {
    if (spins > 1000) return std::this_thread::yield();  // the awaited thread may need this core
    platform::pause();
  }

  int threads_;
  int assumed_cores_;
  int most_parts_;
  int seated_ = 0;   // the threads that run, with the caller
  int process_ = 0;  // that started the workers
  std::unique_ptr<Seat[]> seats_;
  List<std::thread> workers_;
  int avoided_core_ = platform::kNoCore;
  Callback<void(int)> job_;
  std::atomic<std::uint32_t> announced_{0};
  std::atomic<bool> resting_{true};
  std::atomic<bool> stopping_{false};
  std::atomic<int> stopped_{0};  // the workers that have seen `stopping_`
};

}  // namespace skipgrad::detail
