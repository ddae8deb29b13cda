#pragma once

// Logic on masks. A mask is a reduced, ordered binary decision diagram whose variables ("atoms") are bool values, and
// the diagram's nodes are the graph nodes that compute it. So `live & (live | gate)` simply is `live`: the usual
// equalities and implications are settled while compiling, and cost nothing in a call.

#include "skipgrad/detail/ir/leaves.hpp"

namespace skipgrad::detail {

inline Value value_of(Mask mask) { return {mask.id}; }
inline Shape shape_of(Mask mask) { return trimmed(value_of(mask).shape()); }
inline Id frame_of(Mask mask) { return value_of(mask).frame(); }

/// A mask of this shape has rows that are worth skipping. It stores only those that can hold a true flag, as a row that
/// is not stored reads as zero.
inline bool is_wide(const Shape& shape) { return shape.rank() >= 3 && shape[-1] >= 16 && !graph().is_dense; }

/// atom ? high : low, all aligned on the left.
struct Decision {
  static constexpr const char* kName = "mask_logic";
  static constexpr Traits kTraits{.entrywise = true};
};

namespace diagram {

inline Index weight(Mask mask) { return value_of(mask).node().logic.decisions; }

/// The newest atom that a mask depends on. For the two constants it is themselves, older than any atom.
inline Id top(Mask mask) { return weight(mask) > 0 ? value_of(mask).input(0).id : mask.id; }

/// The mask given that `atom`, which is no older than its top, has the value `flag`.
inline Mask given(Mask mask, Id atom, bool flag) {
  if (top(mask) != atom) return mask;
  if (mask.id == atom) return flag ? kAll : kNone;
  return {value_of(mask).input(flag ? 1 : 2).id};
}

inline Mask decide(Id atom, Mask high, Mask low, Index tree_size) {
  Node node{.is_mask = true, .logic = {.decisions = tree_size}};
  Shape shape;
  for (const Value input : {Value{atom}, value_of(high), value_of(low)}) {
    const Shape own = trimmed(input.shape());
    shape = padded(shape, own.rank());
    for (int axis = 0; axis < own.rank(); ++axis) shape = own[axis] == 1 ? shape : shape.with(axis, own[axis]);
    node.operands.push_back(input.frame() == kTopFrame ? whole(input) : input);
    node.logic.has_any = node.logic.has_any || (tree_size > 0 && input.node().logic.has_any);
  }
  if (is_wide(shape)) {
    for (Operand& operand : node.operands) operand.read = Read::lookup;
    node.row_axes = shape.rank() - 1;
  }
  return {add_node(Decision{}, {shape}, node).id};
}

inline Id& known_choice(Mask flag, Mask yes, Mask no) {
  return graph().known.entry("choice", {flag.id, yes.id, no.id});
}

inline Mask choose(Mask flag, Mask yes, Mask no) {
  if (flag == kAll) return yes;
  if (flag == kNone) return no;
  if (yes == flag) yes = kAll;
  if (no == flag) no = kNone;
  if (yes == no) return yes;
  if (yes == kAll && no == kNone) return flag;
  Id& known = known_choice(flag, yes, no);
  if (known != kNoId) return {known};
  const Id atom = std::max({top(flag), top(yes), top(no)});
  const Mask high = choose(given(flag, atom, true), given(yes, atom, true), given(no, atom, true));
  const Mask low = choose(given(flag, atom, false), given(yes, atom, false), given(no, atom, false));
  if (high == low) return {known = high.id};
  if (high == kAll && low == kNone) return {known = atom};
  Id& unique = known_choice({atom}, high, low);
  if (unique == kNoId) unique = decide(atom, high, low, 1 + weight(high) + weight(low)).id;
  return {known = unique};
}

/// Whether `inner` is true only where `outer` is, by their diagrams alone. Unlike `choose`, it adds no node.
inline bool is_within(Mask inner, Mask outer) {
  if (inner == outer || inner == kNone || outer == kAll) return true;
  if (inner == kAll || outer == kNone) return false;
  const Id atom = std::max(top(inner), top(outer));
  return is_within(given(inner, atom, true), given(outer, atom, true)) &&
         is_within(given(inner, atom, false), given(outer, atom, false));
}

inline Mask with_origin(Mask atom, const Origin& origin) {
  std::optional<Origin>& known = graph().node(value_of(atom)).logic.origin;
  if (!known) known = origin;
  return atom;
}

inline Id& known_seal(Mask mask) { return graph().known.entry("sealed", {mask.id}); }

/// Makes a Decision that was read from text known, so that it is not made again.
inline void index_decision(Value decision) {
  const auto input = [&](int i) { return Mask{decision.input(i).id}; };
  const Logic& logic = decision.node().logic;
  if (logic.decisions > 0) known_choice(input(0), input(1), input(2)) = decision.id;
  if (logic.origin && !logic.origin->derivation) known_seal(input(0)) = decision.id;
}

/// Diagrams can grow exponentially, so a large one becomes an atom. That loses only knowledge of equalities.
SKIPGRAD_API Mask bounded(Mask mask) {
  constexpr Index kLargest = 24;
  if (weight(mask) <= kLargest) return mask;
  Id& known = known_seal(mask);
  if (known == kNoId) known = with_origin(decide(mask.id, kAll, kNone, 0), {mask}).id;
  return {known};
}

}  // namespace diagram

inline Mask choose(Mask flag, Mask yes, Mask no) {
  return diagram::choose(diagram::bounded(flag), diagram::bounded(yes), diagram::bounded(no));
}
Mask operator&(Mask a, Mask b);
inline Mask operator|(Mask a, Mask b) { return choose(a, kAll, b); }
inline Mask operator~(Mask a) { return choose(a, kNone, kAll); }

/// Whether `a` is known to be live only where `b` is.
inline bool implies(Mask a, Mask b) {
  if (a == b || diagram::is_within(diagram::bounded(a), diagram::bounded(b))) return true;
  const bool has_hidden_logic = value_of(a).node().logic.has_any || value_of(b).node().logic.has_any;
  return has_hidden_logic && (a & ~b) == kNone;
}

using AtomTest = Callback<bool(Value)>;
using AtomMap = Callback<Mask(Value)>;

/// Shows each atom at least once, and the newest last.
inline void for_each_atom(Mask mask, const Callback<void(Value)>& visit) {
  if (mask == kAll || mask == kNone) return;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  for_each_atom(diagram::given(mask, atom, true), visit);
  for_each_atom(diagram::given(mask, atom, false), visit);
  visit({atom});
}

/// Replaces every atom. Moving each atom's axes this way moves the mask's, and keeps its logic visible.
inline Mask map_atoms(Mask mask, const AtomMap& replace) {
  if (mask == kAll || mask == kNone) return mask;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  const Mask high = map_atoms(diagram::given(mask, atom, true), replace);
  const Mask low = map_atoms(diagram::given(mask, atom, false), replace);
  return choose(replace({atom}), high, low);
}

namespace diagram {

/// A mask within `mask`, with each "any" replaced by what it is over.
inline Mask without_any(Mask mask) {
  if (!value_of(mask).node().logic.has_any) return mask;
  if (weight(mask) == 0) return {value_of(mask).input(0).id};
  Id& found = graph().known.entry("without any", {mask.id});
  if (found != kNoId) return {found};
  const Mask atom{top(mask)};
  const Mask high = without_any(given(mask, atom.id, true));
  const Mask low = without_any(given(mask, atom.id, false));
  const Mask surely = without_any(atom);
  return {found = detail::choose(surely, high, surely == atom ? low : detail::choose(high, low, kNone)).id};
}

/// Whether `known` implies `mask`, by its own logic or by what is sealed in an atom that it needs.
inline bool proves(Mask known, Mask mask) {
  Id& proved = graph().known.entry("proves", {known.id, mask.id});
  if (proved != kNoId) return proved == 1;
  const Mask within = without_any(mask);
  proved = is_within(bounded(known), bounded(mask)) || (within != mask && proves(known, within)) ? 1 : 0;
  for (Mask rest = known; proved == 0 && rest != kAll && rest != kNone && given(rest, top(rest), false) == kNone;) {
    const Value atom{top(rest)};
    if (atom.is<Decision>() && proves({atom.input(0).id}, mask)) proved = 1;
    rest = given(rest, atom.id, true);
  }
  return proved == 1;
}

/// `mask` given that `known` holds: where an entry is live, its row has a live entry. Left in, such an atom would look
/// to a product like a mask on rows.
inline Mask absorb(Mask mask, Mask known) {
  if (!value_of(mask).node().logic.has_any || known == kAll) return mask;
  Id& found = graph().known.entry("absorbed", {mask.id, known.id});
  if (found != kNoId) return {found};
  if (proves(known, mask)) return {found = kAll.id};
  if (weight(mask) == 0) return {found = mask.id};
  const Id atom = top(mask);
  const Mask high = absorb(given(mask, atom, true), known);
  const Mask low = absorb(given(mask, atom, false), known);
  return {found = detail::choose(absorb({atom}, known), high, low).id};
}

}  // namespace diagram

inline Mask operator&(Mask a, Mask b) {
  if (a == kAll || b == kNone) return b;
  if (b == kAll || a == kNone || a == b) return a;
  if (a.id > b.id) std::swap(a, b);
  b = diagram::absorb(b, a);
  return choose(diagram::absorb(a, b), b, kNone);
}

/// Moves the axes of a mask, by `move.move_atom(atom)` for each atom. One that holds logic hands that on. `Move` is a
/// kind with the rules of a derivation: see ir/op.hpp.
template <class Move>
Mask move_atoms(Mask mask, const Move& move) {
  return map_atoms(mask, [&](Value atom) {
    const Mask moved = move.move_atom(atom);
    if (!atom.node().logic.origin || moved.id <= atom.id) return moved;
    return diagram::with_origin(moved, {{atom.id}, move});
  });
}

/// The smallest mask that covers `mask` whatever the `unwanted` atoms hold.
inline Mask ignoring(Mask mask, const AtomTest& unwanted) {
  if (mask == kAll || mask == kNone) return mask;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  const Mask high = ignoring(diagram::given(mask, atom, true), unwanted);
  const Mask low = ignoring(diagram::given(mask, atom, false), unwanted);
  return unwanted({atom}) ? high | low : choose({atom}, high, low);
}

/// Applies `reduce`, a disjunction over some axes, to only the part of a mask that `varies` along them.
inline Mask reduce_atoms(Mask mask, const AtomTest& varies, const AtomMap& reduce) {
  Value steady;
  bool any_varies = false;
  for_each_atom(mask, [&](Value atom) {
    if (varies(atom)) {
      any_varies = true;
    } else {
      steady = atom;
    }
  });
  if (!any_varies) return mask;
  if (!steady) return reduce(value_of(mask));
  const auto when = [&](Mask flag) {
    return reduce_atoms(map_atoms(mask, [&](Value atom) { return atom == steady ? flag : Mask{atom.id}; }), varies,
                        reduce);
  };
  const Mask high = when(kAll);
  return choose({steady.id}, high, when(kNone));
}

}  // namespace skipgrad::detail
