#pragma once

// L-BFGS with a strong Wolfe line search: algorithms 7.4 and 3.5 of Nocedal and Wright, "Numerical Optimization".

#include <cmath>
#include <numeric>

#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {

/// As in PyTorch's `LBFGS` with `line_search_fn="strong_wolfe"`.
struct LbfgsOptions {
  int max_iter = 20;               ///< line searches in one step
  int history_size = 100;          ///< past moves that it remembers. Each takes twice the parameters' memory.
  double tolerance_grad = 1e-7;    ///< a step ends when no entry of the gradient is larger
  double tolerance_change = 1e-9;  ///< or when the loss, or every parameter, changes by less
};

/// A quasi-Newton optimizer for a smooth loss that is the same at each evaluation: a whole data set, with no dropout.
template <class T>
class Lbfgs {
 public:
  /// Covers the parameters that the view has now.
  explicit Lbfgs(const Parameters<T>& parameters, const LbfgsOptions& options = {})
      : Lbfgs(parameters, Parameters<T>(), options) {}

  /// Keeps its history as States of `memory`, such as `params / "lbfgs"`. A checkpoint of those then resumes it.
  Lbfgs(const Parameters<T>& parameters, const Parameters<T>& memory, const LbfgsOptions& options = {})
      : options_(options), parameters_(parameters.list()) {
    if (parameters_.empty()) detail::fail("Lbfgs", {"it has no parameter. Build the layers first."});
    detail::require_range("max_iter", options.max_iter, 1, detail::kUnbounded);
    detail::require_range("history_size", options.history_size, 1, detail::kUnbounded);
    for (const Parameter<T>& parameter : parameters_) size_ += parameter.shape().size();
    moves_ = memory.add_state("moves", Tensor<T>::zeros({options.history_size, size_}));
    changes_ = memory.add_state("gradient_changes", Tensor<T>::zeros({options.history_size, size_}));
    counts_ = memory.add_state("counts", Tensor<int>::zeros({2}));
  }

  /// Lowers the loss, and returns it. `evaluate()` computes the gradients and returns the loss as a number, as
  /// `step.backward(x).item()` does. A trial point at which it is not finite, or throws an Error such as that of an
  /// indefinite matrix, counts as too far. The gradients are cleared afterwards.
  template <class Evaluate>
  double step(const Evaluate& evaluate) {
    const Loss loss = [&]() -> double { return evaluate(); };
    Point now = evaluate_at(current_values(), loss);
    if (!now.is_finite()) detail::fail("Lbfgs", {"the loss or its gradient is not finite where the step starts."});
    try {
      for (int done = 0; done < options_.max_iter && largest(now.gradient) > options_.tolerance_grad; ++done) {
        if (!improve(now, loss)) break;
      }
    } catch (...) {
      assign(now.values);
      throw;
    }
    assign(now.values);
    return now.loss;
  }

 private:
  using Vector = std::vector<double>;
  using Loss = detail::Closure<double()>;
  enum Count { kRemembered, kNextRow };

  struct Point {
    Vector values;
    Vector gradient;
    double loss;
    double distance = 0;  // along a line search, in units of its direction

    bool is_finite() const { return std::isfinite(loss) && std::isfinite(dot(gradient.data(), gradient)); }
  };

  static double dot(const auto* a, const Vector& b) { return std::transform_reduce(b.begin(), b.end(), a, 0.0); }
  static void add_times(double factor, const auto* from, Vector& to) {
    for (double& entry : to) entry += factor * *from++;
  }
  static double largest(const Vector& x) {
    return std::accumulate(x.begin(), x.end(), 0.0,
                           [](double most, double own) { return std::max(most, std::abs(own)); });
  }
  template <class U>
  static U* data_of(const State<U>& state) {
    return detail::Access::slot(state)->write().template as<U>();
  }

  Vector current_values() const {
    Vector all;
    for (const Parameter<T>& parameter : parameters_) {
      const Tensor<T> value = parameter.value();
      all.insert(all.end(), value.begin(), value.end());
    }
    return all;
  }

  void assign(const Vector& values) const {
    const double* from = values.data();
    for (const Parameter<T>& parameter : parameters_) {
      auto value = Tensor<T>::empty(parameter.shape());
      for (T& entry : value) entry = static_cast<T>(*from++);
      parameter.assign(value);
      parameter.set_grad({});
    }
  }

  Point evaluate_at(const Vector& values, const Loss& loss) {
    assign(values);
    Point point{current_values(), {}, loss()};
    has_gradient_.clear();
    for (const Parameter<T>& parameter : parameters_) {
      const auto given = parameter.frozen() ? std::nullopt : parameter.grad();
      const Tensor<T> gradient = given.value_or(Tensor<T>::zeros(parameter.shape()));
      point.gradient.insert(point.gradient.end(), gradient.begin(), gradient.end());
      has_gradient_.resize(point.gradient.size(), given.has_value());
    }
    if (std::find(has_gradient_.begin(), has_gradient_.end(), true) == has_gradient_.end())
      detail::fail("Lbfgs", {"the function that it was given left no gradient. It must call backward."});
    return point;
  }

