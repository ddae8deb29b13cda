#pragma once

// Measures what a fork and its join cost on this machine.

#include "skipgrad/runtime/team.hpp"

namespace skipgrad::detail {

/// In seconds: the median of some empty forks, each of which waits for a second thread. Many threads pass the same
/// cache lines round, so that is multiplied by the logarithm of their number. It is 0 if there is no second thread to
/// ask.
inline double barrier_cost(int threads) {
  using Clock = std::chrono::steady_clock;
  constexpr int kForks = 201;
  if (threads == 1 || current_executor()->workers() < 1) return 0;
  Team team(2);
  team.size();
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(100);
  std::array<double, kForks> seconds{};
  for (double& each : seconds) {
    std::atomic<int> started{0};
    const Clock::time_point start = Clock::now();
    team.run_parts(0, 2, Claim::by_seat, [&](Index /*part*/, int /*seat*/) {
      for (++started; started < 2 && Clock::now() < deadline;) platform::pause();
    });
    each = std::chrono::duration<double>(Clock::now() - start).count();
  }
  std::nth_element(seconds.begin(), seconds.begin() + kForks / 2, seconds.end());
  return seconds[kForks / 2] * std::log2(threads);
}

}  // namespace skipgrad::detail
