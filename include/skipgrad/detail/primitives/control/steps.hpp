#pragma once

// Into and out of a loop: an axis becomes the loop's steps, and back.

#include "skipgrad/detail/ir/mask_reductions.hpp"

namespace skipgrad::detail {

Mask step_mask(Mask mask, int axis, Id loop);
Mask stack_mask(Mask mask, int axis, Id loop);
Value step_of(Value x, int axis, Id loop);
Value stack_steps(Value x, int axis, Id loop);

/// Moves rows between [before..., steps, after...] outside a loop and [before..., after...] inside it.
struct MoveSteps {
  static constexpr const char* kName = "move_steps";
  static constexpr Traits kTraits{.merges = true, .moves_steps = true};
  int axis;
  Id loop;
  bool inward;
  SKIPGRAD_ATTRIBUTES(axis, loop, inward)

  void gradient(Backward& back) const {
    back.gradients[0] = (inward ? stack_steps : step_of)(back.cotangent, axis, loop);
  }
  Mask needs(Value /*result*/, int /*input*/, Mask demand) const {
    return (inward ? stack_mask : step_mask)(demand, axis, loop);
  }

  int source_axis(Value /*result*/, int /*input*/, int own) const {
    if (own < axis) return own;
    if (inward) return own + 1;
    return own == axis ? -1 : own - 1;
  }
  bool mixes(Value /*result*/, int /*input*/, int own) const { return inward && own == axis; }
};

/// `stacked` is the shape outside the loop. The result is a mask if `live` is left out.
inline Value move_steps(Value x, const Shape& stacked, int axis, Id loop, bool inward, std::optional<Mask> live = {}) {
  const int outer_axes = std::max(axis + 1, stacked.rank() - 1);
  const Op op(MoveSteps{axis, loop, inward}, inward ? "step_of" : "stack_steps");
  const Type type{inward ? stacked.without(axis) : stacked, x.dtype()};
  const Node node{.operands = {looked_up(x)},
                  .live = live.value_or(kAll),
                  .row_axes = outer_axes - (inward ? 1 : 0),
                  .frame = inward ? loop : graph().frames[loop].parent,
                  .inner_frame = inward ? kNoId : loop,
                  .is_mask = !live};
  return live ? emit(op, type, node) : add_node(op, type, node);
}

/// What `atom` was made from, if by moving the same axis of the same loop in the given direction.
inline Value before_move(Value atom, int axis, Id loop, bool inward) {
  if (!atom.is<MoveSteps>() || !atom.node().is_mask) return {};
  const auto& move = atom.as<MoveSteps>();
  return move.axis == axis && move.inward == inward && move.loop == loop ? atom.input(0) : Value{};
}

struct AtomsIntoLoop {
  static constexpr const char* kName = "atoms_into_loop";
  int axis;
  Id loop;
  SKIPGRAD_ATTRIBUTES(axis, loop)

  Mask derive(Mask mask) const { return move_atoms(mask, *this); }

  Mask move_atom(Value atom) const {
    if (const Value source = before_move(atom, axis, loop, false)) return {source.id};
    if (extent(atom.shape(), axis) == 1) return shift_axes({atom.id}, axis, false);
    return {move_steps(atom, trimmed(atom.shape()), axis, loop, true).id};
  }

  Variation source_ways(Variation ways) const {
    return shifted(ways, axis, true) | ((ways & along_steps(loop)) != 0 ? along_axis(axis) : 0);
  }
};

struct AtomsOutOfLoop {
  static constexpr const char* kName = "atoms_out_of_loop";
  int axis;
  Id loop;
  SKIPGRAD_ATTRIBUTES(axis, loop)

  Mask derive(Mask mask) const { return move_atoms(mask, *this); }

  Mask move_atom(Value atom) const {
    if (const Value source = before_move(atom, axis, loop, true)) return {source.id};
    if (atom.frame() != loop) return shift_axes({atom.id}, axis, true);
    const Shape stacked = padded(trimmed(atom.shape()), axis).inserted(axis, graph().frames[loop].steps);
    return {move_steps(atom, stacked, axis, loop, false).id};
  }

  Variation source_ways(Variation ways) const {
    return shifted(ways, axis, false) | ((ways & along_axis(axis)) != 0 ? along_steps(loop) : 0);
  }
};

inline Mask step_mask(Mask mask, int axis, Id loop) { return AtomsIntoLoop{axis, loop}.derive(mask); }
inline Mask stack_mask(Mask mask, int axis, Id loop) { return AtomsOutOfLoop{axis, loop}.derive(mask); }

inline Value step_of(Value x, int axis, Id loop) {
  return move_steps(x, x.shape(), axis, loop, true, step_mask(x.live(), axis, loop));
}

inline Value stack_steps(Value x, int axis, Id loop) {
  return move_steps(x, x.shape().inserted(axis, graph().frames[loop].steps), axis, loop, false,
                    stack_mask(x.live(), axis, loop));
}

}  // namespace skipgrad::detail
