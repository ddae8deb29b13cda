#pragma once

// The library's one warning. A mask on the loss alone is a valid program, as in a masked language model; but if it was
// meant for padding, an op that mixes entries along its axis has read that padding.
//
// Before:
//   %2 = argument : float[4, 5]
//   %3 = argument{position=1} : bool[4]
//   %4 = cumsum(%2) : float[4, 5]
//   %5 = masked(%4) : float[4, 5] {live=%3}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 5]
//   %3 = argument{position=1} : bool[4]
//   %4 = cumsum(%2) : float[4, 5]
//   %5 = masked(%4) : float[4, 5] {live=%3}
//   outputs {results=[%5]}
//   # warning: a mask on the loss reaches %4 cumsum float[4, 5], which mixes the entries along axis 0 of [4, 5]. These
//       are not masked, so it reads the padding: mask the input, not only the loss.

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/ir/provenance.hpp"
#include "skipgrad/detail/passes/compilation.hpp"

namespace skipgrad::detail {

/// The axes along which `x` is masked by the arguments alone. Flags that a model computes or draws are no padding.
inline Variation axes_masked_by_arguments(Value x, const ValueSet& given, const ValueSet& computed) {
  const Mask live = ignoring(
      x.live(), [&](Value atom) { return atom.id < std::ssize(given) && (!given[atom.id] || computed[atom.id]); });
  return variation_of(value_of(live)) & padded_axes(x);
}

/// The operands that a mask first meets, with the axes along which they have none.
inline List<WaysOf> unmasked_operands(Value x, Variation masked) {
  List<WaysOf> operands;
  for (const AxisSource& source : axis_sources(x)) {
    if (source.input < 0 || !is_real(source.value.dtype()) || source.value.node().is_leaf()) continue;
    const Variation ways = ways_in_source(x, source, masked) & ~variation_of(value_of(source.value.live()));
    if (ways != 0) operands.push_back({source.value, ways});
  }
  return operands;
}

/// Whether an op computes with the entries along an axis of an input together, and does not just move them.
inline bool computes_along(Value x, int input, int axis, const ValueSet& feeds_carry) {
  const Node& node = x.node();
  if (node.op.traits().moves_steps) return mixes_along(x, input, axis) && feeds_carry[x.id];
  const Cost cost = cost_of(x);
  const bool only_moves =
      node.is_view() || (cost.flops == 0 && !node.op.traits().multiplies && !node.op.kind->definition);
  if (only_moves) return false;
  Variation kept = 0;
  for_each_way(axes_of(x), [&](int way) { kept |= source_of(x, input, way); });
  return (kept & along_axis(axis)) == 0 || mixes_along(x, input, axis);
}

/// Whether an axis comes from an argument, and has had no mask since. One that the model makes itself has no padding.
inline bool is_unmasked_input(Value x, int axis) {
  bool is_given = false;
  bool was_masked = false;
  Table followed;
  for (List<WaysOf> starts{{x, along_axis(axis)}}; !starts.empty() && !was_masked;) {
    follow_upstream(std::exchange(starts, {}), [&](Value value, Variation ways) {
      is_given = is_given || (value.is<ArgumentLeaf>() && value.dtype() != DType::boolean);
      was_masked = was_masked || (variation_of(value_of(value.live())) & ways) != 0;
      const Value store = value.node().store;  // a carry also has the axes of what the body gives it
      if (store && std::exchange(followed.entry("", {store.id, static_cast<Index>(ways)}), 1) != 1)
        starts.push_back({store, ways});
      return was_masked ? 0 : ways;
    });
  }
  return is_given && !was_masked;
}

/// The values that a mask from the arguments first meets, with the axes along which they have none.
inline List<WaysOf> met_by_masks(const ValueSet& needed) {
  const ValueSet given = descendants([](Value v) { return v.is<ArgumentLeaf>(); }, Edges::data);
  const ValueSet computed = descendants([](Value v) { return slot_of(v) || v.node().op.varies(); }, Edges::data);
  List<WaysOf> met;
  for (Id id = 0; id < std::ssize(needed); ++id) {
    const Value value{id};
    const bool may_bring_mask = needed[id] && !value.node().is_mask && !value.node().op.traits().rearranges;
    const Variation masked = variation_of(value_of(value.live())) & kAlongAxes;
    if (!may_bring_mask || masked == 0 || unmasked_operands(value, masked).empty()) continue;
    met.append(unmasked_operands(value, axes_masked_by_arguments(value, given, computed)));
  }
  return met;
}

/// By value, the axes that are those of the masks: upstream as far as they have no mask, and in what is made from
/// there, as attention's keys have the axis of its queries.
inline List<Variation> axes_of_masks(const List<WaysOf>& met, const ValueSet& upstream) {
  List<Variation> reached = follow_upstream(
      met, [](Value value, Variation ways) { return ways & ~(variation_of(value_of(value.live())) & kAlongAxes); });
  for (Id id = 0; id < std::ssize(upstream); ++id) {
    if (!upstream[id]) continue;
    for (const AxisSource& source : axis_sources({id})) {
      const Variation of_source = reached[source.value.id];
      if (of_source == 0) continue;
      for_each_way(axes_of({id}), [&](int axis) {
        if ((ways_in_source({id}, source, along_axis(axis)) & of_source) != 0) reached[id] |= along_axis(axis);
      });
    }
  }
  return reached;
}

inline std::string start_of_warning(const Site* site) {
  std::string text;
  for (const std::string& part : {line_of(site), name_of_layer(site ? site->layer : nullptr)}) {
    if (!part.empty()) text += part + ": ";
  }
  return text;
}

/// Warns of the first op that reads padding, as the mend is the same for all.
inline void warn_of_loss_masks(Compilation& compilation) {
  const List<WaysOf> met = met_by_masks(needed_by(compilation.graph.results));
  if (met.empty()) return;
  ValueSet is_met(graph().size(), 0);
  for (const WaysOf& each : met) is_met[each.value.id] = 1;
  const ValueSet upstream = ancestors([&](Value v) { return is_met[v.id]; }, Edges::data);
  const ValueSet feeds_carry = ancestors([](Value v) { return v.node().op.traits().loads_carry; }, Edges::data);
  const List<Variation> reached = axes_of_masks(met, upstream);
  for (Id id = 0; id < std::ssize(upstream); ++id) {
    const Value value{id};
    if (!upstream[id]) continue;
    for (const AxisSource& source : axis_sources(value)) {
      const Value input = source.value;
      if (source.input < 0 || reached[input.id] == 0 || !provenance(input).has_numbers) continue;
      const Variation suspects = reached[input.id] & provenance(input).data & ~short_axes(input);
      for (int axis = 0; axis < input.rank(); ++axis) {
        const bool is_mixed =
            (suspects & along_axis(axis)) != 0 && computes_along(value, source.input, axis, feeds_carry);
        if (!is_mixed || !is_unmasked_input(input, axis)) continue;
        compilation.warnings.push_back(
            join({start_of_warning(value.node().site), "a mask on the loss reaches ",
                  value.node().op.traits().moves_steps ? "a scan" : label_of(value),
                  ", which mixes the entries along axis ", axis, " of ", input.shape(),
                  ". These are not masked, so it reads the padding: mask the input, not only the loss."}));
        return;
      }
    }
  }
}

}  // namespace skipgrad::detail
