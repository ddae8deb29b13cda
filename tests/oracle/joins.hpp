// What filler does where values are joined. It is settled only where the operands' origins are plain, or make no
// difference.
#pragma once

#include "oracle/builder.hpp"

namespace oracle {

inline bool has_plain_mask(const Array& x) {
  return std::ranges::all_of(x.factors, [](const Factor& f) { return f.source.has_value(); });
}

/// Whether a plain mask surely lies along each axis of `x`, so that it is filler along none that `other` may have.
inline bool is_masked_throughout(const Array& x, const Array& other) {
  if (other.follows_steps) return false;
  return std::ranges::any_of(
      x.factors, [&](const Factor& f) { return f.source && f.shape == x.shape && f.along == counting(x.rank()); });
}

/// Whether `x` is filler along an axis along which some `factors` lie.
inline bool is_filler_beside(const Array& x, const Factors& factors) {
  require(x.is_data && has_plain_mask(x) && !x.follows_steps);
  bool found = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto lies_along = [&](const Factor& f) { return x.shape[axis] > 1 ? f.varies_along(axis) : f.has(axis); };
    const bool is_filler = !(*x.is_data)[axis] && std::ranges::none_of(x.factors, lies_along);
    if (x.shape[axis] > 1 && is_filler && std::ranges::any_of(factors, lies_along)) found = true;
  }
  // What a mask does along an axis of size 1 is for the padding test, which can make that axis longer.
  const auto on_short_axis = [&](const Factor& f) {
    return std::ranges::any_of(f.along, [&](int axis) { return axis >= 0 && x.shape[axis] < 2; });
  };
  require(found || std::ranges::none_of(factors, on_short_axis));
  return found;
}

/// `x`, dead where the `factors` of the value beside it are false, if it is filler.
inline Array beside(const Array& x, const Factors& factors) {
  if (!is_filler_beside(x, factors)) return x;
  Array result(x.shape, [&](const Position& at) {
    return kept_if(std::ranges::all_of(factors, [&](const Factor& f) { return f.holds(at); }), x[at]);
  });
  return result;
}

inline Array stretched_to(const Array& x, const Sizes& shape) {
  const Array nothing = Array(shape, [](const Position&) { return 0; }).masked_as({}).with_data(Sizes(shape.size(), 0));
  return combined(x, nothing, [](Entry own, Entry /*zero*/) { return own; }).of_step(x.follows_steps);
}

/// One side of a choice, which is made where the flags are `wanted`.
inline Array side_of_choice(const Array& flags, bool wanted, const Array& own, const Array& other) {
  bool revives = false;
  for_each_position(own.shape, [&](const Position& at) {
    revives = revives || (flags[at].live && flags[at].is_true() == wanted && own[at].live && !other[at].live);
  });
  if (!revives || flags.through_unmask || is_masked_throughout(own, other)) return own;
  require(flags.input && has_plain_mask(other));
  const Factor condition = factor_of(flags, own.rank());
  Factors padding = other.factors;
  std::erase_if(padding, [&](const Factor& f) { return f.source == flags.input; });
  // Constants that are equal may count as one.
  require(std::ranges::none_of(
      padding, [&](const Factor& f) { return f.shape == condition.shape && f.flags == condition.flags; }));
  return beside(own, padding);
}

/// `where`, `cond` and `gated`.
inline Array joined_by(const Array& flags, const Array& yes, const Array& no) {
  const Sizes shape = broadcast(yes.shape, no.shape);
  require(fits_left(flags.shape, shape));
  const Array first = stretched_to(yes, shape);
  const Array second = stretched_to(no, shape);
  Array result = chosen(flags, side_of_choice(flags, true, first, second), side_of_choice(flags, false, second, first));
  if (!flags.through_unmask && first.factors != second.factors) add_factors(result.factors, {Factor::opaque(shape)});
  for (const Array* side : {&yes, &no}) result.chosen_by.insert(side->chosen_by.begin(), side->chosen_by.end());
  if (flags.input) result.chosen_by.insert(*flags.input);
  return std::move(result).of_step(yes.follows_steps || no.follows_steps);
}

/// One part of a concat along an axis.
inline Array part_of_concat(const Array& own, const Array& other, int axis) {
  bool revives = false;
  for_each_position(own.shape, [&](const Position& at) {
    revives = revives || (own[at].live && live_only(other.line(at, axis)).empty());
  });
  if (!revives || is_masked_throughout(own, other)) return own;
  require(has_plain_mask(other) && other.shape[axis] > 0);
  Factors passing = other.factors;
  // A mask along the axis itself passes nothing on, unless that axis is the features.
  const auto lies_along = [&](const Factor& f) { return f.has(axis); };
  const bool is_plain_axis = axis < own.rank() - 1 && other.shape[axis] > 1;
  require(is_plain_axis || std::ranges::none_of(passing, lies_along));
  std::erase_if(passing, [&](const Factor& f) { return f.varies_along(axis); });
  for (Factor& factor : passing) std::ranges::replace(factor.along, axis, -1);
  return beside(own, passing);
}

namespace draw {

/// Joins by the flags as they are if that is settled, and else through `unmask`, which fills on purpose.
template <class Join>
void by_flags(Builder& b, Name flags, const Join& join) {
  if (!b.attempt([&] { join(flags); })) join(b.emit({"unmask_flags", {flags}, {0}}));
}

/// `x` under one more mask, on its first axes, along which it is then no filler.
inline Name masked_throughout(Builder& b, Name x, int axes) {
  const Name flags =
      b.input({.type = Type::flags, .shape = leading(b.shape_of(x), axes), .bound = b.one_in(2) ? 100 : 85});
  return b.emit({"masked", {x, flags}});
}

}  // namespace draw
}  // namespace oracle
