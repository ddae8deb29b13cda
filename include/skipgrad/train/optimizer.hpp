#pragma once

#include <functional>
#include <limits>
#include <string_view>

#include "skipgrad/graph/parameters.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/kernels/rows/optimizers.hpp"
#include "skipgrad/runtime/cpu_count.hpp"
#include "skipgrad/runtime/thread_pool.hpp"
#endif

namespace skipgrad {

/// The factor on every learning rate, given the number of steps taken so far.
using Schedule = std::function<double(Index)>;

/// What `Optimizer::step` returns.
struct StepResult {
  bool applied = true;            ///< false if nothing moved: there was no gradient, or one was not finite
  std::string_view non_finite{};  ///< the name of a parameter whose gradient was not finite, if any

  /// Whether the step was taken.
  explicit operator bool() const { return applied; }
};

namespace detail {

class ThreadPool;
struct OptimizerAccess;

/// What an optimizer remembers about one parameter.
struct Tracked {
  SlotPtr slot;
  std::size_t group = 0;
  Index steps = 0;
  std::array<Bytes, 3> moments{};  // each empty until a rule uses it
};

/// All that changes as an optimizer runs.
struct OptimizerState {
  Index steps = 0;
  Index skipped_steps = 0;
  List<double> learning_rates{};  // by group
  List<Tracked> tracked{};
  Index skipped_in_a_row = 0;
};

/// Some adjacent elements of a parameter, for an update rule.
struct StepPart {
  const Tracked& tracked;
  Range elements;
  double learning_rate;
};

inline void require_range(const char* what, double value, double low, double below) {
  if (!(value >= low && value < below))
    fail("optimizer", {what, " is ", value, ", but must be at least ", low, " and below ", below, "."});
}
inline constexpr Index kMostSkippedSteps = 100;  // in a row
inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

}  // namespace detail

/// Applies gradients. A parameter that has none keeps its value, moments and step count, and does not decay.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Applies the gradients and clears them. If one is not finite it only clears them, and says so; the
  /// hundredth such step in a row throws. With no gradient at all it does nothing, and does not count as a step.
  StepResult step();

  /// How many steps were taken.
  Index steps() const { return state_.steps; }
  /// How many steps were left out for a gradient that was not finite.
  Index skipped_steps() const { return state_.skipped_steps; }

  /// The rate that the next step will use. Group 0 is the one given to the constructor.
  double learning_rate(std::size_t group = 0) const {
    return state_.learning_rates[checked(group)] * schedule_factor();
  }

  /// Sets the rate before the schedule's factor.
  void set_learning_rate(double rate, std::size_t group = 0) {
    detail::require_range("learning_rate", rate, 0, detail::kUnbounded);
    state_.learning_rates[checked(group)] = rate;
  }

  /// From now on the learning rates are multiplied by the schedule's value at the count of steps.
  void set_schedule(Schedule schedule) {
    require_not_moved();
    schedule_ = std::move(schedule);
  }

  /// 0, the default, means as many as this process may use. The results are the same bits for any number.
  void set_threads(int threads) {
    require_not_moved();
    pool_ = make_pool(threads);
  }

 protected:
  Optimizer() : pool_(make_pool(0)) {}

  /// Adds a group of parameters, for a kind of optimizer that keeps its options.
  SKIPGRAD_NOINLINE void add_views(const Views& views, double learning_rate) {
    require_not_moved();
    detail::require_range("learning_rate", learning_rate, 0, detail::kUnbounded);
    groups_.push_back(views);
    state_.learning_rates.push_back(learning_rate);
    known_slots_ = kUnknown;
  }

 private:
  friend struct detail::OptimizerAccess;

  static constexpr std::size_t kUnknown = -1;

  /// The names of the moments that a group's rule keeps; null for those that it does not.
  virtual std::array<const char*, 3> moment_names(std::size_t group) const = 0;
  virtual const char* kind() const = 0;
  virtual bool is_lazy(std::size_t group) const = 0;
  virtual void update(const detail::StepPart& part) const = 0;

  static std::shared_ptr<detail::ThreadPool> make_pool(int threads);

  void require_not_moved() const {
    if (!pool_) detail::fail("optimizer", {"it has been moved from. Use the one that it was moved to."});
  }

  std::size_t checked(std::size_t group) const {
    require_not_moved();
    if (group >= groups_.size())
      detail::fail("optimizer", {"there is no group ", group, ": it has ", groups_.size(), "."});
    return group;
  }

  double schedule_factor() const {
    const double factor = schedule_ ? schedule_(state_.steps) : 1;
    detail::require_range("the schedule's factor", factor, 0, detail::kUnbounded);
    return factor;
  }

  /// A view also covers the parameters that are added under it later.
  void track_new_parameters() const;

  void regroup() const;
  void add_moments(detail::Tracked& tracked) const;
  void check_usage() const;
  StepResult prepare();
  void apply(detail::Tracked& tracked, double learning_rate);

  detail::List<Views> groups_;
  mutable detail::OptimizerState state_;  // new parameters join it whenever it is looked at
  mutable std::size_t known_slots_ = kUnknown;
  Schedule schedule_;
  std::shared_ptr<detail::ThreadPool> pool_;
};

