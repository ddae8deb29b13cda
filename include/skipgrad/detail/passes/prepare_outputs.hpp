#pragma once

// Gives each result zeros where it is dead, and memory apart from the arguments and states. An update that replaces
// only some rows of a state is split into those rows, so that it can be written in place once the call has succeeded.
// A branch around it is one more flag on the rows, and a state that is updated in several ways gets a write for each.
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
//   %6 = constant{entries=float(0)} : float[]
//   %7 = unmask(%3, whole %6, %5) : float[4, 3] {rows=1}
//   outputs {results=[%7]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/effects/state.hpp"
#include "skipgrad/detail/primitives/effects/watch.hpp"
#include "skipgrad/detail/primitives/indexing/lookup.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// What a call hands out must not be what it writes over.
inline Value apart_from_leaves(Value result) {
  Value data = data_of(result);
  while (data.is<ByRows>() || data.is<ZeroFill>()) data = data_of(last_input(data));
  return data.is<ArgumentLeaf>() || is_state(data) ? in_frame(result, kTopFrame) : result;
}

/// Some rows of a state, and the value that they take. The parts of one update do not overlap.
struct UpdatePart {
  Value value;
  Mask rows;
};

/// Follows the choices between whole rows that a new value was made by.
inline List<UpdatePart> parts_of(Value value) {
  constexpr std::size_t kMostParts = 16;  // choices that share their sides have exponentially many
  List<UpdatePart> parts{{value, kAll}};
  for (std::size_t i = 0; i < parts.size();) {
    const Mask rows = parts[i].rows;
    parts[i].value = chosen_within(parts[i].value, rows);
    const Value data = data_of(parts[i].value);
    const bool picks_rows = is_choice(data) && shape_of(raw_mask(data.input(0))).rank() < data.rank();
    if (!picks_rows || parts.size() == kMostParts) {
      ++i;
      continue;
    }
    const Mask flags = raw_mask(data.input(0));
    parts[i] = {data.input(1), rows & ~flags};
    parts.push_back({data.input(2), rows & flags});
  }
  return parts;
}

/// The writes that come to the same as an update, and leave out the rows that it keeps.
inline List<StateUpdate> as_changed_rows(const StateUpdate& update) {
  const Shape shape = update.value.shape();
  const auto is_own_state = [&](Value x) { return slot_of(data_of(x)) == &graph().slot(update.slot); };
  const auto writes_by_ids = [&](const UpdatePart& part) {
    const Value data = data_of(part.value);
    const bool is_all_or_none = shape_of(part.rows).rank() == 0;
    return data.is<ReplaceRows>() && is_all_or_none && is_own_state(chosen_within(data.input(0), part.rows));
  };
  const auto keeps_rows = [&](const UpdatePart& part) { return is_own_state(part.value) || writes_by_ids(part); };
  const List<UpdatePart> parts = parts_of(update.value);
  if (!any_of(parts, keeps_rows)) return {update};

  List<StateUpdate> writes;
  for (const UpdatePart& part : parts) {
    if (part.rows == kNone || is_own_state(part.value)) continue;
    if (writes_by_ids(part)) {
      const Value data = data_of(part.value);
      const Value ids = data.input(1);
      const Value flags = spread(raw_mask(data.input(2)) & part.rows, ids.shape());
      writes.push_back({update.slot, by_rows(restrict(data.input(3), part.rows), 1), flags, ids});
    } else {
      const int axes = shape.rank() - 1;
      const Value rows = by_rows(restrict(expand(part.value, shape), part.rows), axes);
      writes.push_back({update.slot, rows, spread(part.rows, shape.before(axes))});
    }
  }
  return writes;
}

inline void list_watched(Graph& g) {
  for (const Value effect : std::exchange(g.effects, {})) {
    if (effect.is<Watch>()) {
      g.watched.push_back({effect, as_watched(effect)});
    } else {
      g.effects.push_back(effect);
    }
  }
}

inline void prepare_outputs(Compilation& compilation) {
  list_watched(compilation.graph);
  for (Value& result : compilation.graph.results) result = apart_from_leaves(zero_fill(result));
  List<StateUpdate> writes;
  for (const StateUpdate& update : compilation.graph.updates) writes.append(as_changed_rows(update));
  for (StateUpdate& write : writes) {
    for (Value* part : {&write.value, &write.flags, &write.ids}) {
      if (*part) *part = apart_from_leaves(*part);
    }
  }
  compilation.graph.updates = writes;
}

}  // namespace skipgrad::detail
