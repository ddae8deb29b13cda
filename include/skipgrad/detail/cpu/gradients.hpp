#pragma once

// What a call does to the gradients of the parameters that it trains, besides adding to them.

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad::detail {

SKIPGRAD_API void Gradient::open_rows() {
  allocate();
  known_finite_ = false;
  if (present_) return;
  if (!zeroed_) {
    platform::prefer_huge_pages(memory_);  // or each of the scattered rows would miss the TLB
    zero_bytes(data(), memory_.size());
  }
  forget_rows();
  is_touched_.resize(rows_);
  touched_.reserve(rows_);
  present_ = by_rows_ = true;
}

/// A weighted sum of parts cannot take a plain gradient, nor the other way round.
SKIPGRAD_NOINLINE inline void check_gradients_fit(const Plan& plan, const double* given_weight) {
  const bool accumulates = plan.accumulates();
  if (given_weight && !(accumulates && *given_weight >= 0 && std::isfinite(*given_weight))) {
    fail("call", {"only accumulate takes a weight, and it must be finite and at least 0."});
  }
  for (const Slot* slot : plan.trained) {
    const Gradient& gradient = slot->gradient;
    if (accumulates ? gradient.present() && !gradient.is_accumulating : gradient.weight > 0) {
      fail(accumulates ? "accumulate" : "backward",
           {"\"", slot->name, "\" is in the middle of a batch from ",
            accumulates ? "backward, or was clipped" : "accumulate", ". Step or clear the gradients first."});
    }
  }
}

/// The gradients as they were before a call, so that one that fails leaves none half made.
class GradientsBefore {
 public:
  void note(const Plan& plan) {
    was_present_.resize(plan.trained.size());
    copies_.clear();
    for (std::size_t i = 0; i < plan.trained.size(); ++i) {
      Gradient& gradient = plan.trained[i]->gradient;
      if (!plan.accumulates()) gradient.end_batch();  // after parts of no weight
      was_present_[i] = gradient.present() ? 1 : 0;
      if (plan.may_fail_late) copies_.push_back(gradient.present() ? gradient : Gradient());
    }
  }

  /// Without `may_fail_late`, a plan throws only before it adds to any gradient.
  void restore(const Plan& plan) {
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      Gradient& gradient = plan.trained[i]->gradient;
      if (was_present_[i]) {
        gradient = std::move(copies_[i]);
        continue;
      }
      const bool was_accumulating = gradient.is_accumulating;
      const double weight = gradient.weight;
      gradient.clear();
      gradient.is_accumulating = was_accumulating;
      gradient.weight = weight;
    }
  }

  /// After a call of the function `source` has succeeded.
  void record(const Plan& plan, const std::shared_ptr<GradientSource>& source) const {
    for (std::size_t i = 0; i < plan.trained.size(); ++i) {
      GradientHistory& history = plan.trained[i]->history;
      const bool is_new_source = history.source != source;
      if (was_present_[i] && !is_new_source) continue;
      const bool is_left_over = history.source && history.source->steps != history.steps;
      history.is_stale = was_present_[i] && (history.is_stale || is_left_over);
      if (is_new_source) history.source = source;
      history.steps = source->steps;
    }
  }

 private:
  List<char> was_present_;
  List<Gradient> copies_;
};

}  // namespace skipgrad::detail
