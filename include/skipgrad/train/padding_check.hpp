#pragma once

#include <optional>
#include <string>
#include <vector>

#include "skipgrad/compile/function.hpp"

namespace skipgrad {

/// For `padding_check`.
struct PaddingCheckOptions {
  bool left = false;  ///< put the new padding before the data, and not after. Lengths cannot say that.
  std::optional<double>
      tolerance{};  ///< relative to a value's largest entry: by default 1e-4 for float, 1e-9 for double
};

/// Whether more padding changes what a function gives.
struct PaddingCheck {
  bool passed = true;                  ///< whether nothing changed
  std::string op{};                    ///< the first op whose live values changed, if that could be found
  std::string fault{};                 ///< what changed, along which axis, and the likely mend
  std::vector<std::string> checked{};  ///< the padded axes that were lengthened
  std::vector<std::string> skipped{};  ///< those whose size the function does not let change, each with its error

  /// Whether it passed.
  explicit operator bool() const { return passed; }
};

/// The fault, or the axes that were checked.
inline std::string to_string(const PaddingCheck& check) {
  if (!check.passed) return "failed: " + check.fault;
  std::string text = "passed";
  for (const std::string& axis : check.checked) text += "; padded " + axis;
  for (const std::string& axis : check.skipped) text += "; could not pad " + axis;
  return text;
}

namespace detail {

PaddingCheck check_padding(const PaddingCheckOptions& options, const Traceable& traceable, const View& view,
                           std::span<const Argument> arguments);

template <class F, class... Trees, class... Arguments>
PaddingCheck check_padding(const PaddingCheckOptions& options, const Function<F>& function, const View& view,
                           Declared<Trees...> /*trees*/, const Arguments&... arguments) {
  static_assert(sizeof...(Trees) == sizeof...(Arguments),
                "skipgrad: the check needs one argument for each that the function takes");
  TreeArguments held;
  (held.add<Trees>(arguments), ...);
  return check_padding(options, {Access::function(function).get(), &TreeSignature<F, Trees...>::trace}, view,
                       held.all());
}

}  // namespace detail

/// Calls a compiled function on these arguments, and again with more padding along each axis that it masks: once with
/// other entries of the batch in that padding, and once with NaN. Live results, new states and, if the first result is
/// a loss, the parameters' gradients must stay the same, in both modes. It leaves the model as it was.
template <class F, class T, class... Arguments>
PaddingCheck padding_check(const PaddingCheckOptions& options, const Function<F>& function,
                           const Parameters<T>& parameters, const Arguments&... arguments) {
  return detail::check_padding(options, function, detail::Access::view(parameters),
                               detail::argument_trees<F, Arguments...>(), arguments...);
}

/// `padding_check` with the default options.
template <class F, class T, class... Arguments>
PaddingCheck padding_check(const Function<F>& function, const Parameters<T>& parameters,
                           const Arguments&... arguments) {
  return padding_check(PaddingCheckOptions{}, function, parameters, arguments...);
}

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/padding_check-inl.hpp"
#endif
