#pragma once

// Which axes of a value hold data, and which are padded. A value is *filler* along an axis if no argument or State
// makes it differ along that: filler says nothing about which positions exist.

#include "skipgrad/detail/ir/axis_flow.hpp"

namespace skipgrad::detail {

inline Provenance provenance_of_leaf(Value leaf) {
  const Slot* slot = slot_of(leaf);
  const bool is_data = leaf.is<ArgumentLeaf>() || (slot && slot->is_state);
  return {.own = axes_of(leaf),
          .data = is_data ? axes_of(leaf) : 0,
          .has_numbers = (is_data || slot) && leaf.dtype() != DType::boolean};
}

/// The ways along which masking `x` by flags with these `own` ways says which positions exist. A flag for each feature
/// of each step says which readings are missing, and that is no padding.
inline Variation padded_by(Value x, Variation own) {
  const int last = x.rank() - 1;
  const bool flags_features = last >= 2 && (own & along_axis(last - 1)) != 0 && is_real(x.dtype());
  return flags_features ? own & ~along_axis(last) : own;
}

/// The provenance of a value, from those of its sources.
inline Provenance derive_provenance(Value x) {
  const Node& node = x.node();
  if (node.is_leaf()) return provenance_of_leaf(x);
  const List<Provenance>& known = graph().provenances;
  const Traits& traits = node.op.traits();
  const bool is_copy = traits.rearranges || traits.moves_steps || node.is_view();
  const bool keeps_entries = is_copy || (traits.entrywise && !node.is_fold());
  Provenance made;
  for (const AxisSource& source : axis_sources(x)) {
    if (source.value.id >= std::ssize(known)) continue;
    const Provenance& from = known[source.value.id];
    Provenance taken;
    for_each_way(ways_of(x), [&](int way) {
      const Variation sources = ways_in_source(x, source, along_axis(way));
      if ((sources & from.own) != 0) taken.own |= along_axis(way);
      if ((sources & from.data) != 0) taken.data |= along_axis(way);
      if ((sources & from.padded) != 0) taken.padded |= along_axis(way);
      if ((sources & from.flagged) != 0) taken.flagged |= along_axis(way);
    });
    if (node.remark.says == Remark::masked && source.input < 0) {
      made.padded |= taken.padded | padded_by(x, taken.own);
      made.flagged |= taken.own;
      continue;
    }
    if (node.remark.says == Remark::mask_of)
      return {.own = taken.padded | (variation_of(value_of(source.value.live())) & ways_of(x))};
    const bool mixes_features = !is_copy && !traits.entrywise && x.rank() > node.row_axes;
    if (mixes_features && from.data != 0) taken.data |= along_axis(x.rank() - 1);
    made.own |= taken.own;
    made.data |= taken.data;
    made.padded |= taken.padded;
    if (keeps_entries) made.flagged |= taken.flagged;
    made.has_numbers = made.has_numbers || (from.has_numbers && x.dtype() != DType::boolean);
    made.through_unmask = made.through_unmask || (from.through_unmask && source.input >= 0 && keeps_entries);
  }
  if (x.input_count() == 0) made.own = axes_of(x);
  if (node.is_mask || (!is_copy && !traits.entrywise)) made.own |= variation_of(x);
  // What the body will store in a carry is not known yet.
  if (traits.loads_carry)
    made = {.own = axes_of(x) | loops_around(x), .data = axes_of(x) | loops_around(x), .has_numbers = true};
  if (node.remark.says == Remark::unstarted) made.padded |= node.remark.added;
  if (node.remark.says == Remark::masked) made.through_unmask = false;
  if (node.remark.says == Remark::unmasked) {
    made.through_unmask = true;
    made.padded = made.flagged = 0;
  }
  return made;
}

inline Provenance provenance(Value x) {
  List<Provenance>& known = graph().provenances;
  while (std::ssize(known) <= x.id) known.push_back(derive_provenance({static_cast<Id>(known.size())}));
  return known[x.id];
}

/// The axes and loops along which the mask of `x` varies, or would if they were longer than 1 or had a live entry.
inline Variation masked_ways(Value x) {
  if (x.live() == kAll) return 0;
  if (x.live() == kNone) return provenance(x).padded;
  const Provenance known = provenance(x);
  const Variation hidden = (known.padded & kAlongLoops) | ((known.padded | known.flagged) & short_axes(x));
  return variation_of(value_of(x.live())) | hidden;
}

/// The axes along which the mask of `x` says which positions exist: those along which it varies, but for features.
inline Variation padded_axes(Value x) {
  const Variation axes = masked_ways(x) & kAlongAxes;
  if (axes == 0 || x.rank() < 2) return axes;
  return axes & (~along_axis(x.rank() - 1) | provenance(x).padded);
}

inline bool is_padded_along(Value x, int axis) {
  const bool may_be = x.shape()[axis] < 2 || varies_along(x.live(), axis);
  return may_be && (padded_axes(x) & along_axis(axis)) != 0;
}

/// The axes and loops along which `x` is filler.
inline Variation filler_ways(Value x) { return ~(provenance(x).data | masked_ways(x)); }

}  // namespace skipgrad::detail
