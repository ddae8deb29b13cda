#pragma once

// The one rule of the ops that join a user's values: only data makes a position live. A value that is filler along an
// axis takes the liveness of the data that it meets. Data without a mask, beside data with one, has two readings.

#include "skipgrad/detail/ir/mask_roots.hpp"
#include "skipgrad/detail/primitives/indexing/gather.hpp"
#include "skipgrad/detail/primitives/padding/lines.hpp"

namespace skipgrad::detail {

/// One of the values that an op joins, with what it says about which positions of the result exist.
struct Joined {
  Value value;
  Mask live;
  Variation ways;    // along which that mask varies
  Variation padded;  // those of them that are padded axes

  /// It says nothing along the axes `left_out`.
  Joined(Value x, Mask says, Variation left_out = 0) : value(x), live(says) {
    const Variation shown = says == kNone ? ways_of(x) : variation_of(value_of(says)) | short_axes(x) | kAlongLoops;
    const Variation kept = says == kAll ? 0 : shown & ~left_out;
    ways = masked_ways(x) & kept;
    padded = padded_axes(x) & kept;
  }
};

/// The ways in which `x` is filler. The very flags that another value is masked by are, in every way, as its `mask_of`
/// is.
inline Variation filler_beside(Value x, const List<Joined>& others) {
  if (provenance(x).has_numbers || provenance(x).data == 0) return filler_ways(x);
  Roots of_masks;
  for (const Joined& other : others)
    of_masks.append(other.value == x ? Roots() : roots_of(value_of(other.live), false));
  const Roots own = roots_of(x, false);
  const bool shows_mask = all_of(own, [&](std::uint64_t root) { return contains(of_masks, root); });
  return shows_mask ? ~masked_ways(x) : filler_ways(x);
}

/// Where filler may be live. Along each way in which it is filler, it needs one of the values that are masked along
/// that.
inline Mask liveness_for(Value filler, const List<Joined>& others) {
  Variation masked = 0;
  for (const Joined& other : others) masked |= other.ways;
  Mask live = kAll;
  if (masked == 0) return live;
  for_each_way(masked & filler_beside(filler, others), [&](int way) {
    Mask either = kNone;
    for (const Joined& other : others) either = (other.ways & along_axis(way)) != 0 ? either | other.live : either;
    live = live & either;
  });
  return live;
}

/// Lists the values whose padding `x` would bring to life, as it is data. `own_ways` are those in which it is masked.
inline List<TwoReadings> find_two_readings(const char* op, Value x, Variation own_ways, const List<Joined>& others) {
  List<TwoReadings> found;
  for (const Joined& other : others) {
    const Variation steps = std::bit_floor(other.padded);
    const bool takes_its_liveness = (other.ways & filler_beside(x, others)) != 0;
    if (steps == 0 || (own_ways & steps) != 0 || takes_its_liveness || implies(x.live(), other.live)) continue;
    const int axis = std::countr_zero(steps);
    const Shape& shape = other.value.shape();
    const std::string what = join({"a value of ", shape, " is masked along axis ", axis, ", but the data of ",
                                   x.shape(), " beside it is not, and would make its padding live. "});
    const char* const mends =
        "Mask that too, with masked(data, live); or if the dead entries are missing readings, fill them first with "
        "unmask.";
    const Mask padding = ~any_over(other.live, shape, shape.before(axis + 1));
    found.push_back({.op = op, .padding = padding, .axes = axis + 1, .error = what + mends});
  }
  return found;
}

inline Value with_two_readings(Value joined, const List<TwoReadings>& found) {
  for (const TwoReadings& each : found) tracer().two_readings.push_back(each).joined = joined;
  return joined;
}

/// The padding that lies between the sequences of parts that are joined along an axis.
inline Mask padding_between(const List<Value>& parts, int axis) {
  List<Value> sequences;
  for (const Value part : parts) {
    const Mask own = first_to_last(live_rows(part, axis + 1), axis, part.shape()[axis]);
    sequences.push_back(restrict(full(DType::boolean, part.shape().before(axis + 1), 1), own));
  }
  const Value all = concat(sequences, axis);
  return first_to_last(all.live(), axis, all.shape()[axis]) & ~all.live();
}

/// Whether `parts` are a sequence that was cut short and filler in place of the cut, which shifts it along an axis.
inline bool is_shifted(const List<Value>& parts, int axis, Index size) {
  const auto is_filler = [&](Value part) { return (filler_ways(part) & along_axis(axis)) != 0; };
  if (parts.size() != 2 || is_filler(parts[0]) == is_filler(parts[1])) return false;
  const Value cut = parts[is_filler(parts[0]) ? 1 : 0];
  bool found = false;
  follow_upstream({{cut, along_axis(axis)}}, [&](Value value, Variation ways) -> Variation {
    if (!value.is<Slice>() || ways != along_axis(value.as<Slice>().axis)) return ways;
    found = found || value.input(0).shape()[value.as<Slice>().axis] == size;
    return 0;
  });
  return found;
}

SKIPGRAD_API Value checked_concat(List<Value> parts, int axis) {
  const Value plain = concat(parts, axis);  // which checks the shapes
  axis = plain.shape().resolve(axis, "concat");
  const bool has_one_mask = !varies_along(plain.live(), axis);
  if (parts.size() == 1 || has_one_mask) return plain;

  // Along a padded axis each entry is as live as its source, and only a mask on whole lines passes to filler.
  const bool appends = any_of(parts, [&](Value part) { return is_padded_along(part, axis); });
  List<Joined> joined;
  for (const Value part : parts) {
    const Shape& shape = part.shape();
    if (!appends && shape[axis] == 0) continue;
    const Mask lines =
        appends ? steady_along(part, along_axis(axis)) : any_over(part.live(), shape, shape.with(axis, 1));
    joined.push_back({part, lines, along_axis(axis)});
  }
  const List<Value> given = parts;
  bool has_filler = false;
  List<TwoReadings> two_readings;
  for (Value& part : parts) {
    if (!appends && part.shape()[axis] > 0)
      two_readings.append(find_two_readings("concat", part, masked_ways(part), joined));
    const Mask before = part.live();
    part = restrict(part, liveness_for(part, joined));
    has_filler = has_filler || part.live() != before;
  }
  const Value result = has_filler ? concat(parts, axis) : plain;
  if (!appends) return with_two_readings(result, two_readings);
  const Mask enclosed = padding_between(parts, axis);
  if (enclosed != kNone && is_shifted(given, axis, result.shape()[axis])) {
    refuse_where(
        enclosed, "concat",
        {"it has put steps behind padding, so the shifted sequence no longer lines up with its source. Shift it "
         "with pad, which finds each sequence's ends, as in slice(pad(x, 1, 1, 0), 1, 0, -1)."});
  }
  tracer().has_appended = true;
  return alias(result, {.says = Remark::appended, .first = value_of(enclosed), .added = along_axis(axis)});
}

/// Whether the masks of `x` rule each other out, as when a branch masks by the flag that turns it off. It then says
/// nothing of the padding, unlike a value that is dead because its sequences are empty.
inline bool has_contrary_masks(Value x) {
  if (x.live() != kNone) return false;
  bool is_from_empty = false;
  follow_upstream({{x, axes_of(x)}}, [&](Value value, Variation ways) {
    is_from_empty = is_from_empty || value.shape().size() == 0;
    return ways;
  });
  return !is_from_empty;
}

/// Whether a choice that has two readings is an error. A gate's is not: its flag says which side counts.
enum class Strict : bool { no, yes };

/// Picks by a user's condition, which aligns with the left. One that was made from a mask, or through `unmask`, fills
/// that mask's dead entries on purpose.
inline Value choose_by(const char* op, Value condition, Value yes, Value no, const Shape& shape, Strict strict) {
  const Mask flags = raw_mask(condition);
  Mask live = condition.live();
  if ((yes.live() & live) == (no.live() & live) || provenance(condition).through_unmask)
    return where(flags, yes, no, shape, live);

  WithoutRoots without_condition(roots_of(condition, false));
  const std::array<Value, 2> sides{with_rank(no, shape.rank()), with_rank(yes, shape.rank())};
  std::array<Mask, 2> allowed{kAll, kAll};
  List<TwoReadings> two_readings;
  for (const int side : {0, 1}) {
    const Value own = sides[side];
    const Value other = sides[1 - side];
    const Mask padding = without_condition(other.live());
    if (implies(own.live() & live, padding) || has_contrary_masks(other)) continue;
    const List<Joined> others{{expand(other, shape), padding}};
    if (strict == Strict::yes)
      two_readings.append(find_two_readings(op, expand(own, shape), masked_ways(own) | masked_ways(condition), others));
    allowed[side] = liveness_for(expand(own, shape), others);
  }
  return with_two_readings(where(flags, yes, no, shape, live & choose(flags, allowed[1], allowed[0])), two_readings);
}

SKIPGRAD_API Value checked_where(Value condition, Value yes, Value no) {
  const Shape shape = broadcast("where", condition.shape(), broadcast("where", yes.shape(), no.shape()));
  if (condition.rank() != 0 && condition.rank() != shape.rank()) {
    fail("where", {"a condition of ", condition.shape(), " would pick along the last axes of ", shape,
                   ". Give it the result's rank with unsqueeze."});
  }
  return choose_by("where", condition, yes, no, shape, Strict::yes);
}

/// As in a product, a mask along the axis only leaves out terms. One on whole lines passes to filler.
SKIPGRAD_API Value checked_scatter_add(Value x, int axis, Value index, Value source) {
  const Value result = scatter_add(x, axis, index, source);
  const Variation scattered = along_axis(x.shape().resolve(axis, "scatter_add"));
  Mask live = kAll;
  for (const Value given : {index, source}) {
    if (!implies(x.live(), given.live()))
      live = live & liveness_for(x, {{given, steady_along(given, scattered), scattered}});
  }
  return restrict(result, live);
}

}  // namespace skipgrad::detail
