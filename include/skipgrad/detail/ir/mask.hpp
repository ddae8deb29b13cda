#pragma once

// Logic on masks. A mask is a reduced, ordered binary decision diagram whose variables ("atoms") are bool values, and
// the diagram's nodes are the graph nodes that compute it. So `live & (live | gate)` simply is `live`: the usual
// equalities and implications are settled while compiling, and cost nothing in a call.

#include "skipgrad/detail/ir/graph.hpp"
#include "skipgrad/detail/cpu/kernels/rows/spans.hpp"
#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"

namespace skipgrad::detail {

inline Value value_of(Mask mask) { return {mask.id}; }
SKIPGRAD_FUNC Shape shape_of(Mask mask) { return trimmed(value_of(mask).shape()); }
inline Id frame_of(Mask mask) { return value_of(mask).frame(); }

/// A mask of this shape has rows that are worth skipping. It stores only those that can hold a true flag, as a row that
/// is not stored reads as zero.
inline bool is_wide(const Shape& shape) { return shape.rank() >= 3 && shape[-1] >= 16; }

/// atom ? high : low, all aligned on the left.
struct Decision {
  static constexpr const char* kName = "mask_logic";
  static constexpr Traits kTraits{.entrywise = true};
  using Flag = std::uint8_t;
  StridedWalk<4> walk;         // through the operands and the result: their rows, if it is wide
  std::array<Index, 3> steps;  // 0 for an operand that is the same at each step of a loop, or along a wide row

  static std::string describe() { return {}; }  // the operands decide the rest
  static Flag decide(Flag atom, Flag high, Flag low) { return (atom & high) | (~atom & low); }

  static Execution execution(Value result) { return {.scratch = is_wide(result.shape()) ? 3 * result.shape()[-1] : 0}; }

  void run(const Call& call) const {
    if (call.types->row_axes > 0) return run_wide(call);
    const auto strides = walk.run_strides();
    const Index length = walk.run_length();
    for (Index row = 0; row < call.rows; ++row) {
      walk.for_each_run([&](Index /*flat*/, const auto& at) {
        const auto flags = [&](int i) { return Span<Flag>(call.in<Flag>(i) + row * steps[i] + at[i], strides[i]); };
        Flag* out = call.out<Flag>() + row * walk.size() + at[3];
        if (strides[3] == 1)
          return map_spans(
              length, out, [](Flag a, Flag b, Flag c) { return decide(a, b, c); }, flags(0), flags(1), flags(2));
        const auto in = [&](int i) { return call.in<Flag>(i) + row * steps[i] + at[i]; };
        decide_strided(length, in(0), in(1), in(2), out, strides);
      });
    }
  }

  static void decide_strided(Index count, const Flag* atom, const Flag* high, const Flag* low, Flag* out,
                             const std::array<Index, 4> strides) {
    for (; count > 0; --count, atom += strides[0], high += strides[1], low += strides[2], out += strides[3])
      *out = decide(*atom, *high, *low);
  }

