#pragma once

// Notes for explain() where a mask on rows stops on its way upstream, because an op mixes those rows.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = sum_rows(%2) : float[1, 3] {rows=1 inner_frame=0}
//   %5 = subtract(%2, whole %4) : float[4, 3] {rows=1}
//   %6 = masked(%5) : float[4, 3] {live=%3}
//   outputs {results=[%6]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = sum_rows(%2) : float[1, 3] {rows=1 inner_frame=0}  # demand %7
//   %5 = subtract(%2, whole %4) : float[4, 3] {rows=1}  # demand %3
//   %6 = masked(%5) : float[4, 3] {live=%3}
//   %7 = mask_any(%3) : bool[] {is_mask=true}
//   outputs {results=[%6]}
//   # note: a mask on 4 rows stops at %4 sum_rows float[1, 3], which mixes the rows of %2 argument float[4, 3].

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

inline void note_mask_stops(Compilation& compilation) {
  const List<Mask>& demand = compilation.demand;
  List<Value> order = sources_first();
  // Its questions add masks, and an explanation must show the very plan that a call runs.
  Graph copy = compilation.graph;
  const OpenGraph open(copy);
  const ValueSet is_data = descendants([](Value v) { return v.is<ArgumentLeaf>(); }, Edges::data);
  // Counting flags reads no padding.
  const auto is_number = [](Value v) { return v.dtype() != DType::boolean; };
  const ValueSet has_numbers =
      descendants([&](Value v) { return v.is<ArgumentLeaf>() && is_number(v); }, Edges::data, is_number);
  // The entries that a slice leaves out are no padding.
  const auto skips_rows = [&](Mask wanted) {
    return varies_along(
        ignoring(wanted, [&](Value atom) { return atom.id < std::ssize(is_data) && !is_data[atom.id]; }), 0);
  };
  List<List<Index>> masked_rows(demand.size());  // the sizes of the masks that have come this far
  const auto has = [&](Id id, Index rows) { return contains(masked_rows[id], rows); };
  const auto add = [&](Id id, Index rows) {
    if (!has(id, rows)) masked_rows[id].push_back(rows);
  };
  for (; !order.empty(); order.pop_back()) {
    const Value value = order.back();
    const Id id = value.id;
    const Node& node = value.node();
    if (id >= std::ssize(demand) || node.is_backward() || !is_real(value.dtype())) continue;
    if (skips_rows(demand[id])) add(id, value.shape()[0]);
    const auto pass_on = [&](Value to) {
      for (const Index size : masked_rows[id]) add(to.id, size);
    };
    if (value.index() > 0) pass_on(value.result(0));
    for (int i = 0; value.index() == 0 && i < value.input_count() - (node.is_probed ? 1 : 0); ++i) {
      const Value input = value.input(i);
      if (!has_numbers[input.id] || node.read(i) == Read::none) continue;
      const bool mixes = node.is_fold() || (!node.is_entrywise() && node.is_rowwise() && !is_carry_node(value) &&
                                            (node.row_axes == 0 || is_whole(node.read(i))));
      const Index rows = extent(input.shape(), 0);
      const auto passes = [&] {  // an op that only moves entries takes the mask along
        const auto needed = node.own_needs(i, demand[id]);
        return (needed && cost_of(value).flops == 0) || varies_along(needed.value_or(demand[input.id]), 0);
      };
      if (!mixes || !has(id, rows) || !is_real(input.dtype()) || (!node.is_fold() && passes())) {
        pass_on(input);
        continue;
      }
      compilation.notes.push_back(join({"a mask on ", rows, " rows stops at ", label_of(value),
                                        ", which mixes the rows of ", label_of(input), "."}));
    }
  }
}

}  // namespace skipgrad::detail
