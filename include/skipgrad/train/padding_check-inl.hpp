#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/train/padding_check.hpp"
#include "skipgrad/train/snapshot.hpp"

SKIPGRAD_BEGIN_COLD

#include "skipgrad/detail/checks/padding_trial.hpp"

namespace skipgrad::detail {

SKIPGRAD_API std::string name_of_first(const ArgumentAxes& axes, std::span<const Argument> arguments) {
  std::size_t first = 0;
  int number = 0;
  for (; axes[first] == 0; ++first) number += arguments[first].is_length ? 0 : 1;
  return join({"axis ", std::countr_zero(axes[first]), " of argument ", number, ", ", *arguments[first].shape});
}

/// Lengthens one class of axes, by the first amount that the function can be traced for.
SKIPGRAD_API void check_axes(PaddingCheck& check, const PaddingCheckOptions& options, PaddingTrial& trial,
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
        padded.emplace(traceable, batch.arguments(), trial.tracer().training);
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

SKIPGRAD_API PaddingCheck check_padding(const PaddingCheckOptions& options, const Traceable& traceable,
                                        const View& view, std::span<const Argument> arguments) {
  const Snapshot snapshot(view);
  PaddingCheck check;
  for (const bool training : {true, false}) {
    PaddingTrial trial(traceable, arguments, view, training, options.left, options.tolerance);
    const OpenGraph open(trial.traced());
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
    if (!check.passed || !trial.tracer().depends_on_mode) break;
  }
  if (!check.checked.empty()) return check;
  if (check.skipped.empty())
    fail("padding_check", {"the function masks no axis of its arguments. Say what is padding, with masked(x, live)."});
  fail("padding_check",
       {"the function takes no more padding on ", check.skipped.front(), ". Take its sizes from shape()."});
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
