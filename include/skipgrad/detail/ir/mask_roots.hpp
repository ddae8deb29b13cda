#pragma once

// The roots of a mask are the flags that the user gave or computed, under all the logic and the moves of axes. They
// tell whether a condition was made from a mask, and which part of a mask lies along an axis of size 1.

#include "skipgrad/detail/ir/provenance.hpp"

namespace skipgrad::detail {

/// The fingerprints of some roots.
using Roots = List<std::uint64_t>;

/// Equal for values that are written alike, so that `ids != 0` is one root however often it is spelled out. All the
/// comparisons of two values are one root too.
inline std::uint64_t fingerprint(Value x, int depth = 8) {
  x = data_of(x);
  const Node& node = x.node();
  const bool is_formula = (node.is_entrywise() || node.op.traits().rearranges) && !node.is_mask && depth > 0;
  if (!is_formula && !x.is<ConstantLeaf>()) return mix(1, x.id);
  const bool is_comparison = x.dtype() == DType::boolean && x.input_count() == 2;
  std::uint64_t print = is_comparison ? 2 : mix(0, join({node.name(), describe(node.op, graph()), x.shape()}));
  for (const Operand& operand : node.operands) {
    const std::uint64_t own = fingerprint(operand.value, depth - 1);
    print = is_comparison ? print + own : mix(print, own);
  }
  return print;
}

inline bool is_root(Value x) {
  const Node& node = x.node();
  const bool is_copy = node.is_view() || node.op.traits().rearranges || node.op.traits().moves_steps;
  return x.dtype() == DType::boolean && !node.is_mask && !is_copy && x.id > kAll.id;
}

/// The roots that `flags` are made from, also by way of counts. `with_masks` adds those of the masks that they were
/// computed under.
inline Roots roots_of(Value flags, bool with_masks) {
  Roots roots;
  Table seen;
  for (List<Value> pending{flags}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (std::exchange(seen.entry("", {value.id}), 1) == 1) continue;
    const bool is_number = value.dtype() != DType::boolean && provenance(value).has_numbers;
    if (is_number) continue;
    if (is_root(value)) roots.push_back(fingerprint(value));
    if (with_masks) pending.push_back(value_of(value.live()));
    if (value.node().op.traits().loads_carry) continue;
    for (const Operand& operand : value.node().operands) pending.push_back(operand.value);
  }
  return roots;
}

/// What is left of a mask without all that is made from some roots. It covers the mask.
class WithoutRoots {
 public:
  explicit WithoutRoots(Roots roots) : roots_(std::move(roots)) {}

  Mask operator()(Mask mask, diagram::Bound side = diagram::Bound::upper) {
    if (mask == kAll || mask == kNone || roots_.empty()) return mask;
    const auto known = [&]() -> Id& { return known_.entry("", {mask.id, static_cast<Index>(side)}); };
    if (known() != kNoId) return {known()};
    const Mask found =
        diagram::weight(mask) == 0
            ? of_atom(value_of(mask), side)
            : diagram::bound_of_decision(mask, side, [&](Mask part, diagram::Bound own) { return (*this)(part, own); });
    known() = found.id;
    return found;
  }

 private:
  bool has_any(const Roots& own) const {
    return any_of(own, [&](std::uint64_t root) { return contains(roots_, root); });
  }

  Mask of_atom(Value atom, diagram::Bound side) {
    if (!has_any(roots_of(atom, true))) return {atom.id};
    const bool upper = side == diagram::Bound::upper;
    // Flags that were only computed under such a mask still count where they are live.
    if (is_root(atom) && !has_any(roots_of(atom, false)))
      return upper ? Mask{atom.id} | ~atom.live() : Mask{atom.id} & atom.live();
    const std::optional<Origin> origin = atom.node().logic.origin;
    if (!origin || origin->only_covers()) return upper ? kAll : kNone;
    return origin->derive((*this)(origin->source, side));
  }

  Roots roots_;
  Table known_;
};

/// The roots of the masks that lie along some ways of `x`, each with its own ways that do.
inline List<WaysOf> roots_along(Value x, Variation ways) {
  List<WaysOf> roots;
  follow_upstream({{x, ways}}, [&](Value value, Variation own) -> Variation {
    if (value.node().remark.says == Remark::unmasked && value.dtype() != DType::boolean) return 0;
    if (is_root(value) && (own & provenance(value).own) != 0) roots.push_back({value, own & provenance(value).own});
    return own;
  });
  return roots;
}

/// The mask of `x` without the flags that lie along some `axes`, of which those that are `hidden` have size 1.
inline Mask without_flags_along(Value x, Variation axes, Variation hidden) {
  // The same flags may mask another axis too, as those of the steps do in scores of [rows, 1, 1].
  const List<WaysOf> elsewhere = roots_along(x, short_axes(x) & ~axes);
  Roots roots;
  for (WaysOf root : roots_along(x, hidden)) {
    for (const WaysOf& other : elsewhere) root.ways &= other.value == root.value ? ~other.ways : root.ways;
    if (root.ways != 0) roots.push_back(fingerprint(root.value));
  }
  return WithoutRoots(roots)(steady_part(x.live(), axes));
}

/// The masked values that the user masked again on the way to `x`, entry by entry, and whose masks `x` still has.
inline List<Value> masked_again_before(Value x) {
  List<Value> found;
  Table seen;
  for (List<Value> pending{x}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!value.node().is_entrywise() || std::exchange(seen.entry("", {value.id}), 1) == 1) continue;
    for (const Operand& operand : value.node().operands) {
      const Value source = operand.value;
      if (source.live() == kAll || source.shape() != x.shape() || !implies(x.live(), source.live())) continue;
      if (value.node().remark.says == Remark::masked) found.push_back(source);
      pending.push_back(source);
    }
  }
  return found;
}

/// What is left of the mask of `x` without all that lies along some `axes`, even if they have size 1.
inline Mask steady_along(Value x, Variation axes) {
  const Mask steady = steady_part(x.live(), axes);
  if (steady == kAll || (axes & short_axes(x)) == 0) return steady;
  const Variation hidden = axes & short_axes(x) & padded_axes(x);
  if (hidden == 0) return steady;
  Mask left = without_flags_along(x, axes, hidden);
  // Flags that lie along those axes may have masked it before, when they did not. That earlier mask stays.
  for (const Value earlier : masked_again_before(x)) left = left & without_flags_along(earlier, axes, hidden);
  return left;
}

}  // namespace skipgrad::detail
