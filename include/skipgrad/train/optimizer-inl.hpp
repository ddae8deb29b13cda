#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/runtime/cpu_count.hpp"
#include "skipgrad/tensor/platform/system.hpp"
#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

namespace detail {

inline bool is_due(const Tracked& tracked) { return tracked.slot->gradient.present() && !tracked.slot->frozen; }

/// Calls `f(Update<T>)` for the parameter's type.
template <class F>
void with_update(const StepPart& part, double weight_decay, const F& f) {
  Slot& slot = *part.tracked.slot;
  with_real(slot.dtype, [&]<class T>(T) {
    const auto at = [&](const Bytes& bytes) {
      return bytes.size() > 0 ? bytes.as<T>() + part.elements.begin : nullptr;
    };
    const auto& [first, second, third] = part.tracked.moments;
    f(Update<T>{part.elements.size(),
                at(slot.write()),
                reinterpret_cast<T*>(slot.gradient.data()) + part.elements.begin,
                {at(first), at(second), at(third)},
                part.tracked.steps,
                part.learning_rate,
                weight_decay,
                part.rows.data(),
                std::ssize(part.rows)});
  });
}

}  // namespace detail

SKIPGRAD_API StepResult Optimizer::step() {
  track_new_parameters();
  check_usage();
  const double factor = schedule_factor();
  const detail::FlushDenormals flush;
  const StepResult result = prepare();
  if (result.applied) apply(factor);
  passes_->rest();
  for (detail::Tracked& tracked : state_.tracked) {
    detail::Slot& slot = *tracked.slot;
    if (is_due(tracked) && slot.history.source) ++slot.history.source->steps;
    slot.history.is_stale = false;
    slot.gradient.clear();
  }
  if (result.applied) {
    ++state_.steps;
    state_.skipped_in_a_row = 0;
  } else if (!result.non_finite.empty()) {
    ++state_.skipped_steps;
    if (++state_.skipped_in_a_row % detail::kMostSkippedSteps == 0) {
      detail::fail("step",
                   {"the last ", detail::kMostSkippedSteps, " steps were all skipped, this one as the gradient of \"",
                    result.non_finite, "\" is not finite. To find the op that makes the NaN, compile with ",
                    "{.debug = {.find_nan = true}}."});
    }
  }
  return result;
}

SKIPGRAD_API void Optimizer::check_usage() const {
  for (const Views& group : groups_) {
    for (const detail::View& view : detail::Access::views(group)) view.require_match("optimizer");
  }
  if (state_.tracked.empty())
    detail::fail("optimizer", {"it has no parameter. Give it the Parameters that the layers were built on."});
  for (const detail::Tracked& tracked : state_.tracked) {
    if (!is_due(tracked) || !tracked.slot->history.is_stale) continue;
    detail::fail("step",
                 {"the gradient of \"", tracked.slot->name,
                  "\" still holds what another function left there before another optimizer's step. Give that "
                  "function's call {.only = its own parameters}, or call clear_grads() before this backward. If both "
                  "losses are meant to count, run both before any step."});
  }
}

SKIPGRAD_API std::shared_ptr<detail::GradientPasses> Optimizer::make_passes(int threads) {
  return detail::share(new detail::GradientPasses(detail::resolve_threads(threads)));
}

SKIPGRAD_API void Optimizer::track_new_parameters() const {
  require_not_moved();
  std::size_t slots = 0;
  for (const Views& group : groups_) {
    for (const detail::View& view : detail::Access::views(group)) slots += view.store->slots.size();
  }
  if (std::exchange(known_slots_, slots) != slots) regroup();
}

SKIPGRAD_API void Optimizer::regroup() const {
  detail::Table positions;
  for (int i = 0; i < std::ssize(state_.tracked); ++i) positions.entry(state_.tracked[i].slot.get()) = i;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    for (const detail::View& view : detail::Access::views(groups_[group])) {
      for (const detail::SlotPtr& slot : view.slots(false)) {
        int& position = positions.entry(slot.get());
        if (position == detail::Table::kUnset) {
          position = static_cast<int>(state_.tracked.size());
          state_.tracked.push_back({slot});
        }
        detail::Tracked& tracked = state_.tracked[position];
        tracked.group = group;
        if (tracked.steps > 0) add_moments(tracked);  // its new group may keep others
      }
    }
  }
}

SKIPGRAD_API void Optimizer::add_moments(detail::Tracked& tracked) const {
  const auto names = moment_names(tracked.group);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!names[i] || tracked.moments[i].size() > 0) continue;
    tracked.moments[i] = detail::platform::huge_bytes(tracked.slot->bytes());
    detail::zero_bytes(tracked.moments[i].data(), tracked.slot->bytes());
  }
}

/// Everything that can fail comes before the first update.
SKIPGRAD_API StepResult Optimizer::prepare() {
  passes_->slots.clear();
  for (const detail::Tracked& tracked : state_.tracked) {
    if (is_due(tracked)) passes_->slots.push_back(tracked.slot.get());
  }
  passes_->end_batches();
  if (const detail::Slot* slot = passes_->first_not_finite()) return {false, slot->name};
  for (detail::Tracked& tracked : state_.tracked) {
    if (is_due(tracked)) add_moments(tracked);
  }
  return {std::any_of(state_.tracked.begin(), state_.tracked.end(), detail::is_due)};
}

SKIPGRAD_API void Optimizer::apply(double schedule_factor) {
  constexpr double kWorkPerElement = 48;
  const auto goes_by_rows = [&](const detail::Tracked& tracked) {
    return is_lazy(tracked.group) && tracked.slot->gradient.by_rows();
  };
  passes_->slots.clear();
  for (detail::Tracked& tracked : state_.tracked) {
    passes_->slots.push_back(tracked.slot.get());
    if (is_due(tracked)) ++tracked.steps;
  }
  const auto rate_of = [&](const detail::Tracked& tracked) {
    return state_.learning_rates[tracked.group] * schedule_factor;
  };
  if (!takes_parts()) {
    passes_->rest();
    for (const detail::Tracked& tracked : state_.tracked) {
      if (is_due(tracked)) update_part({tracked, {0, tracked.slot->shape.size()}, rate_of(tracked)});
    }
    return;
  }
  const auto size_of = [&](Index which) -> Index {
    const detail::Tracked& tracked = state_.tracked[which];
    if (!is_due(tracked)) return 0;
    return goes_by_rows(tracked) ? tracked.slot->gradient.used_size() : tracked.slot->shape.size();
  };
  passes_->share(size_of, detail::kAlignment, kWorkPerElement, [&](Index which, detail::Range part) {
    const detail::Tracked& tracked = state_.tracked[which];
    const double learning_rate = rate_of(tracked);
    if (!goes_by_rows(tracked)) return update_part({tracked, part, learning_rate});
    // A row belongs to the part in which it starts.
    const detail::Gradient& gradient = tracked.slot->gradient;
    const Index width = gradient.row_size();
    const Index* const rows = gradient.touched_rows().begin();
    const std::span own(rows + detail::ceil_div(part.begin, width), rows + detail::ceil_div(part.end, width));
    if (!own.empty()) update_part({tracked, {0, width}, learning_rate, own});
  });
  for (const detail::Tracked& tracked : state_.tracked) {
    if (is_due(tracked) && goes_by_rows(tracked)) tracked.slot->gradient.forget_rows();
  }
}

}  // namespace skipgrad
