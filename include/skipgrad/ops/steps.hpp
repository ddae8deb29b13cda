#pragma once

// Into and out of a loop: an axis becomes the loop's steps, and back.

#include "skipgrad/ops/reshape.hpp"

namespace skipgrad::detail {

/// Moves rows between [before..., steps, after...] outside a loop and [before..., after...] inside it.
class MoveSteps : public Op {
 public:
  /// `stacked` is the shape outside.
  MoveSteps(const Shape& stacked, int axis, DType dtype, Id loop, bool inward)
      : Op({.name = inward ? "step_of" : "stack_steps",
            .row_axes = outer_axes(stacked, axis) - (inward ? 1 : 0),
            .reads = "l",
            .inner_frame = inward ? kNoId : loop,
            .identity = join({stacked, axis})}),
        axis_(axis),
        inward_(inward),
        steps_(stacked[axis]),
        rows_after_(stacked.before(outer_axes(stacked, axis)).from(axis + 1).size()),
        row_bytes_(stacked.from(outer_axes(stacked, axis)).size() * bytes_of(dtype)) {}

  void run(const Call& call) const override {
    const Lookup& from = call.lookups[0];
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      // Rows may be tiny, so the run divides once and then counts: `outer` is over the axes before the steps.
      const Index before = row / rows_after_;
      Index after = row % rows_after_;
      Index outer = inward_ ? before : before / steps_;
      Index time = (inward_ ? step : before) % steps_;
      for (std::byte* out = call.outputs[0] + i * row_bytes_; count-- > 0; out += row_bytes_) {
        const Index from_row = (inward_ ? outer * steps_ + time : outer) * rows_after_ + after;
        from.read(inward_ ? step : step * steps_ + time, from_row * row_bytes_, row_bytes_, out);
        if (++after < rows_after_) continue;
        after = 0;
        if (!inward_ && ++time < steps_) continue;
        time = inward_ ? time : 0;
        ++outer;
      }
    });
  }

  int source_axis(Value /*result*/, int /*input*/, int axis) const override {
    return axis < axis_ ? axis : inward_ ? axis + 1 : axis == axis_ ? -1 : axis - 1;
  }

  /// The axis that it turns into steps, if it goes into a loop.
  std::optional<int> axis_inward() const { return inward_ ? std::optional(axis_) : std::nullopt; }

  /// What `atom` was made from, if by moving the same axis of the same loop in the given direction.
  static Value source_of(Value atom, int axis, Id loop, bool inward) {
    const auto* move = op_as<MoveSteps>(atom);
    const bool same = move && atom.node().is_mask && move->axis_ == axis && move->inward_ == inward &&
                      (inward ? atom.frame() : move->form().inner_frame) == loop;
    return same ? atom.input(0) : Value{};
  }

 private:
  static int outer_axes(const Shape& stacked, int axis) { return std::max(axis + 1, stacked.rank() - 1); }

  int axis_;
  bool inward_;
  Index steps_;
  Index rows_after_;
  Index row_bytes_;
};

inline Mask stack_mask(Mask mask, int axis, Id loop);

[[gnu::cold]] inline Mask step_mask(Mask mask, int axis, Id loop) {
  const auto undo = [=](Variation ways) {
    return shifted(ways, axis, true) | (ways & along_steps(loop) ? along_axis(axis) : 0);
  };
  const auto move = [=](Value atom) {
    if (const Value source = MoveSteps::source_of(atom, axis, loop, false)) return Mask{source.id};
    if (extent(atom.shape(), axis) == 1) return shift_axes({atom.id}, axis, false);
    const Shape stacked = trimmed(atom.shape());
    const Rules rules{.needs = [=](Mask m) { return stack_mask(m, axis, loop); }};
    return derived_mask(make_ruled_op<MoveSteps>(rules, stacked, axis, DType::boolean, loop, true), {atom},
                        stacked.without(axis), loop);
  };
  return move_atoms(mask, move, undo);
}

[[gnu::cold]] inline Mask stack_mask(Mask mask, int axis, Id loop) {
  const auto undo = [=](Variation ways) {
    return shifted(ways, axis, false) | (ways & along_axis(axis) ? along_steps(loop) : 0);
  };
  const auto move = [=](Value atom) {
    if (const Value source = MoveSteps::source_of(atom, axis, loop, true)) return Mask{source.id};
    if (atom.frame() != loop) return shift_axes({atom.id}, axis, true);
    const Frame frame = graph().frames[loop];
    const Shape stacked = padded(trimmed(atom.shape()), axis).inserted(axis, frame.steps);
    const Rules rules{.needs = [=](Mask m) { return step_mask(m, axis, loop); }};
    return derived_mask(make_ruled_op<MoveSteps>(rules, stacked, axis, DType::boolean, loop, false), {atom}, stacked,
                        frame.parent);
  };
  return move_atoms(mask, move, undo);
}

inline Value stack_steps(Value x, int axis, Id loop);

[[gnu::cold]] inline Value step_of(Value x, int axis, Id loop) {
  const Rules rules{[=](Value g) { return stack_steps(g, axis, loop); },
                    [=](Mask m) { return stack_mask(m, axis, loop); }};
  const OpPtr op = make_ruled_op<MoveSteps>(rules, x.shape(), axis, x.dtype(), loop, true);
  return emit(op, {x}, x.shape().without(axis), x.dtype(), step_mask(x.live(), axis, loop), loop);
}

[[gnu::cold]] inline Value stack_steps(Value x, int axis, Id loop) {
  const Frame frame = graph().frames[loop];
  const Shape stacked = x.shape().inserted(axis, frame.steps);
  const Rules rules{[=](Value g) { return step_of(g, axis, loop); }, [=](Mask m) { return step_mask(m, axis, loop); }};
  const OpPtr op = make_ruled_op<MoveSteps>(rules, stacked, axis, x.dtype(), loop, false);
  return emit(op, {x}, stacked, x.dtype(), stack_mask(x.live(), axis, loop), frame.parent);
}

}  // namespace skipgrad::detail
