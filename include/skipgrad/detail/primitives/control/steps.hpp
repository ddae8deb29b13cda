#pragma once

// Into and out of a loop: an axis becomes the loop's steps, and back.

#include "skipgrad/detail/ir/mask_axes.hpp"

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
  Index steps;
  Index rows_after;  // for each step

  std::string describe() const { return join({"axis ", axis, inward ? " into" : " out of", " loop ", loop}); }

  void run(const Call& call) const {
    const Index row_bytes = call.out_row().bytes;
    const Lookup& from = call.lookups[0];
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      // Rows may be tiny, so the run divides once and then counts: `outer` is over the axes before the steps.
      const Index before = row / rows_after;
      Index after = row % rows_after;
      Index outer = inward ? before : before / steps;
      Index time = (inward ? step : before) % steps;
      for (std::byte* out = call.outputs[0] + i * row_bytes; count-- > 0; out += row_bytes) {
        const Index from_row = (inward ? outer * steps + time : outer) * rows_after + after;
        from.read(inward ? step : step * steps + time, from_row * row_bytes, row_bytes, out);
        if (++after < rows_after) continue;
        after = 0;
        if (!inward && ++time < steps) continue;
        time = inward ? time : 0;
        ++outer;
      }
    });
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    back.gradients[0] = (inward ? stack_steps : step_of)(back.cotangent, axis, loop);
  }
  Mask needs(Value /*result*/, int /*input*/, Mask demand) const {
    return (inward ? stack_mask : step_mask)(demand, axis, loop);
  }

  int source_axis(Value /*result*/, int /*input*/, int own) const {
    return own < axis ? own : inward ? own + 1 : own == axis ? -1 : own - 1;
  }
  bool mixes(Value /*result*/, int /*input*/, int own) const { return inward && own == axis; }
};

/// `stacked` is the shape outside the loop. The result is a mask if `live` is left out.
SKIPGRAD_FUNC Value move_steps(Value x, const Shape& stacked, int axis, Id loop, bool inward,
                               std::optional<Mask> live = {}) {
  const int outer_axes = std::max(axis + 1, stacked.rank() - 1);
  const Op op(MoveSteps{axis, loop, inward, stacked[axis], stacked.before(outer_axes).from(axis + 1).size()},
              inward ? "step_of" : "stack_steps");
  const Type type{inward ? stacked.without(axis) : stacked, x.dtype()};
  const Node node{.operands = {looked_up(x)},
                  .live = live.value_or(kAll),
                  .row_axes = outer_axes - (inward ? 1 : 0),
                  .frame = inward ? loop : graph().frames[loop].parent,
                  .inner_frame = inward ? kNoId : loop,
                  .is_mask = !live};
  return live ? emit(op, type, node) : graph().add(op, type, node);
}

/// What `atom` was made from, if by moving the same axis of the same loop in the given direction.
SKIPGRAD_FUNC Value before_move(Value atom, int axis, Id loop, bool inward) {
  if (!atom.is<MoveSteps>() || !atom.node().is_mask) return {};
  const auto& move = atom.as<MoveSteps>();
  return move.axis == axis && move.inward == inward && move.loop == loop ? atom.input(0) : Value{};
}

SKIPGRAD_FUNC Mask step_mask(Mask mask, int axis, Id loop) {
  const auto undo = [=](Variation ways) {
    return shifted(ways, axis, true) | (ways & along_steps(loop) ? along_axis(axis) : 0);
  };
  const auto move = [=](Value atom) {
    if (const Value source = before_move(atom, axis, loop, false)) return Mask{source.id};
    if (extent(atom.shape(), axis) == 1) return shift_axes({atom.id}, axis, false);
    return Mask{move_steps(atom, trimmed(atom.shape()), axis, loop, true).id};
  };
  return move_atoms(mask, move, undo);
}

SKIPGRAD_FUNC Mask stack_mask(Mask mask, int axis, Id loop) {
  const auto undo = [=](Variation ways) {
    return shifted(ways, axis, false) | (ways & along_axis(axis) ? along_steps(loop) : 0);
  };
  const auto move = [=](Value atom) {
    if (const Value source = before_move(atom, axis, loop, true)) return Mask{source.id};
    if (atom.frame() != loop) return shift_axes({atom.id}, axis, true);

    const Shape stacked = padded(trimmed(atom.shape()), axis).inserted(axis, graph().frames[loop].steps);
    return Mask{move_steps(atom, stacked, axis, loop, false).id};
  };
  return move_atoms(mask, move, undo);
}

SKIPGRAD_FUNC Value step_of(Value x, int axis, Id loop) {
  return move_steps(x, x.shape(), axis, loop, true, step_mask(x.live(), axis, loop));
}

SKIPGRAD_FUNC Value stack_steps(Value x, int axis, Id loop) {
  return move_steps(x, x.shape().inserted(axis, graph().frames[loop].steps), axis, loop, false,
                    stack_mask(x.live(), axis, loop));
}

}  // namespace skipgrad::detail
