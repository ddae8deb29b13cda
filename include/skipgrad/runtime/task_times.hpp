#pragma once

// The times of a call's tasks, which ran one after another, and from them an estimate of the call's time on many
// threads.

#include <chrono>

#include "skipgrad/runtime/fork.hpp"
#include "skipgrad/runtime/list.hpp"

namespace skipgrad::detail {

class TaskTimes {
 public:
  void start() {
    tasks_.assign(1, {});
    current_ = 0;
    barriers_ = 0;
    last_ = Clock::now();
  }

  void stop() { end_stretch({}); }

  /// Runs the parts in turn, on this thread.
  void fork(Index parts, RunPart run) {
    const Index parent = current_;
    const Range children{std::ssize(tasks_), std::ssize(tasks_) + parts};
    tasks_.resize(children.end);
    end_stretch(children);
    ++barriers_;
    for (current_ = children.begin; current_ < children.end; ++current_) {
      tasks_[current_].parent = parent;
      run(current_ - children.begin, 0);
      end_stretch({});
    }
    current_ = parent;
  }

  Index barriers() const { return barriers_; }

  /// The seconds of all the tasks together, and of what the caller did outside any fork.
  double work() const {
    double total = 0;
    for (const Task& task : tasks_) total += task.seconds();
    return total;
  }
  double serial_work() const { return tasks_[0].seconds(); }

  /// Plays the call through on some threads. As on a Board, an idle thread takes the next task of the newest fork.
  double critical_path(int threads, double seconds_of_barrier) const {
    struct Running {
      Index task;
      double ends;
    };
    List<std::size_t> stretches_done(tasks_.size(), 0);
    List<Index> unfinished_children(tasks_.size(), 0);
    List<Index> ready{0};
    List<Running> running;
    double now = 0;
    while (!ready.empty() || !running.empty()) {
      for (; !ready.empty() && std::ssize(running) < threads; ready.pop_back()) {
        const std::size_t done = stretches_done[ready.back()];
        const double joining = done > 0 ? seconds_of_barrier : 0;
        running.push_back({ready.back(), now + joining + tasks_[ready.back()].stretches[done].seconds});
      }
      Running* first = running.begin();
      for (Running& each : running) first = each.ends < first->ends ? &each : first;
      const Index id = first->task;
      now = first->ends;
      *first = running.back();
      running.pop_back();

      const Range children = tasks_[id].stretches[stretches_done[id]++].children;
      unfinished_children[id] = children.size();
      for (Index child = children.end - 1; child >= children.begin; --child) ready.push_back(child);
      const bool has_ended = children.size() == 0 && id != 0;
      if (has_ended && --unfinished_children[tasks_[id].parent] == 0) ready.push_back(tasks_[id].parent);
    }
    return now;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Work on one thread, up to a fork or to the end of its task.
  struct Stretch {
    double seconds;
    Range children;
  };

  struct Task {
    List<Stretch> stretches;
    Index parent = 0;

    double seconds() const {
      double total = 0;
      for (const Stretch& stretch : stretches) total += stretch.seconds;
      return total;
    }
  };

  void end_stretch(Range children) {
    tasks_[current_].stretches.push_back({std::chrono::duration<double>(Clock::now() - last_).count(), children});
    last_ = Clock::now();
  }

  List<Task> tasks_;  // the first is the call itself
  Index current_ = 0;
  Index barriers_ = 0;
  Clock::time_point last_;
};

}  // namespace skipgrad::detail
