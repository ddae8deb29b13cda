#pragma once

// Where only the data can tell whether a result would be wrong, the forward pass checks it.

#include "skipgrad/detail/ir/mask_axes.hpp"

namespace skipgrad::detail {

/// It has a row to run on only in a call that is at fault.
struct Refusal {
  static constexpr const char* kName = "refusal";
  static constexpr Traits kTraits{.role = Role::sink};
  std::string reason;

  std::string describe() const { return reason; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }
  void run(const Call& call) const {
    const bool has_rows = call.types->row_axes > 0;
    call.for_each_row([&](Index /*i*/, Index /*step*/, Index row) {
      fail(call.name(), {has_rows ? join({"in row ", row, ", "}) : "", reason});
    });
  }
};

/// Makes a call throw if any flag of `faults` is true, unless that is in a branch that is off.
SKIPGRAD_FUNC void refuse_where(Mask faults, const char* op, std::initializer_list<MessagePart> reason) {
  Graph& g = graph();
  faults = faults & ignoring(g.in_use, [&](Value atom) { return !g.encloses(atom.frame(), frame_of(faults)); });
  const Shape rows = trimmed(shape_of(faults).before(1));
  faults = any_over(faults, shape_of(faults), rows);
  const auto is_same = [&](Value effect) { return effect.is<Refusal>() && effect.node().exact_rows == faults; };
  if (faults == kNone || std::any_of(g.effects.begin(), g.effects.end(), is_same)) return;
  g.effects.push_back(g.add(Op(Refusal{join(reason)}, op), {rows},
                            {.operands = {spread(faults, rows)}, .row_axes = rows.rank(), .exact_rows = faults}));
}

}  // namespace skipgrad::detail
