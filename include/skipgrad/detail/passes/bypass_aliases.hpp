#pragma once

// Aliases tell Vars apart and bear remarks. A plan needs neither, and they would hide a node from the passes that look
// for it, so their readers read what they view.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = masked(%2) : float[4, 3] {is_alias=true}
//   %4 = tanh(%3) : float[4, 3] {rows=1}
//   outputs {results=[%4]}
// After:
//   %2 = argument : float[4, 3]
//   %4 = tanh(%2) : float[4, 3] {rows=1}
//   outputs {results=[%4]}

#include "skipgrad/detail/passes/compilation.hpp"

namespace skipgrad::detail {

inline void bypass_aliases(Compilation& compilation) {
  const auto bypass = [](Value& value) {
    while (value.node().is_alias) value = value.input(0);
  };
  Graph& g = compilation.graph;
  for (Id id = 0; id < g.size(); ++id) {
    for (Operand& operand : g.node({id}).operands) bypass(operand.value);
  }
  for (Value& result : g.results) bypass(result);
  for (StateUpdate& update : g.updates) bypass(update.value);
}

}  // namespace skipgrad::detail