namespace detail {

struct OptimizerAccess {
  static OptimizerState& state(const Optimizer& optimizer) {
    optimizer.track_new_parameters();
    return optimizer.state_;
  }
  static const char* kind(const Optimizer& optimizer) { return optimizer.kind(); }
  static auto moment_names(const Optimizer& optimizer, const Tracked& tracked) {
    return optimizer.moment_names(tracked.group);
  }
};

/// An optimizer from its options and a rule with `check(options)`, `moments(options)` and `apply(options, part)`.
template <class Options, class Rule>
class OptimizerOf : public Optimizer {
 public:
  /// Covers those parameters, as its first group.
  explicit OptimizerOf(const Views& parameters, const Options& options = {}) { add_group(parameters, options); }

  /// Gives some parameters their own options, whether or not they were covered before. Returns the group's number.
  std::size_t add_group(const Views& parameters, const Options& options) {
    Rule::check(options);
    require_range("weight_decay", options.weight_decay, 0, kUnbounded);
    add_views(parameters, options.learning_rate);
    options_.push_back(options);
    return options_.size() - 1;
  }

 private:
  std::array<const char*, 3> moment_names(std::size_t group) const override { return Rule::moments(options_[group]); }

  const char* kind() const override { return Rule::kName; }

  bool is_lazy([[maybe_unused]] std::size_t group) const override {
    if constexpr (requires(Options options) { options.lazy; }) return options_[group].lazy;
    return false;
  }
  void update(const StepPart& part) const override { Rule::apply(options_[part.tracked.group], part); }

  List<Options> options_;
};

}  // namespace detail

#if SKIPGRAD_DEFINITIONS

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
                reinterpret_cast<const T*>(slot.gradient.data()) + part.elements.begin,
                {at(first), at(second), at(third)},
                part.tracked.steps,
                part.learning_rate,
                weight_decay});
  });
}

}  // namespace detail

SKIPGRAD_INLINE StepResult Optimizer::step() {
  track_new_parameters();
  check_usage();
  const double factor = schedule_factor();
  const detail::FlushDenormals flush;
  const StepResult result = prepare();
  for (detail::Tracked& tracked : state_.tracked) {
    if (result.applied && is_due(tracked)) apply(tracked, state_.learning_rates[tracked.group] * factor);
    detail::Slot& slot = *tracked.slot;
    if (is_due(tracked) && slot.history.source) ++slot.history.source->steps;
    slot.history.is_stale = false;
    slot.gradient.clear();
  }
  pool_->rest();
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

SKIPGRAD_INLINE void Optimizer::check_usage() const {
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

SKIPGRAD_INLINE std::shared_ptr<detail::ThreadPool> Optimizer::make_pool(int threads) {
  return detail::share(new detail::ThreadPool(detail::resolve_threads(threads)));
}

SKIPGRAD_INLINE void Optimizer::track_new_parameters() const {
  require_not_moved();
  std::size_t slots = 0;
  for (const Views& group : groups_) {
    for (const detail::View& view : detail::Access::views(group)) slots += view.store->slots.size();
  }
  if (std::exchange(known_slots_, slots) != slots) regroup();
}

SKIPGRAD_FUNC void Optimizer::regroup() const {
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

SKIPGRAD_INLINE void Optimizer::add_moments(detail::Tracked& tracked) const {
  const auto names = moment_names(tracked.group);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] && tracked.moments[i].size() == 0) tracked.moments[i] = detail::Bytes::zeros(tracked.slot->bytes());
  }
}

/// Everything that can fail comes before the first update.
SKIPGRAD_INLINE StepResult Optimizer::prepare() {
  for (detail::Tracked& tracked : state_.tracked) {
    if (!is_due(tracked)) continue;
    detail::Slot& slot = *tracked.slot;
    slot.gradient.settle();
    if (!slot.gradient.present() || slot.gradient.known_finite()) continue;
    std::atomic<bool> finite{true};
    slot.gradient.for_each_range([&](Index first, Index count) {
      pool_->split(count, detail::kAlignment, static_cast<double>(count * 8), [&](detail::Range part, int) {
        if (!detail::all_finite(slot.dtype, slot.gradient.data() + (first + part.begin) * bytes_of(slot.dtype),
                                part.size()))
          finite = false;
      });
    });
    if (!finite) return {false, slot.name};
  }
  for (detail::Tracked& tracked : state_.tracked) {
    if (is_due(tracked)) add_moments(tracked);
  }
  return {std::any_of(state_.tracked.begin(), state_.tracked.end(), detail::is_due)};
}

SKIPGRAD_INLINE void Optimizer::apply(detail::Tracked& tracked, double learning_rate) {
  ++tracked.steps;
  const auto apply_to = [&](Index first, Index count) {
    pool_->split(count, detail::kAlignment, static_cast<double>(count * 48), [&](detail::Range part, int) {
      update({tracked, {first + part.begin, first + part.end}, learning_rate});
    });
  };
  if (is_lazy(tracked.group)) {
    tracked.slot->gradient.for_each_range(apply_to);
  } else {
    apply_to(0, tracked.slot->shape.size());
  }
}

#endif

}  // namespace skipgrad
