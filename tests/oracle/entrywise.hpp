// Entry-wise ops, masks and gradient rules: what they mean, and how they are drawn.
#pragma once

#include "oracle/joins.hpp"

namespace oracle::meaning {

inline Meaning unary(Entry (*f)(Entry), Type type = Type::real) {
  return [=](const Call& call) { return mapped(call[0], f).typed(type); };
}

inline Meaning binary(Entry (*f)(Entry, Entry), Type type = Type::real) {
  return [=](const Call& call) { return combined(call[0], call[1], f).typed(type); };
}

inline Results shift(const Call& call) {
  return mapped(call[0], [amount = call.quarters()](Entry x) { return x + amount; });
}

inline Results where(const Call& call) {
  require(call[0].rank() == 0 || call[0].rank() == std::max(call[1].rank(), call[2].rank()));
  return joined_by(call[0], call[1], call[2]);
}

inline Results mask(const Call& call) { return masked(call[0], call[1]); }
inline Results unmask(const Call& call) { return unmasked(call[0], call.quarters()); }
inline Results unmask_flags(const Call& call) { return unmasked(call[0], call.on(0) ? 1 : 0); }
inline Results mask_of(const Call& call) { return live_rows(call[0], call.setting(0, 0, call[0].rank())); }

inline Results keep_finite(const Call& call) {
  return masked(call[0], mapped(call[0], [](Entry x) { return std::isfinite(x.value) ? 1 : 0; }));
}

inline Results gate_gradient(const Call& call) {
  const Array& x = call[0];
  require(fits_left(call[1].shape, x.shape));
  const auto entry_at = [&](const Position& at) { return call[1][at].is_true() ? x[at] : detached(x[at]); };
  return Array(x.shape, entry_at).masked_as(x.factors);
}

inline Results scale_gradient(const Call& call) {
  return mapped(call[0], [factor = call.quarters()](Entry x) { return derived(x.value, {{x, factor}}); });
}

/// A value whose gradient goes to `x` by a rule. Where the rule's slope is dead, so is what it returns.
inline Entry with_slope(double value, Entry x, Entry slope) {
  return x.live && slope.live ? derived(value, {{x, slope}}) : value;
}

/// tanh(x), whose slope is captured * cos(itself).
inline Entry ruled_tanh(Entry x, Entry captured) {
  const double result = std::tanh(x.value);
  if (!x.live || !captured.live) return kept_if(x.live, result);
  return derived(result, {{x, {captured.value * std::cos(result), [=] {
                                 return captured * sine(ruled_tanh(x, captured) + std::numbers::pi / 2);
                               }}}});
}

/// tanh, with the rule: cotangent * captured * cos(result).
inline Results custom_gradient(const Call& call) {
  const Array& x = call[0];
  call.setting(0, 0, x.rank());
  require(broadcast(x.shape, call[1].shape) == x.shape);
  const auto entry_at = [&](const Position& at) { return ruled_tanh(x[at], call[1].stretched(at)); };
  return Array(x.shape, entry_at).masked_as(x.factors);
}

/// Reverses each live row, reading dead as 0, with the rule: reversed cotangent * captured.
inline Results apply(const Call& call) {
  const Array& x = call[0];
  require(x.rank() > 0 && broadcast(x.shape, call[1].shape) == x.shape);
  const int last = x.rank() - 1;
  const Array rows = live_rows(x, last);
  return Array(x.shape, [&](const Position& at) {
    const Position from = with(at, last, x.shape[last] - 1 - at[last]);
    return kept_if(rows[at].is_true(), with_slope(x[from].value, x[from], call[1].stretched(from)));
  });
}

}  // namespace oracle::meaning

namespace oracle::draw {

inline void unary(Builder& b, const std::string& op) { b.emit({op, {b.real()}}); }
inline void with_quarters(Builder& b, const std::string& op) { b.emit({op, {b.real()}, {b.below(9) - 4}}); }

inline void binary(Builder& b, const std::string& op) {
  const Name x = b.real();
  const Name y = b.partner_of(x);
  b.emit({op, b.one_in(2) ? Names{x, y} : Names{y, x}});
}

inline void with_mask(Builder& b, const std::string& op) {
  const Name x = b.real();
  b.emit({op, {x, b.mask_for(b.shape_of(x))}});
}

/// Puts new flags to use, since only reals are outputs.
inline void use_flags(Builder& b, Name flags) {
  const auto x = b.pick(Type::real, [&](const Sizes& shape) { return fits_left(b.shape_of(flags), shape); });
  b.emit(x && !b.one_in(5) ? Statement{"masked", {*x, flags}} : Statement{"cast", {flags}});
}

inline void comparison(Builder& b, const std::string& op) {
  const Name x = b.real();
  use_flags(b, b.emit({op, {x, b.partner_of(x)}}));
}

inline Name some_flags(Builder& b) { return b.mask_for(b.shape_of(b.real())); }

inline void connective(Builder& b, const std::string& op) {
  const Name flags = some_flags(b);
  use_flags(b, b.emit({op, {flags, b.flags_like(b.with_some_ones(b.shape_of(flags)))}}));
}

inline void negation(Builder& b, const std::string& op) { use_flags(b, b.emit({op, {some_flags(b)}})); }

inline void unmask_flags(Builder& b, const std::string& op) {
  use_flags(b, b.emit({op, {some_flags(b)}, {b.below(2)}}));
}

inline void mask_of(Builder& b, const std::string& op) {
  const Name x = b.real();
  use_flags(b, b.emit({op, {x}, {b.below(b[x].rank() + 1)}}));
}

inline void where(Builder& b, const std::string& op) {
  const Name x = b.real();
  const Name flags = b.flags_like(b.one_in(6) ? Sizes() : b.with_some_ones(b.shape_of(x)));
  const Name y = b.partner_of(x);
  const bool swapped = b.one_in(2);
  by_flags(b, flags, [&](Name condition) { b.emit({op, swapped ? Names{condition, x, y} : Names{condition, y, x}}); });
}

inline void custom_gradient(Builder& b, const std::string& op) {
  const Name x = b.real();
  b.emit({op, {x, b.partner_of(x)}, {b.below(b[x].rank() + 1)}});
}

inline void apply(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  b.emit({op, {x, b.partner_of(x)}});
}

/// Gives `x` a mask of dozens of terms, most of them true so that something stays live.
inline Name under_many_masks(Builder& b, Name x) {
  const Sizes shape = b.shape_of(x);
  const bool with_gates = b.one_in(2);
  for (int terms = 8 + b.below(28); terms > 0; --terms) {
    const bool gate = with_gates && b.one_in(3);
    const Sizes sizes = b.mask_shape(shape);
    const Sizes full = joined(sizes, Sizes(shape.size() - sizes.size(), 1));
    const Name flags = b.input({.type = Type::flags, .shape = gate ? full : sizes, .bound = gate ? 50 : 97});
    const Name kept = b.emit({"masked", {x, flags}});
    const Name before = x;
    x = kept;
    if (!gate) continue;
    const Name squashed = b.emit({"tanh", {kept}});
    by_flags(b, flags, [&](Name condition) { x = b.emit({"where", {condition, squashed, before}}); });
  }
  return x;
}

}  // namespace oracle::draw
