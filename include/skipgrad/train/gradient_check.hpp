#pragma once

#include "skipgrad/compile/function.hpp"
#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/gradient.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/train/snapshot.hpp"

namespace skipgrad {

/// For `gradient_check`.
struct GradientCheckOptions {
  double step = 1e-6;        ///< of the central differences
  double tolerance = 1e-6;   ///< on |analytic - numeric| / (1 + |numeric|)
  Index most_entries = 200;  ///< of each parameter or argument, evenly spread
  int order = 1;             ///< above 1, it checks the gradient of the slope along one fixed direction, and so on
};

/// The entry at which the gradient and central differences agree least.
struct GradientCheck {
  bool passed = true;   ///< whether every entry is within the tolerance
  std::string name{};   ///< of a parameter, or "argument N"
  Index index = 0;      ///< of the worst entry, in row-major order
  double analytic = 0;  ///< its gradient by the backward pass
  double numeric = 0;   ///< its gradient by differences
  double error = 0;     ///< how far apart they are

  /// Whether it passed.
  explicit operator bool() const { return passed; }
};

/// A line that names the worst entry.
inline std::string to_string(const GradientCheck& check) {
  return detail::join({check.passed ? "passed" : "failed", ": entry ", check.index, " of ", check.name,
                       " has the gradient ", check.analytic, ", and differences give ", check.numeric});
}

namespace detail {

/// `analytic` is null for a gradient that is absent.
inline void check_entries(GradientCheck& worst, const std::string& name, const Callback<double*()>& write,
                          const double* analytic, Index size, const Callback<double()>& loss,
                          const GradientCheckOptions& options) {
  const Index count = std::min(size, options.most_entries);
  for (Index k = 0; k < count; ++k) {
    const Index i = k * size / count;
    const double original = write()[i];
    const auto at = [&](double shift) {
      const Override<double> moved(write()[i], original + shift);
      return loss();
    };
    const double numeric = (at(options.step) - at(-options.step)) / (2 * options.step);
    write();  // as the entry has been put back
    const double own = analytic ? analytic[i] : 0;
    const double error = std::abs(own - numeric) / (1 + std::abs(numeric));
    if (!(error < worst.error) && !std::isnan(worst.error))
      worst = {error <= options.tolerance, name, i, own, numeric, error};
  }
}

template <class Results>
double first_number(const Results& results) {
  if constexpr (requires { results.item(); }) {
    return results.item();
  } else if constexpr (kIsVector<Results>) {
    return first_number(results.front());
  } else {
    return first_number(std::get<0>(results));
  }
}

template <class F, class... Arguments>
GradientCheck check_gradient(const GradientCheckOptions& options, const Function<F>& function,
                             const Parameters<double>& parameters, Arguments... arguments) {
  const View& view = Access::view(parameters);
  const Snapshot snapshot(view);
  const CallOptions with_gradients{.mode = Mode::training, .only = parameters, .seed = 0};
  const auto gradients = function.argument_gradients(with_gradients, arguments...).second;
  const auto loss = [&] {
    snapshot.rewind();
    return first_number(function({.mode = Mode::training, .seed = 0}, arguments...));
  };

  GradientCheck worst;
  for (const SlotPtr& slot : view.slots(false)) {
    const auto* analytic = slot->gradient.present() ? reinterpret_cast<const double*>(slot->gradient.data()) : nullptr;
    if (!slot->frozen)
      check_entries(
          worst, slot->name, [&] { return slot->write().as<double>(); }, analytic, slot->shape.size(), loss, options);
  }
  int position = 0;
  [[maybe_unused]] const auto check_argument = [&]<class Argument>(Argument& argument, const auto& gradient) {
    if constexpr (std::same_as<Argument, Tensor<double>>) {
      check_entries(
          worst, join({"argument ", position}), [&] { return argument.data(); }, gradient.data(), argument.size(), loss,
          options);
    }
    ++position;
  };
  std::apply([&](const auto&... gradient) { (check_argument(arguments, gradient), ...); }, gradients);
  return worst;
}

/// The function whose result is a slope of the given one's, taken `times` over.
template <class F, class... Trees>
auto slope_function(const Function<F>& function, const Parameters<double>& parameters, int times,
                    Declared<Trees...> /*arguments*/) {
  const auto slope = [traced = Access::function(function), parameters, times](Trees... arguments) {
    Value result = leaves_of((*traced)(arguments...))[0];
    const List<Value> variables = leaves_of(std::tuple{parameters.list(), arguments...});
    for (int i = 0; i < times; ++i) result = slope_along_all(result, variables);
    return Var<double>(cast(result, DType::f64, "gradient_check"));
  };
  return compile(slope, {.print_warnings = false});
}

}  // namespace detail

/// Holds the gradients of a compiled function, for unfrozen parameters and Tensor<double> arguments, against central
/// differences. It runs in training mode with the same random draws throughout, and leaves the model as it was.
template <class F, class... Arguments>
GradientCheck gradient_check(const GradientCheckOptions& options, const Function<F>& function,
                             const Parameters<double>& parameters, const Arguments&... arguments) {
  if (options.order < 1) detail::fail("gradient_check", {"the order must be at least 1, not ", options.order, "."});
  if (options.order == 1) return detail::check_gradient(options, function, parameters, arguments...);
  const auto slope =
      detail::slope_function(function, parameters, options.order - 1, detail::argument_trees<F, Arguments...>());
  return detail::check_gradient(options, slope, parameters, arguments...);
}

/// Checks the gradients of a compiled function against central differences, with the default options.
template <class F, class... Arguments>
GradientCheck gradient_check(const Function<F>& function, const Parameters<double>& parameters,
                             const Arguments&... arguments) {
  return gradient_check(GradientCheckOptions{}, function, parameters, arguments...);
}

}  // namespace skipgrad
