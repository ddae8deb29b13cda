#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "support/support.hpp"

/// An executor of a user's kind. It has its threads however few cores there are.
class QueueExecutor : public sg::Executor {
 public:
  explicit QueueExecutor(int workers) : workers_(workers) {
    try {
      while (std::ssize(threads_) < workers) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {
      return;  // WebAssembly has no threads, so no task ever starts
    }
  }
  QueueExecutor(const QueueExecutor&) = delete;
  QueueExecutor& operator=(const QueueExecutor&) = delete;
  ~QueueExecutor() override {
    for (std::size_t i = 0; i < threads_.size(); ++i) push(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  int workers() const override { return workers_; }
  void submit(sg::HelperTask task) override {
    ++submitted;
    push(std::move(task));
  }

  std::atomic<int> submitted{0};

 private:
  void push(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    has_task_.notify_one();
  }

  std::function<void()> next_task() {
    std::unique_lock lock(mutex_);
    has_task_.wait(lock, [&] { return !tasks_.empty(); });
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  void serve() {
    while (const std::function<void()> task = next_task()) task();
  }

  int workers_;
  std::mutex mutex_;
  std::condition_variable has_task_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
};

/// While it exists, the library runs on another executor.
class LentThreads {
 public:
  explicit LentThreads(const std::shared_ptr<sg::Executor>& executor) { sg::set_executor(executor); }
  explicit LentThreads(int workers) : LentThreads(std::make_shared<QueueExecutor>(workers)) {}
  LentThreads(const LentThreads&) = delete;
  LentThreads& operator=(const LentThreads&) = delete;
  ~LentThreads() { sg::set_executor(nullptr); }
};
