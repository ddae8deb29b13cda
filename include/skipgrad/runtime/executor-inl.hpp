#pragma once

// The process's executor: the user's, or else a pool that all functions and optimizers share.

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/cpu_count.hpp"
#include "skipgrad/runtime/executor.hpp"
#include "skipgrad/runtime/list.hpp"
#include "skipgrad/runtime/search.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad {

namespace detail {

/// Starts its threads as tasks need them, and never more than fit on the cores beside a caller.
class ThreadPool final : public Executor {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() override {
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    has_task_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  /// A forked child has the pool's memory, but not its threads. It may neither use nor destroy it.
  bool is_inherited() const { return process_ != platform::process_id(); }

  /// A worker's own affinity lacks the caller's core, so only callers may ask.
  int workers() const override { return most_threads_ = allowed_cores() - 1; }

  void submit(HelperTask task) override {
    {
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(task));
      const int waiting = ++waiting_tasks_;
      if (waiting > std::ssize(threads_) - busy_ && std::ssize(threads_) < most_threads_) start_thread();
      if (!is_worker()) keep_workers_off_this_core();
    }
    has_task_.notify_one();
  }

 private:
  bool is_worker() const {
    return any_of(threads_, [](const std::thread& thread) { return thread.get_id() == std::this_thread::get_id(); });
  }

  void start_thread() {
    threads_.reserve(threads_.size() + 1);
    try {
      threads_.push_back(std::thread([this] { serve(); }));
      avoided_core_ = platform::kNoCore;
    } catch (const std::system_error&) {
      return;  // the system allows no more threads, so the caller does their work
    }
  }

  void keep_workers_off_this_core() {
    const int core = platform::current_core();
    if (std::exchange(avoided_core_, core) == core) return;
    for (std::thread& thread : threads_) platform::keep_off_core(thread, core);
  }

  void serve() {
    // About 50 microseconds, so that an optimizer's step finds the threads of the call before it still awake.
    constexpr int kSpinsBeforeSleep = 2000;
    std::unique_lock lock(mutex_);
    while (true) {
      has_task_.wait(lock, [&] { return is_stopping_ || !tasks_.empty(); });
      if (is_stopping_) return;
      const HelperTask task = std::move(tasks_.back());
      tasks_.pop_back();
      --waiting_tasks_;
      ++busy_;
      lock.unlock();
      task();
      --busy_;
      for (int spins = 0; spins < kSpinsBeforeSleep && waiting_tasks_ == 0; ++spins) platform::pause();
      lock.lock();
    }
  }

  int process_ = platform::process_id();
  mutable std::atomic<int> most_threads_{0};
  std::atomic<int> waiting_tasks_{0};
  std::atomic<int> busy_{0};
  std::mutex mutex_;  // guards the rest
  std::condition_variable has_task_;
  List<HelperTask> tasks_;
  List<std::thread> threads_;
  int avoided_core_ = platform::kNoCore;
  bool is_stopping_ = false;
};

struct Executors {
  std::mutex mutex;
  std::shared_ptr<Executor> users;
  std::weak_ptr<ThreadPool> pool;  // it ends with the last function or optimizer that has used it
};

SKIPGRAD_API Executors& executors() {
  static Executors of_process;
  return of_process;
}

SKIPGRAD_API std::shared_ptr<Executor> current_executor() {
  Executors& all = executors();
  const std::scoped_lock lock(all.mutex);
  if (all.users) return all.users;
  std::shared_ptr<ThreadPool> pool = all.pool.lock();
  if (pool && !pool->is_inherited()) return pool;
  auto* const made = new ThreadPool;
  const auto destroy = [](const void* owned) {
    if (!static_cast<const ThreadPool*>(owned)->is_inherited()) delete static_cast<const ThreadPool*>(owned);
  };
  pool = {own(made, destroy), made};
  all.pool = pool;
  return pool;
}

}  // namespace detail

SKIPGRAD_API void set_executor(std::shared_ptr<Executor> executor) {
  detail::Executors& all = detail::executors();
  const std::scoped_lock lock(all.mutex);
  all.users.swap(executor);
}

}  // namespace skipgrad
