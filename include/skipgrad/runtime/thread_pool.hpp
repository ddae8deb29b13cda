#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/float_mode.hpp"
#include "skipgrad/runtime/list.hpp"
#include "skipgrad/tensor/packed.hpp"

#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#endif

namespace skipgrad::detail {

/// Runs the parts of a job side by side. Workers start at the first job that is worth splitting, spin briefly
/// between jobs, and then sleep. One thread at a time may hand it jobs.
class ThreadPool {
 public:
  /// Arithmetic operations below which a part costs more to hand over than to do.
  static constexpr double kSmallestPart = 1e5;
  /// The same for a job that would first have to wake the workers.
  static constexpr double kWorthWaking = 1.5e6;

  explicit ThreadPool(int threads) : threads_(threads), seats_(new Seat[threads]) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  int threads() const { return threads_; }

  bool would_split(double work) const {
    return threads_ > 1 && work >= (resting_.load(std::memory_order_relaxed) ? kWorthWaking : 2 * kSmallestPart);
  }

  /// Calls `f(range, part)` on ranges that cover [0, count) and start at multiples of `grain`. `work` is the total
  /// cost in arithmetic operations. If parts throw, the first one's exception is rethrown once all have ended.
  [[gnu::noinline]] void split(Index count, Index grain, double work, Callback<void(Range, int)> f) {
    if (!would_split(work) || count <= grain) return f(Range{0, count}, 0);
    const Index grains = ceil_div(count, grain);
    const Index parts = std::min(grains, static_cast<Index>(std::min<double>(threads(), work / kSmallestPart)));
    run([&](int part) {
      if (part < parts)
        f(Range{grains * part / parts * grain, std::min(count, grains * (part + 1) / parts * grain)}, part);
    });
  }

  /// Tells the workers that no job will follow soon, so that they free their cores at once.
  void rest() { resting_.store(true, std::memory_order_relaxed); }

 private:
  struct alignas(kAlignment) Seat {
    std::atomic<std::uint32_t> claimed{0};  // the last job whose part was taken
    std::atomic<std::uint32_t> finished{0};
    std::exception_ptr error;
  };

  [[gnu::noinline]] void run(Callback<void(int)> job) {
    while (static_cast<int>(workers_.size()) + 1 < threads()) {
      workers_.reserve(threads_);
      workers_.push_back(std::thread([this, part = static_cast<int>(workers_.size()) + 1] { serve(part); }));
    }
    keep_workers_off_this_core();
    job_ = job;

    resting_.store(false, std::memory_order_relaxed);
    const std::uint32_t number = announce();
    // A part goes to its own worker, whose cache holds its rows; but the caller takes any that has not been started.
    for (int part = 0; part < threads(); ++part) try_part(part, number);
    std::exception_ptr first_error;
    for (int part = 0; part < threads_; ++part) {
      Seat& seat = seats_[part];
      for (int spins = 0; seat.finished.load(std::memory_order_acquire) != number; ++spins) relax(spins);
      if (!first_error) first_error = seat.error;
      if (seat.error) seat.error = nullptr;
    }
    if (first_error) std::rethrow_exception(first_error);
  }

  /// Linux tends to wake a thread on its waker's core, where the two then take turns for milliseconds.
  void keep_workers_off_this_core() {
#if defined(__linux__)
    const int core = sched_getcpu();
    cpu_set_t others;
    if (core < 0 || std::exchange(avoided_core_, core) == core || sched_getaffinity(0, sizeof(others), &others) != 0)
      return;
    if (CPU_COUNT(&others) > 1) CPU_CLR(core, &others);
    for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof(others), &others);
#endif
  }

  std::uint32_t announce() {
    const std::uint32_t number = ++announced_;
    announced_.notify_all();
    return number;
  }

  void try_part(int part, std::uint32_t number) {
    Seat& seat = seats_[part];
    std::uint32_t previous = number - 1;
    if (!seat.claimed.compare_exchange_strong(previous, number)) return;
    try {
      job_(part);
    } catch (...) {
      seat.error = std::current_exception();
    }
    seat.finished.store(number, std::memory_order_release);
  }

  void serve(int part) {
    constexpr int kSpinsBeforeSleep = 4000;
    const FlushDenormals flush;
    for (std::uint32_t seen = 0;;) {
      for (int spins = 0; announced_.load() == seen; ++spins) {
        spins < kSpinsBeforeSleep && !resting_.load(std::memory_order_relaxed) ? relax(spins) : announced_.wait(seen);
      }
      seen = announced_.load();
      if (stopping_) return;
      try_part(part, seen);
    }
  }

  static void relax(int spins) {
    if (spins > 1000) return std::this_thread::yield();  // there may be more threads than cores
#if defined(__SSE2__)
    _mm_pause();
#endif
  }

  int threads_;
  std::unique_ptr<Seat[]> seats_;
  List<std::thread> workers_;
  int avoided_core_ = -1;
  Callback<void(int)> job_;
  std::atomic<std::uint32_t> announced_{0};
  std::atomic<bool> resting_{true};
  std::atomic<bool> stopping_{false};
};

}  // namespace skipgrad::detail
