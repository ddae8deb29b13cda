#pragma once

// Logic on masks. A mask is a reduced, ordered binary decision diagram whose variables ("atoms") are bool nodes, and
// the diagram's nodes are the graph nodes that compute it. So `live & (live | gate)` simply is `live`: the usual
// equalities and implications are settled while compiling, and cost nothing in a call.

#include "skipgrad/graph/graph.hpp"
#include "skipgrad/kernels/strided.hpp"

namespace skipgrad::detail {

inline Value node_of(Mask mask) { return {mask.id}; }
inline Shape shape_of(Mask mask) { return trimmed(node_of(mask).shape()); }
inline Id frame_of(Mask mask) { return node_of(mask).frame(); }

/// atom ? high : low, all aligned on the left.
class Decision : public Op {
 public:
  Decision(const Shape& shape, const std::array<Shape, 3>& operands, const std::string& reads)
      : Op({.name = "mask_logic", .reads = reads, .aligned = true}),
        sizes_{operands[0].size(), operands[1].size(), operands[2].size()},
        walk_(shape, {strides_of(operands[0]), strides_of(operands[1]), strides_of(operands[2])}) {
    for (int i = 0; i < 3; ++i) sizes_[i] *= reads[i] == 'r' ? 1 : 0;
  }

  void run(const Call& call) const override {
    const auto [s0, s1, s2] = walk_.run_strides();
    const Index length = walk_.run_length();
    for (Index row = 0; row < call.rows; ++row) {
      walk_.for_each_run([&, s0 = s0, s1 = s1, s2 = s2](Index flat, const auto& at) {
        const auto* atom = call.in<std::uint8_t>(0) + row * sizes_[0] + at[0];
        const auto* high = call.in<std::uint8_t>(1) + row * sizes_[1] + at[1];
        const auto* low = call.in<std::uint8_t>(2) + row * sizes_[2] + at[2];
        auto* out = call.out<std::uint8_t>() + row * walk_.size() + flat;
        for (Index i = 0; i < length; ++i) out[i] = (atom[i * s0] & high[i * s1]) | (~atom[i * s0] & low[i * s2]);
      });
    }
  }

