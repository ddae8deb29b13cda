#pragma once

// Gives each result zeros where it is dead, and memory apart from the arguments and states. An update that replaces
// only some rows of a state is split into those rows, so that it can be written in place once the call has succeeded.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = masked(%2) : float[4, 3] {live=%3}
//   %5 = tanh(%4) : float[4, 3] {rows=1 live=%3}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = masked(%2) : float[4, 3] {live=%3}
//   %5 = tanh(%4) : float[4, 3] {rows=1 live=%3}
//   %7 = constant{entries=float(0)} : float[]
//   %8 = unmask(%3, whole %7, %5) : float[4, 3] {rows=1}
//   outputs {results=[%8]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/indexing/lookup.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// What a call hands out must not be what it writes over.
inline Value apart_from_leaves(Value result) {
  Value data = data_of(result);
  while (data.is<ByRows>() || data.is<ZeroFill>()) data = data_of(last_input(data));
  return data.is<ArgumentLeaf>() || is_state(data) ? in_frame(result, kTopFrame) : result;
}

inline StateUpdate as_changed_rows(const StateUpdate& update) {
  const Value value = update.value;
  const auto is_own_state = [&](int input) {
    return slot_of(data_of(value.input(input))) == &graph().slot(update.slot);
  };
  if (value.is<ReplaceRows>() && is_own_state(0))
    return {update.slot, by_rows(value.input(3), 1), value.input(2), value.input(1)};

  const int row_axes = value.node().row_axes;
  const bool picks_rows = (value.is<Where>() || value.is<ReplaceWhere>()) && row_axes < value.rank();
  if (!picks_rows || !is_own_state(1) || value.input(2).shape() != value.shape()) return update;
  return {update.slot, by_rows(restrict(value.input(2), raw_mask(value.input(0))), row_axes), value.input(0)};
}

inline void prepare_outputs(Compilation& compilation) {
  for (Value& result : compilation.graph.results) result = apart_from_leaves(zero_fill(result));
  for (StateUpdate& update : compilation.graph.updates) {
    update = as_changed_rows(update);
    for (Value* part : {&update.value, &update.flags, &update.ids}) {
      if (*part) *part = apart_from_leaves(*part);
    }
  }
}

}  // namespace skipgrad::detail