  /// The two-loop recursion. A parameter without a gradient stays where it is.
  Vector descent(const Vector& gradient) const {
    const int* const counts = data_of(counts_);
    const int remembered = std::clamp(counts[kRemembered], 0, options_.history_size);
    const auto row = [&](const State<T>& all, int age) {
      const Index rows = options_.history_size;
      return data_of(all) + ((counts[kNextRow] - Index{1} - age) % rows + rows) % rows * size_;
    };
    const auto overlap = [&](const T* a, const T* b) {
      return std::transform_reduce(a, a + size_, b, 0.0, std::plus(), std::multiplies<double>());
    };
    Vector direction(size_);
    add_times(-1, gradient.data(), direction);
    Vector curvatures;
    Vector shares;
    for (int age = 0; age < remembered; ++age) {
      curvatures.push_back(overlap(row(moves_, age), row(changes_, age)));
      shares.push_back(dot(row(moves_, age), direction) / curvatures[age]);
      add_times(-shares[age], row(changes_, age), direction);
    }
    // With no history, the first trial moves the parameters by at most 1 in all.
    const auto add_size = [](double total, double entry) { return total + std::abs(entry); };
    const double scale = remembered > 0
                             ? curvatures[0] / overlap(row(changes_, 0), row(changes_, 0))
                             : 1 / std::max(1.0, std::accumulate(gradient.begin(), gradient.end(), 0.0, add_size));
    for (double& entry : direction) entry *= scale;
    for (int age = remembered - 1; age >= 0; --age)
      add_times(shares[age] - dot(row(changes_, age), direction) / curvatures[age], row(moves_, age), direction);
    for (Index i = 0; i < size_; ++i) direction[i] = has_gradient_[i] ? direction[i] : 0;
    return direction;
  }

  /// Returns a point that meets the strong Wolfe conditions; or else the lowest that it has found, which may be
  /// `start`.
  Point search_line(const Point& start, const Vector& direction, const Loss& loss) {
    constexpr double kEnoughDecrease = 1e-4;
    constexpr double kFlatEnough = 0.9;
    constexpr int kMostTrials = 25;
    const double first_slope = dot(direction.data(), start.gradient);
    Point best = start;
    best.distance = 0;
    std::optional<double> beyond;  // a minimum lies between it and the best
    double distance = 1;
    for (int trial = 0; trial < kMostTrials && first_slope < 0; ++trial) {
      std::optional<Point> tried = try_at(start, direction, distance, loss);
      const bool is_better =
          tried && tried->loss < best.loss && tried->loss <= start.loss + kEnoughDecrease * distance * first_slope;
      if (is_better) {
        const double slope = dot(direction.data(), tried->gradient);
        if (std::abs(slope) <= -kFlatEnough * first_slope) return *std::move(tried);
        if (slope * (distance - best.distance) > 0) beyond = best.distance;
        best = *std::move(tried);
      } else {
        beyond = distance;
      }
      if (beyond && std::abs(*beyond - best.distance) * largest(direction) < options_.tolerance_change) break;
      distance = beyond ? (best.distance + *beyond) / 2 : 4 * distance;
    }
    return best;
  }

  std::optional<Point> try_at(const Point& start, const Vector& direction, double distance, const Loss& loss) {
    Vector values = start.values;
    add_times(distance, direction.data(), values);
    try {
      Point point = evaluate_at(values, loss);
      point.distance = distance;
      return point.is_finite() ? std::optional(std::move(point)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Returns whether to go on.
  bool improve(Point& now, const Loss& loss) {
    Point next = search_line(now, descent(now.gradient), loss);
    int* const counts = data_of(counts_);
    if (next.distance == 0) return std::exchange(counts[kRemembered], 0) > 0;  // the history may have misled it
    Vector move = next.values;
    Vector change = next.gradient;
    add_times(-1, now.values.data(), move);
    add_times(-1, now.gradient.data(), change);
    const double sizes = std::sqrt(dot(move.data(), move) * dot(change.data(), change));
    const bool bends_up = dot(move.data(), change) > std::numeric_limits<T>::epsilon() * sizes;
    if (bends_up) {
      const Index row = std::clamp(counts[kNextRow], 0, options_.history_size - 1);
      std::copy(move.begin(), move.end(), data_of(moves_) + row * size_);
      std::copy(change.begin(), change.end(), data_of(changes_) + row * size_);
      counts[kNextRow] = static_cast<int>((row + 1) % options_.history_size);
      counts[kRemembered] = std::min(counts[kRemembered], options_.history_size - 1) + 1;
    }
    const bool has_changed = std::min(now.loss - next.loss, largest(move)) >= options_.tolerance_change;
    now = std::move(next);
    return has_changed;
  }

  LbfgsOptions options_;
  std::vector<Parameter<T>> parameters_;
  Index size_ = 0;    // of all of them
  State<T> moves_;    // [history_size, size], as a ring
  State<T> changes_;  // of the gradient, in the same way
  State<int> counts_;
  std::vector<bool> has_gradient_;  // by entry, at the last evaluation
};

}  // namespace skipgrad
