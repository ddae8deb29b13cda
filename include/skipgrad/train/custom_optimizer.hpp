#pragma once

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

/// One parameter, as an update rule sees it. All the spans are in the order of its entries.
template <class T>
struct ParameterStep {
  const std::string& name;              ///< its full name
  const Shape& shape;                   ///< of each span
  std::span<T> value;                   ///< to be changed in place
  std::span<const T> grad;              ///< which is finite
  std::array<std::span<T>, 3> moments;  ///< those that the optimizer has named. They start as zeros.
  double learning_rate;                 ///< of its group, with the schedule's factor
  Index steps;                          ///< that it has taken, with this one
};

/// The base of an optimizer of your own, which only has to define `update`. It then has all the calls of Optimizer,
/// and `save`, `load` and `World::broadcast` take it.
template <class T>
class CustomOptimizer : public Optimizer {
 public:
  /// Gives some parameters their own learning rate. Returns the group's number.
  std::size_t add_group(const Parameters<T>& parameters, double learning_rate) {
    add_views(parameters, learning_rate);
    return group_count_++;
  }

 protected:
  /// A checkpoint stores the `kind`, and up to three `moments` of each parameter under their names.
  CustomOptimizer(std::string kind, const Parameters<T>& parameters, double learning_rate,
                  std::vector<std::string> moments = {})
      : kind_(std::move(kind)), moments_(std::move(moments)) {
    if (moments_.size() > 3) detail::fail(kind_, {"an optimizer can keep 3 moments, not ", moments_.size(), "."});
    for (const std::string& name : moments_) {
      if (name.empty() || name == "step" || std::count(moments_.begin(), moments_.end(), name) > 1)
        detail::fail(kind_, {"each moment needs a name of its own, other than \"step\"."});
    }
    add_group(parameters, learning_rate);
  }

  /// `step()` calls it on its own thread, for each parameter that has a gradient. It should not throw, as the
  /// parameters before would keep their update.
  virtual void update(const ParameterStep<T>& step) const = 0;

 private:
  std::array<const char*, 3> moment_names(std::size_t /*group*/) const final {
    std::array<const char*, 3> names{};
    for (std::size_t i = 0; i < moments_.size(); ++i) names[i] = moments_[i].c_str();
    return names;
  }
  const char* kind() const final { return kind_.c_str(); }
  bool is_lazy(std::size_t /*group*/) const final { return false; }
  bool takes_parts() const final { return false; }

  void update_part(const detail::StepPart& part) const final {
    detail::Slot& slot = *part.tracked.slot;
    const auto size = static_cast<std::size_t>(slot.shape.size());
    std::array<std::span<T>, 3> moments;
    for (std::size_t i = 0; i < moments_.size(); ++i) moments[i] = {part.tracked.moments[i].template as<T>(), size};
    update({slot.name,
            slot.shape,
            {slot.write().template as<T>(), size},
            {reinterpret_cast<const T*>(slot.gradient.data()), size},
            moments,
            part.learning_rate,
            part.tracked.steps});
  }

  std::string kind_;
  std::vector<std::string> moments_;
  std::size_t group_count_ = 0;
};

}  // namespace skipgrad