  void run_wide(const Call& call) const {
    const Index width = call.out_row().size;
    call.for_each_row([&](Index i, Index step, Index row) {
      const auto at = walk.offsets_of(row);
      const auto flags = [&](int input) {
        std::byte* line = call.scratch<std::byte>() + input * width;
        call.lookups[input].read(step, at[input], steps[input] == 0 ? 1 : width, line);
        return Span<Flag>(line, steps[input]);
      };
      map_spans(
          width, call.out<Flag>() + i * width, [](Flag a, Flag b, Flag c) { return decide(a, b, c); }, flags(0),
          flags(1), flags(2));
    });
  }
};

namespace diagram {

inline Index weight(Mask mask) { return value_of(mask).node().logic.decisions; }

/// The newest atom that a mask depends on. For the two constants it is themselves, older than any atom.
inline Id top(Mask mask) { return weight(mask) > 0 ? value_of(mask).input(0).id : mask.id; }

/// The mask given that `atom`, which is no older than its top, has the value `flag`.
SKIPGRAD_FUNC Mask given(Mask mask, Id atom, bool flag) {
  if (top(mask) != atom) return mask;
  if (mask.id == atom) return flag ? kAll : kNone;
  return {value_of(mask).input(flag ? 1 : 2).id};
}

SKIPGRAD_FUNC Mask decide(Id atom, Mask high, Mask low, Index tree_size) {
  Node node{.is_mask = true, .logic = {.decisions = tree_size}};
  Shape shape;
  for (const Value input : {Value{atom}, value_of(high), value_of(low)}) {
    const Shape own = trimmed(input.shape());
    shape = padded(shape, own.rank());
    for (int axis = 0; axis < own.rank(); ++axis) shape = own[axis] == 1 ? shape : shape.with(axis, own[axis]);
    node.operands.push_back(input.frame() == kTopFrame ? whole(input) : input);
    node.logic.has_any = node.logic.has_any || (tree_size > 0 && input.node().logic.has_any);
  }
  const bool wide = is_wide(shape);
  // Short rows are walked across, so that the inner loop is long.
  const auto walked = [&](const Shape& all) {
    return wide ? all.without(-1) : shape.rank() > 1 && shape[-1] < kSpanChunk ? Shape{all[-1]} + all.without(-1) : all;
  };
  std::array<Shape, 4> strides{{{}, {}, {}, walked(strides_of(shape))}};
  std::array<Index, 3> steps{};
  for (int i = 0; i < 3; ++i) {
    const Shape own = padded(trimmed(node.operands[i].value.shape()), shape.rank());
    strides[i] = walked(strides_of(own));
    steps[i] = wide ? strides_of(own)[-1] : node.read(i) == Read::rows ? own.size() : 0;
    if (wide) node.operands[i].read = Read::lookup;
  }
  node.row_axes = wide ? shape.rank() - 1 : 0;
  return {graph().add(Decision{{walked(shape), strides}, steps}, {shape}, node).id};
}

inline Id& known_choice(Mask flag, Mask yes, Mask no) {
  return graph().merged.entry("choice", {flag.id, yes.id, no.id});
}

SKIPGRAD_FUNC Mask choose(Mask flag, Mask yes, Mask no) {
  if (flag == kAll || yes == no) return yes;
  if (flag == kNone) return no;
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

SKIPGRAD_FUNC Mask with_origin(Mask atom, const Origin& origin) {
  Graph& g = graph();
  Id& position = g.node(value_of(atom)).logic.origin;
  if (position != kNoId) return atom;
  position = static_cast<Id>(g.origins.size());
  g.origins.push_back(origin);
  return atom;
}

/// Diagrams can grow exponentially, so a large one becomes an atom. That loses only knowledge of equalities.
SKIPGRAD_FUNC Mask bounded(Mask mask) {
  constexpr Index kLargest = 24;
  if (weight(mask) <= kLargest) return mask;
  Id& known = graph().merged.entry("sealed", {mask.id});
  if (known == kNoId) known = with_origin(decide(mask.id, kAll, kNone, 0), {mask}).id;
  return {known};
}

}  // namespace diagram

SKIPGRAD_FUNC Mask choose(Mask flag, Mask yes, Mask no) {
  return diagram::choose(diagram::bounded(flag), diagram::bounded(yes), diagram::bounded(no));
}
Mask operator&(Mask a, Mask b);
inline Mask operator|(Mask a, Mask b) { return choose(a, kAll, b); }
inline Mask operator~(Mask a) { return choose(a, kNone, kAll); }

/// Whether `a` is known to be live only where `b` is.
SKIPGRAD_FUNC bool implies(Mask a, Mask b) { return a == b || (a & ~b) == kNone; }

using AtomTest = Callback<bool(Value)>;
using AtomMap = Callback<Mask(Value)>;

/// Replaces every atom. Moving each atom's axes this way moves the mask's, and keeps its logic visible.
SKIPGRAD_FUNC Mask map_atoms(Mask mask, const AtomMap& replace) {
  if (mask == kAll || mask == kNone) return mask;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  const Mask high = map_atoms(diagram::given(mask, atom, true), replace);
  const Mask low = map_atoms(diagram::given(mask, atom, false), replace);
  return choose(replace({atom}), high, low);
}

namespace diagram {

/// A mask within `mask`, with each "any" replaced by what it is over.
SKIPGRAD_FUNC Mask without_any(Mask mask) {
  if (!value_of(mask).node().logic.has_any) return mask;
  if (weight(mask) == 0) return {value_of(mask).input(0).id};
  Id& found = graph().merged.entry("without any", {mask.id});
  if (found != kNoId) return {found};
  const Mask atom{top(mask)};
  const Mask high = without_any(given(mask, atom.id, true));
  const Mask low = without_any(given(mask, atom.id, false));
  const Mask surely = without_any(atom);
  return {found = detail::choose(surely, high, surely == atom ? low : detail::choose(high, low, kNone)).id};
}

/// Whether `known` implies `mask`, by its own logic or by what is sealed in an atom that it needs.
SKIPGRAD_FUNC bool proves(Mask known, Mask mask) {
  Id& proved = graph().merged.entry("proves", {known.id, mask.id});
  if (proved != kNoId) return proved == 1;
  const Mask within = without_any(mask);
  proved = detail::choose(mask, kNone, known) == kNone || (within != mask && proves(known, within)) ? 1 : 0;
  for (Mask rest = known; proved == 0 && rest != kAll && rest != kNone && given(rest, top(rest), false) == kNone;) {
    const Value atom{top(rest)};
    if (atom.is<Decision>() && proves({atom.input(0).id}, mask)) proved = 1;
    rest = given(rest, atom.id, true);
  }
  return proved == 1;
}

/// `mask` given that `known` holds: where an entry is live, its row has a live entry. Left in, such an atom would look
/// to a product like a mask on rows.
SKIPGRAD_FUNC Mask absorb(Mask mask, Mask known) {
  if (!value_of(mask).node().logic.has_any || known == kAll) return mask;
  Id& found = graph().merged.entry("absorbed", {mask.id, known.id});
  if (found != kNoId) return {found};
  if (proves(known, mask)) return {found = kAll.id};
  if (weight(mask) == 0) return {found = mask.id};
  const Id atom = top(mask);
  const Mask high = absorb(given(mask, atom, true), known);
  const Mask low = absorb(given(mask, atom, false), known);
  return {found = detail::choose(absorb({atom}, known), high, low).id};
}

}  // namespace diagram

SKIPGRAD_FUNC Mask operator&(Mask a, Mask b) {
  if (a == kAll || b == kNone) return b;
  if (b == kAll || a == kNone || a == b) return a;
  if (a.id > b.id) std::swap(a, b);
  b = diagram::absorb(b, a);
  return choose(diagram::absorb(a, b), b, kNone);
}

/// The same for a `move` of axes, with `undo` as in Origin. An atom that holds logic hands that on.
SKIPGRAD_FUNC Mask move_atoms(Mask mask, const Closure<Mask(Value)>& move,
                              const Closure<Variation(Variation)>& undo = nullptr) {
  return map_atoms(mask, [&](Value atom) {
    const Mask moved = move(atom);
    if (atom.node().logic.origin == kNoId || moved.id <= atom.id) return moved;
    return diagram::with_origin(moved, {{atom.id}, [=](Mask part) { return move_atoms(part, move, undo); }, undo});
  });
}

/// The smallest mask that covers `mask` whatever the `unwanted` atoms hold.
SKIPGRAD_FUNC Mask ignoring(Mask mask, const AtomTest& unwanted) {
  if (mask == kAll || mask == kNone) return mask;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  const Mask high = ignoring(diagram::given(mask, atom, true), unwanted);
  const Mask low = ignoring(diagram::given(mask, atom, false), unwanted);
  return unwanted({atom}) ? high | low : choose({atom}, high, low);
}

/// Applies `reduce`, a disjunction over some axes, to only the part of a mask that `varies` along them.
SKIPGRAD_FUNC Mask reduce_atoms(Mask mask, const AtomTest& varies, const AtomMap& reduce) {
  Value steady;
  bool any_varies = false;
  map_atoms(mask, [&](Value atom) {
    varies(atom) ? void(any_varies = true) : void(steady = atom);
    return Mask{atom.id};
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
