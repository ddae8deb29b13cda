#pragma once

// Says how each state takes its update. One that replaces only some rows is made in place, once the call has succeeded.

#include "skipgrad/detail/primitives/indexing/lookup.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// The results that an update needs: its values, and the flags and ids of its rows where it has them.
SKIPGRAD_FUNC List<Value> update_results(const StateUpdate& update) {
  const Value value = update.value;
  const auto is_state = [&](int input) { return slot_of(data_of(value.input(input))) == update.slot.get(); };
  if (value.is<ReplaceRows>() && is_state(0)) return {by_rows(value.input(3), 1), value.input(2), value.input(1)};
  if ((value.is<Where>() || value.is<ReplaceWhere>()) && is_state(1) && value.node().row_axes < value.rank() &&
      value.input(2).shape() == value.shape())
    return {by_rows(restrict(value.input(2), raw_mask(value.input(0))), value.node().row_axes), value.input(0)};
  return {value};
}

}  // namespace skipgrad::detail
