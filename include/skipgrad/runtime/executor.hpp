#pragma once

#include <memory>
#include <utility>

#include "skipgrad/tensor/config.hpp"

namespace skipgrad {

namespace detail {
class Board;
}

/// Helps with one call of a function or an optimizer, and returns when that has ended or has long had no work for it.
/// It fits in a `std::function<void()>`.
class HelperTask {
 public:
  /// Run it at most once. It does not throw.
  void operator()() const { help_(*board_); }

 private:
  friend class detail::Board;
  HelperTask(std::shared_ptr<detail::Board> board, void (*help)(detail::Board&))
      : board_(std::move(board)), help_(help) {}

  std::shared_ptr<detail::Board> board_;
  void (*help_)(detail::Board&);
};

/// Lends threads to skipgrad. Derive from it to use your program's own threads in place of the library's.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// How many tasks it can run at the same time. The thread that calls a function works too, and is not counted.
  virtual int workers() const = 0;

  /// Runs `task` on some thread, soon. Any thread may call this, a task's too. No call waits for a task to start, so
  /// one that starts late, or never, only costs speed.
  virtual void submit(HelperTask task) = 0;
};

/// From now on all functions and optimizers borrow their threads from `executor`. Null restores the library's own pool.
void set_executor(std::shared_ptr<Executor> executor);

namespace detail {

/// The user's, or else the process's pool.
std::shared_ptr<Executor> current_executor();

}  // namespace detail

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/runtime/executor-inl.hpp"
#endif
