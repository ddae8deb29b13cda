// Running results, sorting, rolling and picking rows: what they mean.
#pragma once

#include "oracle/moves.hpp"
#include "oracle/reductions.hpp"

namespace oracle::meaning {

/// Each live entry becomes `f(the live entries of its line, its own number among them)`.
inline Meaning among_live(Entry (*f)(const Entries&, int)) {
  return [=](const Call& call) {
    const Array& x = call[0];
    const int axis = call.setting(0, 0, x.rank() - 1);
    const auto entry_at = [&](const Position& at) {
      const Entries line = x.line(at, axis);
      const auto own = std::count_if(line.begin(), line.begin() + at[axis], [](Entry entry) { return entry.live; });
      return x[at].live ? f(live_only(line), static_cast<int>(own)) : Entry();
    };
    return Array(x.shape, entry_at).masked_as(x.factors);
  };
}

inline Entries up_to(const Entries& line, int own) { return {line.begin(), line.begin() + own + 1}; }
inline Entry multiplied(const Entries& terms) {
  return std::accumulate(terms.begin(), terms.end(), Entry(1), std::multiplies());
}

inline Entry running_product(const Entries& line, int own) { return multiplied(up_to(line, own)); }
inline Entry running_largest(const Entries& line, int own) { return largest(up_to(line, own)); }
inline Entry running_log_sum_exp(const Entries& line, int own) { return log_sum_exp(up_to(line, own)); }
inline Entry rolled_back(const Entries& line, int own) { return line[(own + 1) % line.size()]; }

inline Results sorted(const Call& call) {
  const Array& x = call[0];
  const int axis = call.setting(0, 0, x.rank() - 1);
  return Array(x.shape, [&](const Position& at) {
    Entries line = live_only(x.line(at, axis));
    require(std::ranges::all_of(line, [](Entry entry) { return std::isfinite(entry.value); }));
    std::ranges::sort(line, {}, &Entry::value);
    for (std::size_t i = 1; i < line.size(); ++i) require_apart(line[i - 1].value, line[i].value);
    return at[axis] < std::ssize(line) ? line[at[axis]] : Entry();
  });
}

/// By an index over the leading axes, which is expanded along the others.
inline Results gather_rows(const Call& call) {
  const Array& x = call[0];
  const Array& index = call[1];
  const int axis = index.rank() - 1;
  require(axis >= 0 && axis < x.rank() && starts_with(x.shape, leading(index.shape, axis)));
  return Array(with(x.shape, axis, index.shape[axis]), [&](const Position& at) {
    require(!index[at].live || (index[at].value >= 0 && index[at].value < x.shape[axis]));
    return index[at].live ? x[with(at, axis, static_cast<int>(index[at].value))] : Entry();
  });
}

inline Entry floored(Entry x) {
  if (x.live) require_apart(x.value, std::round(x.value));
  return derived(std::floor(x.value), {{x, 0}});
}

}  // namespace oracle::meaning

namespace oracle::draw {

inline void gather_rows(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  b.emit({op, {x, b.ids(joined(leading(b.shape_of(x), axis), {b.size()}), b.shape_of(x)[axis])}});
}

}  // namespace oracle::draw
