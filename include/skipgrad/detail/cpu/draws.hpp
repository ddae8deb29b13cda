#pragma once

// Which random numbers a call draws.

#include <mutex>

#include "skipgrad/detail/cpu/plan_cache.hpp"

namespace skipgrad::detail {

/// Counts the functions that draw and read no model, so that each has numbers of its own.
SKIPGRAD_VISIBLE inline std::atomic<std::uint64_t> functions_without_model{0};

/// The position of a function that reads no parameter or state.
class OwnDraws {
 public:
  Draws& get() {
    std::call_once(numbered_, [&] { draws_.stream = ++functions_without_model; });
    return draws_;
  }

 private:
  std::once_flag numbered_;
  Draws draws_;
};

/// Takes a call's key from the models that it belongs to, and moves them on. These are the ones that it trains; or else
/// those that are not frozen; or else all that it reads. So a teacher, which a run does not save, has no say.
class CallDraws {
 public:
  CallDraws(const Plan& plan, const Trace& trace, const Request& request, OwnDraws& own) {
    if (request.seed) {
      key_ = mix(2, *request.seed);
      return;
    }
    for (const Slot* slot : plan.trained) take(*slot->draws);
    const bool trains = taken_.size() > 0;
    for (const Slot* slot : trace.slots) {
      if (!trains && !slot->is_state && !slot->frozen) take(*slot->draws);
    }
    const bool has_owner = taken_.size() > 0;
    for (const Slot* slot : trace.slots) {
      if (!has_owner) take(*slot->draws);
    }
    if (taken_.size() == 0) take(own.get());
  }

  std::uint64_t key() const { return key_; }

  /// A failed call did not draw, unless another thread has drawn since.
  void give_back() const {
    for (const auto& [draws, number] : taken_) {
      std::uint64_t next = number + 1;
      draws->calls.compare_exchange_strong(next, number);
    }
  }

 private:
  static constexpr int kMostModels = 16;  // any more still share the numbers of these

  struct Taken {
    Draws* draws;
    std::uint64_t number;
  };

  void take(Draws& draws) {
    const auto is_same = [&](const Taken& taken) { return taken.draws == &draws; };
    if (taken_.size() == kMostModels || any_of(taken_, is_same)) return;
    const std::uint64_t number = draws.calls++;
    taken_.push_back({&draws, number});
    const std::uint64_t seed = draws.seed == 0 ? draws.first_name : draws.seed;
    key_ += mix(mix(mix(1, seed), draws.stream), number);  // a sum, as their order is by chance
  }

  ShortList<Taken, kMostModels> taken_;
  std::uint64_t key_ = 0;
};

}  // namespace skipgrad::detail
