#pragma once

#include <functional>
#include <limits>
#include <span>
#include <string_view>

#include "skipgrad/graph/parameters.hpp"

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

class GradientPasses;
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
  /// For a lazy rule: if there are any, it takes these rows, each as long as `elements`, and zeroes their gradient.
  std::span<const Index> rows{};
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
    passes_ = make_passes(threads);
  }

 protected:
  Optimizer() : passes_(make_passes(0)) {}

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
  virtual void update_part(const detail::StepPart& part) const = 0;
  /// Whether `update_part` may be given any part of a parameter, on any thread.
  virtual bool takes_parts() const { return true; }

  static std::shared_ptr<detail::GradientPasses> make_passes(int threads);

  void require_not_moved() const {
    if (!passes_) detail::fail("optimizer", {"it has been moved from. Use the one that it was moved to."});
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
  void apply(double schedule_factor);

  detail::List<Views> groups_;
  mutable detail::OptimizerState state_;  // new parameters join it whenever it is looked at
  mutable std::size_t known_slots_ = kUnknown;
  Schedule schedule_;
  std::shared_ptr<detail::GradientPasses> passes_;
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
  void update_part(const StepPart& part) const override { Rule::apply(options_[part.tracked.group], part); }

  List<Options> options_;
};

}  // namespace detail

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/optimizer-inl.hpp"
#endif
