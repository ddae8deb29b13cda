#pragma once

// The part of a mask that does not vary along some axes. It decides what a product keeps of its operands' masks, so it
// must not depend on which logic has been sealed into atoms: it looks inside them, through their origins.

#include "skipgrad/detail/ir/mask.hpp"

namespace skipgrad::detail {

constexpr Variation kAlongAxes = along_axis(Shape::kMaxRank) - 1;

/// The steps of a loop. Those nested too deep for a bit of their own share the last.
inline Variation along_steps(Id loop) {
  return Variation{1} << std::min(63, Shape::kMaxRank + graph().frames[loop].depth);
}

inline Variation variation_of(Value atom) {
  Variation ways = 0;
  for (int axis = 0; axis < atom.rank(); ++axis) ways |= atom.shape()[axis] == 1 ? 0 : along_axis(axis);
  for (Id loop = atom.frame(); loop != kTopFrame; loop = graph().frames[loop].parent) ways |= along_steps(loop);
  return ways;
}

/// What becomes of some ways when an axis is put in at `axis`, or taken out.
constexpr Variation shifted(Variation ways, int axis, bool gained) {
  const Variation before = along_axis(axis) - 1;
  const Variation after = gained ? (ways & ~before) << 1U : (ways & kAlongAxes) >> 1U & ~before;
  return (ways & (before | ~kAlongAxes)) | (after & kAlongAxes);
}

namespace diagram {

enum class Bound : bool { lower, upper };

/// A bound on a mask that is no atom, from the bounds on its newest atom and on its two cases.
inline Mask bound_of_decision(Mask mask, Bound side, Callback<Mask(Mask, Bound)> bound_of) {
  const Mask atom{top(mask)};
  const Mask high = bound_of(given(mask, atom.id, true), side);
  const Mask low = bound_of(given(mask, atom.id, false), side);
  const Mask surely = bound_of(atom, Bound::lower);
  const Mask perhaps = bound_of(atom, Bound::upper);
  if (surely == perhaps) return detail::choose(surely, high, low);
  return detail::choose(surely, high, detail::choose(perhaps, side == Bound::upper ? high | low : high & low, low));
}

/// A mask that varies in none of the `ways`, and that covers `mask` or is covered by it.
inline Mask bound(Mask mask, Variation ways, Bound side) {
  ways &= variation_of(value_of(mask));
  if (ways == 0) return mask;
  Id& known = graph().known.entry("bound", {mask.id, static_cast<Index>(ways), static_cast<Index>(side)});
  if (known != kNoId) return {known};
  const bool upper = side == Bound::upper;
  if (weight(mask) == 0) {
    const std::optional<Origin> origin = value_of(mask).node().logic.origin;
    if (!origin) return upper ? kAll : kNone;
    if (origin->only_covers() && !upper) return kNone;
    const Mask derived = origin->derive(bound(origin->source, origin->source_ways(ways), side));
    // What is derived in a loop has that loop's steps, and those of the loops around it, even if it is the same at
    // each.
    const bool still_has_steps = (variation_of(value_of(derived)) & ways & ~kAlongAxes) != 0;
    if (still_has_steps) return {known = (upper ? kAll : kNone).id};
    return {known = derived.id};
  }
  return {known = bound_of_decision(mask, side, [&](Mask part, Bound own) { return bound(part, ways, own); }).id};
}

}  // namespace diagram

/// What is left of a mask without all that varies in these ways. It covers the mask.
inline Mask steady_part(Mask mask, Variation ways) { return diagram::bound(mask, ways, diagram::Bound::upper); }

}  // namespace skipgrad::detail
