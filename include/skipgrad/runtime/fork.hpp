#pragma once

// One fork and its join: some parts, which any thread may claim, and a count of those that have not finished.

#include <array>
#include <atomic>
#include <bit>
#include <exception>
#include <mutex>

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// Runs one part of a fork. A thread's seat is its number in the team, and 0 for the caller.
using RunPart = Callback<void(Index part, int seat)>;

/// Which part a thread tries first.
enum class Claim : bool {
  by_seat,  // its own share, so the same rows go to the same core each time
  in_turn,  // the first that is left
};

/// It is used again and again. A thread reads `run_` only once it has claimed a part, and the fork cannot end before
/// that part does. So it is harmless to look at a fork that has ended, or has been replaced by the next.
class Fork {
 public:
  static constexpr Index kMostParts = 1024;

  void open(Index parts, Claim claim, RunPart run) {
    run_ = run;
    unfinished_.store(parts, std::memory_order_relaxed);
    parts_.store(parts, std::memory_order_relaxed);
    claim_.store(claim, std::memory_order_relaxed);
    for (Index first = 0; first < parts; first += kBits) {
      const Word bits = parts - first >= kBits ? kEveryBit : ~(kEveryBit << (parts - first));
      unclaimed_[first / kBits].store(bits, std::memory_order_release);
    }
  }

  /// Returns the part, or a negative number if none is left.
  Index claim(int seat, int seats) {
    const Index parts = parts_.load(std::memory_order_relaxed);
    if (parts == 0) return -1;
    const Index words = ceil_div(parts, kBits);
    const Index first = claim_.load(std::memory_order_relaxed) == Claim::by_seat ? parts * (seat % seats) / seats : 0;
    // The first word comes twice: from that part on, and at last for the parts before it.
    for (Index i = 0; i <= words; ++i) {
      const Index word = (first / kBits + i) % words;
      const Word wanted = i == 0 ? kEveryBit << first % kBits : kEveryBit;
      while (const Word left = unclaimed_[word].load(std::memory_order_relaxed) & wanted) {
        const Word bit = Word{1} << std::countr_zero(left);
        if ((unclaimed_[word].fetch_and(~bit, std::memory_order_acquire) & bit) != 0)
          return word * kBits + std::countr_zero(bit);
      }
    }
    return -1;
  }

  void run(Index part, int seat) {
    try {
      run_(part, seat);
    } catch (...) {
      const std::scoped_lock lock(error_mutex_);
      if (!error_ || part < failed_part_) {
        error_ = std::current_exception();
        failed_part_ = part;
      }
    }
    unfinished_.fetch_sub(1, std::memory_order_release);
  }

  bool has_finished() const { return unfinished_.load(std::memory_order_acquire) == 0; }

  /// Once it has finished, throws what the first of the parts that failed threw.
  void rethrow() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  using Word = std::uint64_t;
  static constexpr Index kBits = 64;
  static constexpr Word kEveryBit = ~Word{0};

  alignas(kAlignment) RunPart run_;
  std::atomic<Index> parts_{0};
  std::atomic<Claim> claim_{Claim::by_seat};
  std::array<std::atomic<Word>, kMostParts / kBits> unclaimed_{};

  alignas(kAlignment) std::atomic<Index> unfinished_{0};
  std::mutex error_mutex_;
  std::exception_ptr error_;
  Index failed_part_ = 0;
};

}  // namespace skipgrad::detail
