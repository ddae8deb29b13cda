#pragma once

// A join of masked with unmasked data has two readings, and a batch in which they differ is refused. They do not where
// the user masks the result before any op can tell them apart, so the join is judged when the trace is whole.

#include "skipgrad/detail/ir/axis_flow.hpp"
#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/effects/refusal.hpp"
#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

/// Whether an op treats each position on the first `axes` axes of an input alone, and leaves it where it is.
inline bool keeps_positions(Value result, int input, int axes) {
  const Value from = result.input(input);
  if (result.frame() != from.frame() || result.node().is_sink() || common_axes(result.shape(), from.shape()) < axes)
    return false;
  for (int axis = 0; axis < axes; ++axis) {
    if (source_of(result, input, axis) != along_axis(axis) || mixes_along(result, input, axis)) return false;
  }
  return true;
}

/// The positions at which a join is still live when an op mixes or moves them, or the function hands them out.
inline Mask positions_in_use(const TwoReadings& join, const List<Value>& outcomes, const ValueSet& needed) {
  const Mask all = live_rows(join.joined, join.axes);
  ValueSet is_open(needed.size(), 0);
  is_open[join.joined.id] = 1;
  std::optional<Mask> masked_again;
  for (Id id = join.joined.id + 1; id < std::ssize(needed); ++id) {
    const Value value{id};
    const Remark& remark = value.node().remark;
    if (remark.says == Remark::mask_of && is_open[remark.first.id]) return all;
    for (int i = 0; i < value.input_count(); ++i) {
      if (value.input(i).id > id || !is_open[value.input(i).id]) continue;
      if (!keeps_positions(value, i, join.axes)) {
        if (needed[id]) return all;
      } else if (const Mask own = live_rows(value, join.axes); implies(all, own)) {
        is_open[id] = 1;
      } else if (needed[id]) {
        masked_again = masked_again.value_or(kNone) | own;
      }
    }
  }
  const bool comes_out = any_of(outcomes, [&](Value x) { return is_open[x.id]; });
  return comes_out ? all : masked_again.value_or(all);
}

inline void settle_two_readings() {
  Graph& g = graph();
  if (tracer().two_readings.empty()) return;
  List<Value> outcomes = g.results;
  for (const StateUpdate& update : g.updates) outcomes.push_back(update.value);
  const ValueSet needed = needed_by(outcomes);
  for (const TwoReadings& join : std::exchange(tracer().two_readings, {})) {
    const At at(join.joined.node().site);
    refuse_where(positions_in_use(join, outcomes, needed) & join.padding, join.op, {join.error});
  }
}

}  // namespace skipgrad::detail
