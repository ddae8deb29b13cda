#pragma once

#include <optional>
#include <string>
#include <vector>

#include "skipgrad/compile/function.hpp"
#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/checks/padding_trial.hpp"
#include "skipgrad/train/snapshot.hpp"
#endif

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

#if SKIPGRAD_DEFINITIONS
namespace detail {

SKIPGRAD_FUNC std::string name_of_first(const ArgumentAxes& axes, std::span<const Argument> arguments) {
  std::size_t first = 0;
  int number = 0;
  for (; axes[first] == 0; ++first) number += arguments[first].is_length ? 0 : 1;
  return join({"axis ", std::countr_zero(axes[first]), " of argument ", number, ", ", *arguments[first].shape});
}

/// Lengthens one class of axes, by the first amount that the function can be traced for.
SKIPGRAD_FUNC void check_axes(PaddingCheck& check, const PaddingCheckOptions& options, PaddingTrial& trial,
                              const Traceable& traceable, std::span<const Argument> arguments,
                              const ArgumentAxes& axes) {
  const std::string name = name_of_first(axes, arguments);
  const auto note = [](std::vector<std::string>& notes, const std::string& text) {
    if (std::find(notes.begin(), notes.end(), text) == notes.end()) notes.push_back(text);
  };
  std::string refusal;
  for (const ArgumentAxes& grown : {axes, with_like_shapes(axes, arguments)}) {
    for (const Index added : {3, 8, 1, 48}) {  // strides may need a multiple, and a table of positions has an end
      PaddedBatch batch(arguments, grown, added, options.left);
      std::optional<ObservedCall> padded;
      try {
        padded.emplace(traceable, batch.arguments(), trial.traced().training);
      } catch (const Error& error) {
        if (refusal.empty()) refusal = error.what();
        continue;
      }
      note(check.checked, name);
      const PaddingFault fault = trial.fault_of(*padded, batch);
      if (fault.what.empty()) return;
      check.passed = false;
      check.op = fault.op;
      check.fault = join({"with more padding on ", name, ", ", fault.what});
      return;
    }
  }
  note(check.skipped, join({name, " (", refusal, ")"}));
}

SKIPGRAD_FUNC PaddingCheck check_padding(const PaddingCheckOptions& options, const Traceable& traceable,
                                         const View& view, std::span<const Argument> arguments) {
  const Snapshot snapshot(view);
  PaddingCheck check;
  for (const bool training : {true, false}) {
    PaddingTrial trial(traceable, arguments, view, training, options.left, options.tolerance);
    const Override<Graph*> open(open_graph, &trial.traced());
    GrowingAxes classes;
    for (const ArgumentAxes& axes : classes.padded_classes()) {
      if (!check.passed) break;
      // An op that reads a few places past the end of a sequence shows only against a batch that ends with one.
      const Index spare = trial.common_padding(classes.flags_along(axes));
      const PaddedBatch shorter(arguments, axes, -spare, options.left);
      std::optional<PaddingTrial> tighter;
      try {
        if (spare > 0) tighter.emplace(traceable, shorter.arguments(), view, training, options.left, options.tolerance);
      } catch (const Error&) {
        tighter.reset();  // the function needs its size, as for a stride
      }
      check_axes(check, options, tighter ? *tighter : trial, traceable, tighter ? shorter.arguments() : arguments,
                 axes);
    }
    if (!check.passed || !trial.traced().depends_on_mode) break;
  }
  if (!check.checked.empty()) return check;
  if (check.skipped.empty())
    fail("padding_check", {"the function masks no axis of its arguments. Say what is padding, with masked(x, live)."});
  fail("padding_check",
       {"the function takes no more padding on ", check.skipped.front(), ". Take its sizes from shape()."});
}

}  // namespace detail
#endif

}  // namespace skipgrad
