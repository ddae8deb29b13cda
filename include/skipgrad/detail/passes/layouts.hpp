#pragma once

// Chooses the rows that each node computes and stores: those that hold an entry both live and demanded.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = tanh(%2) : float[4, 3] {rows=1}
//   %5 = masked(%4) : float[4, 3] {live=%3}
//   %6 = exp(%5) : float[4, 3] {rows=1 live=%3}
//   outputs {results=[%6]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = tanh(%2) : float[4, 3] {rows=1}  # on %7
//   %5 = masked(%4) : float[4, 3] {live=%3}  # on %7
//   %6 = exp(%5) : float[4, 3] {rows=1 live=%3}  # on %7
//   %7 = layout(%3) : bool[4] {is_mask=true}
//   outputs {results=[%6]}

#include "skipgrad/detail/cpu/ops/packed.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// For a mask on the leading axes of `shape`.
inline Value layout_of(Mask mask, const Shape& shape, Id frame) {
  if (mask == kAll) return {};
  const Shape rows = shape.before(shape_of(mask).rank());
  if (Shape{graph().frames[frame].total_steps, rows.size()}.size() > std::numeric_limits<std::int32_t>::max()) {
    fail("compile", {"a masked ", shape, " has more than 2^31 rows over its steps. Use smaller batches."});
  }
  return value_of(derived_mask(MakeLayout{}, rows, {.operands = {spread(mask, rows)}, .frame = frame}));
}

/// The rows that a sink acts on.
inline Value rows_of_sink(Value sink, const List<Placement>& placements) {
  const Node& node = sink.node();
  // A row of the next carry that was never computed is one that nothing will load.
  const Mask computed = placements[last_input(sink).id].stored;
  const bool follows_input =
      sink.is<StoreCarry>() && shape_of(computed).rank() <= node.row_axes && !data_of(last_input(sink)).node().is_mask;
  return layout_of(node.exact_rows & (follows_input ? computed : kAll), sink.shape(), node.frame);
}

/// Whether a mask is computed from `wide`, or from a wide mask that is newer.
inline bool waits_for(Value mask, Value wide) {
  if (mask.id < wide.id) return false;
  if (is_wide(mask.shape())) return true;
  Id& known = graph().known.entry("waits for", {mask.id, wide.id});
  if (known == kNoId)
    known = any_of(sources_of(mask, Edges::data), [&](Value source) { return waits_for(source, wide); }) ? 1 : 0;
  return known == 1;
}

/// The rows of a wide mask that may hold a true flag, as far as that is known before it is computed.
inline Mask rows_of_wide_mask(Value wide, int axes) {
  return ignoring(steady_part(raw_mask(wide), along_axis(axes)), [&](Value atom) { return waits_for(atom, wide); });
}

inline Mask stored_rows(Value value, Mask demand) {
  const Node& node = value.node();
  const Shape& shape = value.shape();
  int axes = node.is_fold() ? 0 : node.row_axes;
  if (node.is_entrywise()) axes = std::min(axes, row_axes_of(shape));
  const bool is_wide_mask = axes > 0 && (value.is<Decision>() || value.is<SpreadMask>());
  if (is_wide_mask) return rows_of_wide_mask(value, axes);
  return node.is_mask ? kAll : any_over(node.live & demand, shape, shape.before(axes));
}

/// The value whose memory holds one that is placed like this. Two kinds of copy are free if their input is stored so.
inline Value source_for(Value value, Value layout, const List<Placement>& placements) {
  if (value.is<ZeroFill>()) {  // rows that are not stored read as zero anyway
    const Value filled = placements[last_input(value).id].source;
    if (implies(placements[filled.id].stored, raw_mask(value.input(0)))) return filled;
  }
  if (value.is<ByRows>()) {
    const Value given = data_of(value.input(0));
    const Placement& own = placements[given.id];
    if (own.source == given && own.layout == layout && given.frame() == value.frame()) return given;
  }
  return value;
}

/// With `Passes::pack` off, only the ops whose meaning depends on their rows get layouts.
inline void choose_layouts(Compilation& compilation) {
  // Demand made masks of its own, and they need places too.
  List<Value> roots = compilation.graph.roots();
  for (const Mask mask : compilation.demand) roots.push_back(value_of(mask));
  const ValueSet needed = needed_by(roots);

  List<Placement>& placements = compilation.placements;
  placements.resize(needed.size());
  for (const Value value : compilation.analyses.order()) {
    const Node& node = value.node();
    const At site(node.site);
    Placement& at = placements[value.id];
    at.source = value;
    if (!needed[value.id] || node.is_leaf() || value.is<OpenCarry>()) continue;
    if (value.index() > 0) {
      at = placements[value.result(0).id];
      at.source = value;
    } else if (node.is_view()) {
      at = placements[last_input(value).id];
    } else if (node.is_sink()) {
      at.rows = rows_of_sink(value, placements);
    } else {
      if (compilation.options.passes.pack || node.op.traits().judges_rows)
        at.stored = stored_rows(value, compilation.demand_on(value));
      at.layout = layout_of(at.stored, value.shape(), node.frame);
      at.rows = node.is_fold() ? layout_of(node.exact_rows, value.input(0).shape(), node.inner_frame) : at.layout;
      at.source = source_for(value, at.layout, placements);
    }
  }
  // The masks and layouts that were made here are dense.
  for (Id id = static_cast<Id>(placements.size()); id < graph().size(); ++id)
    placements.push_back({{id}, kAll, {}, {}});
}

}  // namespace skipgrad::detail