 private:
  std::array<Index, 3> sizes_;
  StridedWalk<3> walk_;
};

namespace diagram {

inline Index weight(Mask mask) { return node_of(mask).node().decisions; }

/// The newest atom that a mask depends on. For the two constants it is themselves, older than any atom.
inline Id top(Mask mask) { return weight(mask) > 0 ? node_of(mask).input(0).id : mask.id; }

/// The mask given that `atom`, which is no older than its top, has the value `flag`.
[[gnu::noinline]] inline Mask given(Mask mask, Id atom, bool flag) {
  if (top(mask) != atom) return mask;
  if (mask.id == atom) return flag ? kAll : kNone;
  return {node_of(mask).input(flag ? 1 : 2).id};
}

[[gnu::cold]] inline Mask decide(Id atom, Mask high, Mask low, Index tree_size) {
  const List<Value> inputs{{atom}, node_of(high), node_of(low)};
  Shape shape;
  std::string reads;
  for (const Value input : inputs) {
    const Shape own = trimmed(input.shape());
    shape = padded(shape, own.rank());
    for (int axis = 0; axis < own.rank(); ++axis) shape = own[axis] == 1 ? shape : shape.with(axis, own[axis]);
    reads += input.frame() == kTopFrame ? 'w' : 'r';
  }
  std::array<Shape, 3> operands;
  for (int i = 0; i < 3; ++i) operands[i] = padded(trimmed(inputs[i].shape()), shape.rank());
  const OpPtr op = make_op<Decision>(shape, operands, reads);
  const bool has_any =
      tree_size > 0 && std::any_of(inputs.begin(), inputs.end(), [](Value v) { return v.node().has_any; });
  return {
      graph()
          .add(
              {.op = op, .inputs = inputs, .shape = shape, .is_mask = true, .decisions = tree_size, .has_any = has_any})
          .id};
}

inline Id& known_choice(Mask flag, Mask yes, Mask no) {
  return graph().merged.entry("choice", {flag.id, yes.id, no.id});
}

[[gnu::cold]] inline Mask choose(Mask flag, Mask yes, Mask no) {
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

[[gnu::cold]] inline Mask with_origin(Mask atom, const Origin& origin) {
  Graph& g = graph();
  if (g.nodes[atom.id].origin != kNoId) return atom;
  g.nodes[atom.id].origin = static_cast<Id>(g.origins.size());
  g.origins.push_back(origin);
  return atom;
}

/// Diagrams can grow exponentially, so a large one becomes an atom. That loses only knowledge of equalities.
[[gnu::cold]] inline Mask bounded(Mask mask) {
  constexpr Index kLargest = 24;
  if (weight(mask) <= kLargest) return mask;
  Id& known = graph().merged.entry("sealed", {mask.id});
  if (known == kNoId) known = with_origin(decide(mask.id, kAll, kNone, 0), {mask}).id;
  return {known};
}

}  // namespace diagram

[[gnu::noinline]] inline Mask choose(Mask flag, Mask yes, Mask no) {
  return diagram::choose(diagram::bounded(flag), diagram::bounded(yes), diagram::bounded(no));
}
inline Mask operator&(Mask a, Mask b);
inline Mask operator|(Mask a, Mask b) { return choose(a, kAll, b); }
inline Mask operator~(Mask a) { return choose(a, kNone, kAll); }

/// Whether `a` is known to be live only where `b` is.
inline bool implies(Mask a, Mask b) { return a == b || (a & ~b) == kNone; }

using AtomTest = Callback<bool(Value)>;
using AtomMap = Callback<Mask(Value)>;

/// Replaces every atom. Moving each atom's axes this way moves the mask's, and keeps its logic visible.
[[gnu::cold]] inline Mask map_atoms(Mask mask, const AtomMap& replace) {
  if (mask == kAll || mask == kNone) return mask;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  const Mask high = map_atoms(diagram::given(mask, atom, true), replace);
  const Mask low = map_atoms(diagram::given(mask, atom, false), replace);
  return choose(replace({atom}), high, low);
}

namespace diagram {

/// A mask within `mask`, with each "any" replaced by what it is over.
[[gnu::cold]] inline Mask without_any(Mask mask) {
  if (!node_of(mask).node().has_any) return mask;
  if (weight(mask) == 0) return {node_of(mask).input(0).id};
  Id& found = graph().merged.entry("without any", {mask.id});
  if (found != kNoId) return {found};
  const Mask atom{top(mask)};
  const Mask high = without_any(given(mask, atom.id, true));
  const Mask low = without_any(given(mask, atom.id, false));
  const Mask surely = without_any(atom);
  return {found = detail::choose(surely, high, surely == atom ? low : detail::choose(high, low, kNone)).id};
}

/// Whether `known` implies `mask`, by its own logic or by what is sealed in an atom that it needs.
[[gnu::cold]] inline bool proves(Mask known, Mask mask) {
  Id& proved = graph().merged.entry("proves", {known.id, mask.id});
  if (proved != kNoId) return proved == 1;
  const Mask within = without_any(mask);
  proved = detail::choose(mask, kNone, known) == kNone || (within != mask && proves(known, within)) ? 1 : 0;
  for (Mask rest = known; proved == 0 && rest != kAll && rest != kNone && given(rest, top(rest), false) == kNone;) {
    const Value atom{top(rest)};
    if (op_as<Decision>(atom) && proves({atom.input(0).id}, mask)) proved = 1;
    rest = given(rest, atom.id, true);
  }
  return proved == 1;
}

/// `mask` given that `known` holds: where an entry is live, its row has a live entry. Left in, such an atom would look
/// to a product like a mask on rows.
[[gnu::cold]] inline Mask absorb(Mask mask, Mask known) {
  if (!node_of(mask).node().has_any || known == kAll) return mask;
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

inline Mask operator&(Mask a, Mask b) {
  if (a == kAll || b == kNone) return b;
  if (b == kAll || a == kNone || a == b) return a;
  if (a.id > b.id) std::swap(a, b);
  b = diagram::absorb(b, a);
  return choose(diagram::absorb(a, b), b, kNone);
}

/// The same for a `move` of axes, with `undo` as in Origin. An atom that holds logic hands that on.
[[gnu::cold]] inline Mask move_atoms(Mask mask, const Closure<Mask(Value)>& move,
                                     const Closure<Variation(Variation)>& undo = nullptr) {
  return map_atoms(mask, [&](Value atom) {
    const Mask moved = move(atom);
    if (atom.node().origin == kNoId || moved.id <= atom.id) return moved;
    return diagram::with_origin(moved, {{atom.id}, [=](Mask part) { return move_atoms(part, move, undo); }, undo});
  });
}

/// The smallest mask that covers `mask` whatever the `unwanted` atoms hold.
[[gnu::cold]] inline Mask ignoring(Mask mask, const AtomTest& unwanted) {
  if (mask == kAll || mask == kNone) return mask;
  mask = diagram::bounded(mask);
  const Id atom = diagram::top(mask);
  const Mask high = ignoring(diagram::given(mask, atom, true), unwanted);
  const Mask low = ignoring(diagram::given(mask, atom, false), unwanted);
  return unwanted({atom}) ? high | low : choose({atom}, high, low);
}

/// Applies `reduce`, a disjunction over some axes, to only the part of a mask that `varies` along them.
[[gnu::cold]] inline Mask reduce_atoms(Mask mask, const AtomTest& varies, const AtomMap& reduce) {
  Value steady;
  bool any_varies = false;
  map_atoms(mask, [&](Value atom) {
    varies(atom) ? void(any_varies = true) : void(steady = atom);
    return Mask{atom.id};
  });
  if (!any_varies) return mask;
  if (!steady) return reduce(node_of(mask));
  const auto when = [&](Mask flag) {
    return reduce_atoms(map_atoms(mask, [&](Value atom) { return atom == steady ? flag : Mask{atom.id}; }), varies,
                        reduce);
  };
  const Mask high = when(kAll);
  return choose({steady.id}, high, when(kNone));
}

/// Adds the node of an op on values. Inside a branch it is live only when the branch is taken, unless that is
/// decided anew at each step of a loop in which the node is invariant.
[[gnu::noinline]] inline Value emit(const OpPtr& op, const List<Value>& inputs, const Shape& shape, DType dtype,
                                    Mask live, Id frame = kNoId) {
  Graph& g = graph();
  if (frame == kNoId) {
    frame = frame_of(live);
    for (const Value input : inputs) frame = g.deeper(frame, input.frame());
  }
  const auto outside = [&](Mask flags) {
    return ignoring(flags, [&](Value atom) { return !g.encloses(atom.frame(), frame); });
  };
  return g.add({.op = op,
                .inputs = inputs,
                .shape = shape,
                .dtype = dtype,
                .live = live & outside(g.branch),
                .frame = frame,
                .in_use = outside(g.in_use)});
}

/// Adds a result to the op just emitted. Results are adjacent nodes, and share one mask over whole rows.
[[gnu::noinline]] inline Value emit_sibling(Value first, const Shape& shape, DType dtype) {
  const OpPtr op = make_op<Op>(Form{.name = "result", .role = Role::sibling});
  return graph().add(
      {.op = op, .inputs = {first}, .shape = shape, .dtype = dtype, .live = first.live(), .frame = first.frame()});
}

inline Value sibling(Value first, int index) { return {first.id + index}; }

}  // namespace skipgrad::detail
