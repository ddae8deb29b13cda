#pragma once

// Chooses the rows that each node computes and stores: those that hold an entry both live and demanded.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

struct Placement {
  Value source;        // the value that holds its data: itself, unless it is a view
  Mask stored = kAll;  // its rows
  Value layout;        // of the result; empty when dense
  Value rows;          // the layout that its kernel runs over: the same, except for folds and sinks
};

/// Turns flags into a Layout.
struct MakeLayout {
  static constexpr const char* kName = "layout";
  static constexpr Traits kTraits{.merges = true};
};

/// For a mask on the leading axes of `shape`.
SKIPGRAD_FUNC Value layout_of(Mask mask, const Shape& shape, Id frame) {
  if (mask == kAll) return {};
  const Shape rows = shape.before(shape_of(mask).rank());
  if (Shape{graph().frames[frame].total_steps, rows.size()}.size() > std::numeric_limits<std::int32_t>::max()) {
    fail("compile", {"a masked ", shape, " has more than 2^31 rows over its steps. Use smaller batches."});
  }
  return value_of(derived_mask(MakeLayout{}, rows, {.operands = {spread(mask, rows)}, .frame = frame}));
}

/// By value. `demand` may be empty. With `pack` off, only the ops whose meaning depends on their rows get layouts.
SKIPGRAD_FUNC List<Placement> place(const List<Value>& roots, const List<Mask>& demand, bool pack) {
  const ValueSet needed = needed_by(roots);
  List<Placement> placements(needed.size());
  for (const Value value : sources_first()) {
    const Node& node = value.node();
    const Shape& shape = value.shape();
    Placement& at = placements[value.id];
    at.source = value;
    if (!needed[value.id] || node.is_leaf() || value.is<OpenCarry>()) continue;
    if (value.index() > 0) {
      at = placements[value.result(0).id];
      at.source = value;
    } else if (node.is_view()) {
      at = placements[last_input(value).id];
    } else if (node.is_sink()) {
      // A row of the next carry that was never computed is one that nothing will load.
      const Mask computed = placements[last_input(value).id].stored;
      const bool follows = value.is<StoreCarry>() && shape_of(computed).rank() <= node.row_axes &&
                           !data_of(last_input(value)).node().is_mask;
      at.rows = layout_of(node.exact_rows & (follows ? computed : kAll), shape, node.frame);
    } else {
      const int axes = node.is_fold()        ? 0
                       : node.is_entrywise() ? std::min(node.row_axes, row_axes_of(shape))
                                             : node.row_axes;
      const Mask wanted = value.id < std::ssize(demand) ? demand[value.id] : kAll;
      if (pack && !node.is_mask) at.stored = any_over(node.live & wanted, shape, shape.before(axes));
      if (pack && axes > 0 && (value.is<Decision>() || value.is<SpreadMask>()))
        at.stored = steady_part(raw_mask(value), along_axis(axes));
      if (value.is<ZeroFill>()) {  // rows that are not stored read as zero anyway
        const Value filled = placements[last_input(value).id].source;
        if (implies(placements[filled.id].stored, raw_mask(value.input(0)))) at.source = filled;
      }
      at.rows = at.layout = layout_of(at.stored, shape, node.frame);
      if (const Value given = value.is<ByRows>() ? data_of(value.input(0)) : Value{};
          given && placements[given.id].source == given && placements[given.id].layout == at.layout &&
          given.frame() == node.frame)
        at.source = given;
      if (node.is_fold()) at.rows = layout_of(node.exact_rows, value.input(0).shape(), node.inner_frame);
    }
  }
  for (Id id = static_cast<Id>(placements.size()); id < graph().size(); ++id)
    placements.push_back({{id}, kAll, {}, {}});
  return placements;
}

}  // namespace skipgrad::detail
