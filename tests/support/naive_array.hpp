#pragma once

// A masked array, and the slow and obvious loops over it that the naive ops are made of.

#include <functional>
#include <optional>

#include "support/support.hpp"

namespace naive {

using Entry = std::optional<double>;  // empty when dead
using At = std::vector<Index>;

struct Array {
  Shape dims;
  std::vector<Entry> entries;

  const Shape& shape() const { return dims; }
  int rank() const { return dims.rank(); }
  int axis(int given) const { return given < 0 ? given + rank() : given; }

  /// Broadcasts from the right.
  Entry operator[](const At& at) const {
    Index flat = 0;
    for (int i = 0; i < rank(); ++i) flat = flat * dims[i] + (dims[i] == 1 ? 0 : at[at.size() - rank() + i]);
    return entries[flat];
  }
};

inline Array generate(const Shape& shape, const std::function<Entry(At)>& f) {
  Array out{shape, {}};
  for (Index flat = 0; flat < shape.size(); ++flat) {
    At at(shape.rank());
    for (Index i = shape.rank() - 1, rest = flat; i >= 0; rest /= shape.begin()[i--]) at[i] = rest % shape.begin()[i];
    out.entries.push_back(f(at));
  }
  return out;
}

template <class T>
Array from(const sg::Tensor<T>& tensor) {
  return {tensor.shape(), {tensor.begin(), tensor.end()}};
}

struct Operand : Array {
  Operand(const Array& array) : Array(array) {}
  Operand(double number) : Array{{}, {number}} {}
};

inline Shape common(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return common(b, a);
  Shape out = a;
  for (int i = -b.rank(); i < 0; ++i) out = out.with(i, a[i] == 1 ? b[i] : a[i]);
  return out;
}

inline Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& f) {
  return generate(common(a.dims, b.dims),
                  [&](const At& at) { return a[at] && b[at] ? Entry(f(*a[at], *b[at])) : Entry(); });
}
inline Array map(const Array& x, const std::function<double(double)>& f) {
  return zip(x, x, [&](double a, double) { return f(a); });
}

using Values = std::vector<double>;
using Reducer = std::function<double(const Values&)>;

/// The live entries along an axis through a point.
inline Values line(const Array& x, At at, int axis, Index end) {
  Values values;
  for (Index& index = at[x.axis(axis)] = 0; index < end; ++index) {
    if (x[at]) values.push_back(*x[at]);
  }
  return values;
}

inline Array reduce(Array x, const sg::Axes& axes, bool keepdim, const Reducer& f) {
  std::vector<bool> reduced(x.rank(), axes.list().empty());
  for (const int axis : axes.list()) reduced[x.axis(axis)] = true;
  Shape kept;
  Shape dropped;
  for (int i = 0; i < x.rank(); ++i) {
    kept.push_back(reduced[i] ? 1 : x.dims[i]);
    if (!reduced[i]) dropped.push_back(x.dims[i]);
  }
  std::vector<Values> groups(kept.size());
  Index next = 0;
  const Array group_of = generate(kept, [&](const At&) { return next++; });
  generate(x.dims, [&](const At& at) {
    if (x[at]) groups[static_cast<Index>(*group_of[at])].push_back(*x[at]);
    return 0;
  });
  Array out{keepdim ? kept : dropped, {}};
  for (const Values& group : groups)
    out.entries.push_back(!group.empty() ? f(group) : dropped.rank() == 0 ? 0 : Entry());
  return out;
}

}  // namespace naive
