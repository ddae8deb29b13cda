#pragma once

#include <chrono>

#include "skipgrad/runtime/list.hpp"

namespace skipgrad::detail {

/// Times a plan's instructions. Reading the clock takes as long as a small instruction, so it is read once for each,
/// and its own time taken off.
class Stopwatch {
 public:
  const List<double>& seconds() const { return seconds_; }

  void clear() { seconds_.clear(); }

  SKIPGRAD_NOINLINE void start(std::size_t instructions) {
    constexpr int kLaps = 64;
    seconds_.assign(instructions, 0);
    clock_cost_ = lap();
    for (int i = 0; i < kLaps; ++i) clock_cost_ = std::min(clock_cost_, lap());
    lap();
  }

  /// Charges an instruction with the time since the last one, if it was started.
  void charge(int instruction) {
    if (!seconds_.empty()) seconds_[instruction] += std::max(0.0, lap() - clock_cost_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  double lap() {
    const Clock::time_point now = Clock::now();
    return std::chrono::duration<double>(now - std::exchange(last_lap_, now)).count();
  }

  List<double> seconds_;  // by instruction
  Clock::time_point last_lap_;
  double clock_cost_ = 0;
};

}  // namespace skipgrad::detail
