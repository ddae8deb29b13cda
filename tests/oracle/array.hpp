// Dense arrays of entries, with what is known of the masks that made them.
#pragma once

#include <set>

#include "oracle/tape.hpp"

namespace oracle {

using Position = std::vector<int>;

inline int rank_of(const Sizes& shape) { return static_cast<int>(shape.size()); }
inline Sizes leading(const Sizes& shape, int axes) { return {shape.begin(), shape.begin() + axes}; }
inline Sizes trailing(const Sizes& shape, int first) { return {shape.begin() + first, shape.end()}; }

inline Sizes joined(Sizes front, const Sizes& back) {
  for (const int size : back) front.push_back(size);
  return front;
}
inline Sizes with(Sizes shape, int axis, int size) {
  shape.at(axis) = size;
  return shape;
}
inline Sizes without(const Sizes& shape, int axis) { return joined(leading(shape, axis), trailing(shape, axis + 1)); }
inline Sizes inserted(const Sizes& shape, int axis, int size) {
  return joined(joined(leading(shape, axis), {size}), trailing(shape, axis));
}
inline Sizes counting(int count) {
  Sizes numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}
inline bool starts_with(const Sizes& shape, const Sizes& front) {
  return shape.size() >= front.size() && leading(shape, rank_of(front)) == front;
}
inline bool fits_left(const Sizes& mask, const Sizes& shape) {
  return mask.size() <= shape.size() &&
         std::equal(mask.begin(), mask.end(), shape.begin(), [](int a, int b) { return a == 1 || a == b; });
}

inline Sizes broadcast(const Sizes& a, const Sizes& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Sizes shape = a;
  auto size = shape.end() - rank_of(b);
  for (const int other : b) {
    require(*size == other || *size == 1 || other == 1);
    if (*size == 1) *size = other;
    ++size;
  }
  return shape;
}

template <class Visit>
void for_each_position(const Sizes& shape, const Visit& visit) {
  Position at(shape.size());
  for (int left = count_of(shape); left > 0; --left) {
    visit(at);
    for (int axis = rank_of(shape) - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

/// Reads `at` from its axis `first` on. An axis of size 1 stretches.
inline int offset_in(const Sizes& shape, const Position& at, int first = 0) {
  int offset = 0;
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    offset = offset * shape[axis] + (shape[axis] == 1 ? 0 : at[first + axis]);
  }
  return offset;
}

/// One of the masks that are and-ed into an array's. Only a product over no live pair can tell them apart.
struct Factor {
  Sizes shape;
  Sizes along;                   // the array's axis for each of its own, or -1 for one of size 1 that was dropped
  std::optional<Name> source{};  // the input that it is. Of any other, only the axes that it may vary along are known.
  std::vector<bool> flags{};

  static Factor opaque(const Sizes& shape) { return {shape, counting(rank_of(shape))}; }

  bool operator==(const Factor&) const = default;

  bool has(int axis) const { return std::ranges::count(along, axis) > 0; }
  bool varies_along(int axis) const { return has(axis) && shape[std::ranges::find(along, axis) - along.begin()] != 1; }
  bool holds(const Position& at) const {
    Position own;
    for (const int axis : along) own.push_back(axis < 0 ? 0 : at[axis]);
    return flags[offset_in(shape, own)];
  }
};

using Factors = std::vector<Factor>;

/// Follows axes to their new places. `order` has the old axis for each new one, or -1.
inline Factors moved(Factors factors, const Sizes& order) {
  for (Factor& factor : factors) {
    for (int& axis : factor.along) {
      const auto found = std::ranges::find(order, axis);
      axis = axis < 0 || found == order.end() ? -1 : static_cast<int>(found - order.begin());
    }
  }
  return factors;
}

inline void add_factors(Factors& all, const Factors& more) {
  for (const Factor& factor : more) {
    if (std::ranges::count(all, factor) == 0) all.push_back(factor);
  }
}

struct Array {
  Array() = default;

  template <class EntryAt>
  Array(const Sizes& sizes, const EntryAt& entry_at) : shape(sizes), factors{Factor::opaque(sizes)} {
    require(rank() <= 5 && count_of(shape) <= 400);
    for_each_position(shape, [&](const Position& at) { entries.push_back(entry_at(at)); });
  }

  int rank() const { return rank_of(shape); }

  /// Aligned with the left of `at`, as a mask is.
  Entry operator[](const Position& at) const { return entries[offset_in(shape, at)]; }
  /// Aligned with the right, as an operand is.
  Entry stretched(const Position& at) const { return entries[offset_in(shape, at, rank_of(at) - rank())]; }

  Entries line(Position at, int axis) const {
    Entries found;
    for (at[axis] = 0; at[axis] < shape[axis]; ++at[axis]) found.push_back((*this)[at]);
    return found;
  }

  /// The entries that share their leading coordinates.
  Entries row(const Position& front) const {
    const int width = count_of(trailing(shape, rank_of(front)));
    const auto first = entries.begin() + offset_in(leading(shape, rank_of(front)), front) * width;
    return {first, first + width};
  }

  Factors factors_at_rank(int wider) const {
    return moved(factors, joined(Sizes(wider - rank(), -1), counting(rank())));
  }

  Array masked_as(Factors known) && {
    factors = std::move(known);
    return std::move(*this);
  }
  Array with_data(std::optional<Sizes> known) && {
    is_data = std::move(known);
    return std::move(*this);
  }

  /// `is_data` for a result of a wider shape.
  std::optional<Sizes> data_in(const Sizes& wider) const {
    if (!is_data) return std::nullopt;
    Sizes known = joined(Sizes(rank_of(wider) - rank(), 0), *is_data);
    for (int axis = 1; axis <= rank(); ++axis) known.end()[-axis] &= shape.end()[-axis] == wider.end()[-axis] ? 1 : 0;
    return known;
  }

  Array of_step(bool follows) && {
    follows_steps = follows;
    return std::move(*this);
  }

  Array typed(Type wanted) && {
    type = wanted;
    return std::move(*this);
  }

  Sizes shape;
  Entries entries;
  Factors factors;
  Type type = Type::real;
  std::optional<Name> input;  // if it is one, untouched
  /// By axis, whether an argument makes it differ. Only the simplest ops keep track.
  std::optional<Sizes> is_data;
  std::set<Name> chosen_by;      // the inputs that were conditions on the way to it, or that it unmasks
  bool follows_steps = false;    // it is made from a step of a loop, along whose steps anything else is filler
  bool through_unmask = false;   // it is flags that were just unmasked
  bool after_unstarted = false;  // it is made from a final carry of which a row died
};

/// Permutes axes, adds one for each -1 in `order`, and drops those of size 1 that it leaves out.
inline Array rearranged(const Array& x, const Sizes& order) {
  Sizes shape;
  for (const int axis : order) shape.push_back(axis < 0 ? 1 : x.shape[axis]);
  const auto entry_at = [&](const Position& at) {
    Position from(x.rank());
    for (int axis = 0; axis < rank_of(order); ++axis) {
      if (order[axis] >= 0) from[order[axis]] = at[axis];
    }
    return x[from];
  };
  Sizes is_data;
  for (const int axis : order) is_data.push_back(axis >= 0 && x.is_data ? (*x.is_data)[axis] : 0);
  return Array(shape, entry_at)
      .masked_as(moved(x.factors, order))
      .with_data(x.is_data ? std::optional(is_data) : std::nullopt);
}

inline Array unsqueezed(const Array& x, int axis) { return rearranged(x, inserted(counting(x.rank()), axis, -1)); }
inline Array squeezed(const Array& x, int axis) { return rearranged(x, without(counting(x.rank()), axis)); }

template <class F>
Array mapped(const Array& x, const F& f) {
  return Array(x.shape, [&](const Position& at) { return f(x[at]); }).masked_as(x.factors).with_data(x.is_data);
}

template <class F>
Array combined(const Array& a, const Array& b, const F& f) {
  Array result(broadcast(a.shape, b.shape), [&](const Position& at) { return f(a.stretched(at), b.stretched(at)); });
  result.factors = a.factors_at_rank(result.rank());
  add_factors(result.factors, b.factors_at_rank(result.rank()));
  if (a.is_data && b.is_data) {
    result.is_data = a.data_in(result.shape);
    std::ranges::transform(*result.is_data, *b.data_in(result.shape), result.is_data->begin(), std::bit_or());
  }
  return result;
}

/// Computed flags may vary along fewer axes than they have, so only an input counts as a plain mask.
inline Factor factor_of(const Array& flags, int rank) {
  if (!flags.input) return Factor::opaque(joined(flags.shape, Sizes(rank - flags.rank(), 1)));
  Factor factor{flags.shape, counting(flags.rank()), flags.input};
  for (const Entry flag : flags.entries) factor.flags.push_back(flag.is_true());
  return factor;
}

inline Array masked(const Array& x, const Array& flags) {
  require(fits_left(flags.shape, x.shape));
  Array result(x.shape, [&](const Position& at) { return kept_if(flags[at].is_true(), x[at]); });
  result.factors = x.factors;
  add_factors(result.factors, {factor_of(flags, x.rank())});
  return std::move(result).with_data(x.is_data).of_step(x.follows_steps || flags.follows_steps).typed(x.type);
}

inline Array unmasked(const Array& x, double fill) {
  return mapped(x, [&](Entry entry) { return entry.live ? entry : fill; }).masked_as({}).with_data({}).typed(x.type);
}

/// Flags over the first axes: whether any entry there is live.
inline Array live_rows(const Array& x, int axes) {
  const auto any = [&](const Position& at) { return live_only(x.row(at)).empty() ? 0 : 1; };
  return Array(leading(x.shape, axes), any).masked_as({}).typed(Type::flags);
}

/// `where`, with flags that align with the left. A mask that both sides have is one of the result's.
inline Array chosen(const Array& flags, const Array& yes, const Array& no) {
  const Sizes shape = broadcast(yes.shape, no.shape);
  require(fits_left(flags.shape, shape));
  Array result(shape, [&](const Position& at) {
    return kept_if(flags[at].live, (flags[at].is_true() ? yes : no).stretched(at));
  });
  const Factors of_yes = yes.factors_at_rank(result.rank());
  const Factors of_no = no.factors_at_rank(result.rank());
  result.factors = {Factor::opaque(joined(flags.shape, Sizes(result.rank() - flags.rank(), 1)))};
  for (const Factors* side : {&of_yes, &of_no}) {
    for (const Factor& factor : *side) {
      const bool shared = std::ranges::count(of_yes, factor) > 0 && std::ranges::count(of_no, factor) > 0;
      add_factors(result.factors, {shared ? factor : Factor{factor.shape, factor.along}});
    }
  }
  return result;
}

}  // namespace oracle
