#pragma once

// Chooses the rows that each node computes and stores: those that hold an entry both live and demanded.

#include <limits>

#include "skipgrad/compile/reach.hpp"
#include "skipgrad/ops/view.hpp"

namespace skipgrad::detail {

struct Placement {
  Value source;        // the node that holds its data: itself, unless it is a view
  Mask stored = kAll;  // its rows
  Value layout;        // of the result; empty when dense
  Value rows;          // the layout that its kernel runs over: the same, except for folds and sinks
};

/// The node that turns a mask on the leading axes of `shape` into a Layout.
[[gnu::cold]] inline Value layout_of(Mask mask, const Shape& shape, Id frame) {
  if (mask == kAll) return {};
  const Shape rows = shape.before(shape_of(mask).rank());
  if (Shape{graph().frames[frame].total_steps, rows.size()}.size() > std::numeric_limits<std::int32_t>::max()) {
    fail("compile", {"a masked ", shape, " has more than 2^31 rows over its steps. Use smaller batches."});
  }
  const OpPtr op = make_op<Op>(Form{.name = "layout", .role = Role::layout, .identity = "layout"});
  return node_of(derived_mask(op, {spread(mask, rows)}, rows, frame));
}

/// `demand` may be empty. With `pack` off, only the ops whose meaning depends on their rows get layouts.
[[gnu::cold]] inline List<Placement> place(const List<Value>& roots, const List<Mask>& demand, bool pack) {
  const NodeSet needed = needed_by(roots);
  List<Placement> placements(needed.size());
  for (Id id = 0; id < std::ssize(needed); ++id) {
    const Value value{id};
    const Node& node = value.node();
    const Form& form = node.form();
    Placement& at = placements[id];
    at.source = value;
    if (!needed[id] || form.role == Role::leaf || form.role == Role::open) continue;
    const Placement& last = placements[node.inputs.back().id];
    if (form.role == Role::view || form.role == Role::sibling) {
      at = last;
      if (form.role == Role::sibling) at.source = value;
    } else if (form.role == Role::sink || form.role == Role::store) {
      // A row of the next carry that was never computed is one that nothing will load.
      const bool follows = form.role == Role::store && shape_of(last.stored).rank() <= form.row_axes;
      at.rows = layout_of(node.exact_rows & (follows ? last.stored : kAll), node.shape, node.frame);
    } else {
      const int axes = form.role == Role::fold ? 0
                       : form.aligned          ? std::min(form.row_axes, row_axes_of(node.shape))
                                               : form.row_axes;
      const Mask wanted = id < std::ssize(demand) ? demand[id] : kAll;
      if (pack && !node.is_mask) at.stored = any_over(node.live & wanted, node.shape, node.shape.before(axes));
      // Rows that are not stored read as zero anyway.
      if (form.role == Role::zero_fill && implies(placements[last.source.id].stored, raw_mask(node.inputs[0])))
        at.source = last.source;
      at.rows = at.layout = layout_of(at.stored, node.shape, node.frame);
      if (form.role == Role::fold) at.rows = layout_of(node.exact_rows, node.inputs[0].shape(), form.inner_frame);
    }
  }
  for (Id id = static_cast<Id>(placements.size()); id < graph().size(); ++id)
    placements.push_back({{id}, kAll, {}, {}});
  return placements;
}

}  // namespace skipgrad::detail
