#pragma once

// Finds the loops that may stop before their last step, as decoding does once every row has ended.

#include "skipgrad/detail/cpu/lifetimes.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// The layout whose first step without a row is the last that the loop at `loop` needs to run, if it has one. A loop
/// has none if a later instruction reads what its body makes, as a `print` does: that reads all the steps.
inline Value exit_layout(const Compilation& compilation, const Lifetimes& lifetimes, int loop) {
  const int end = compilation.schedule[loop].body_end;
  const auto is_read_later = [&](Value result) { return lifetimes[result].last_reader >= end; };
  Value layout;
  for (int at = loop + 1; at < end; ++at) {
    if (compilation.schedule[at].is_loop()) continue;
    const Value value = compilation.schedule[at].node;
    if (any_of(value.node().results, is_read_later)) return {};
    const bool is_own_store = value.is<StoreCarry>() && lifetimes.parent(at) == loop;
    if (is_own_store && value.as<StoreCarry>().ends_loop) layout = compilation.placements[value.id].rows;
  }
  return layout;
}

}  // namespace skipgrad::detail
