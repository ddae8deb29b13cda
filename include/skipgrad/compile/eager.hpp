#pragma once

// Ops on Tensors, at once, for preparing and checking data. Each runs the op of the same name. Where two are combined,
// one may be a plain number.

#include <limits>
#include <vector>

#include "skipgrad/compile/at_once.hpp"
#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/extrema.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/matmul.hpp"
#include "skipgrad/ops/pad.hpp"
#include "skipgrad/ops/powers.hpp"

namespace skipgrad {

namespace detail {

/// Copies the parts into a tensor of `shape`, taking turns at each index of the axes before `axis`.
template <class X>
X interleave(const std::vector<X>& parts, const Shape& shape, int axis) {
  X joined = X::empty(shape);
  if (joined.size() == 0) return joined;
  const Index turns = shape.before(axis).size();
  auto* to = joined.data();
  for (Index turn = 0; turn < turns; ++turn) {
    for (const X& part : parts) {
      const Index count = part.size() / turns;
      to = std::copy_n(part.data() + turn * count, count, to);
    }
  }
  return joined;
}

}  // namespace detail

/// Adds, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator+(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x + y; }, a, b);
}

/// Subtracts, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator-(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x - y; }, a, b);
}

/// Multiplies, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator*(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x * y; }, a, b);
}

/// Divides, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator/(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x / y; }, a, b);
}

/// Compares, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator<(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x < y; }, a, b);
}

/// Compares, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator<=(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x <= y; }, a, b);
}

/// Compares, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator>(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x > y; }, a, b);
}

/// Compares, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator>=(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x >= y; }, a, b);
}

/// Joins flags, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator&&(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x && y; }, a, b);
}

/// Joins flags, with broadcasting.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto operator||(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x || y; }, a, b);
}

/// Adds `b` to `a`, by assigning `a + b` to `a`.
template <detail::IsTensor A, class B>
  requires detail::TensorOperands<A, B>
A& operator+=(A& a, const B& b) {
  return a = a + b;
}

/// Subtracts `b` from `a`, by assigning `a - b` to `a`.
template <detail::IsTensor A, class B>
  requires detail::TensorOperands<A, B>
A& operator-=(A& a, const B& b) {
  return a = a - b;
}

/// Multiplies `a` by `b`, by assigning `a * b` to `a`.
template <detail::IsTensor A, class B>
  requires detail::TensorOperands<A, B>
A& operator*=(A& a, const B& b) {
  return a = a * b;
}

/// Divides `a` by `b`, by assigning `a / b` to `a`.
template <detail::IsTensor A, class B>
  requires detail::TensorOperands<A, B>
A& operator/=(A& a, const B& b) {
  return a = a / b;
}

/// The larger of each pair.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto maximum(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return skipgrad::maximum(x, y); }, a, b);
}

/// The smaller of each pair.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto minimum(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return skipgrad::minimum(x, y); }, a, b);
}

/// The matrix product.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto matmul(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return skipgrad::matmul(x, y); }, a, b);
}

/// Compares each pair, where `==` compares whole tensors.
template <class A, class B>
  requires detail::TensorOperands<A, B>
Tensor<bool> eq(const A& a, const B& b) {
  return detail::combine([](const auto& x, const auto& y) { return x == y; }, a, b);
}

/// Negates.
template <detail::IsTensor X>
X operator-(const X& x) {
  return detail::map_entries([](const auto& v) { return -v; }, x);
}

/// Inverts flags.
template <detail::IsTensor X>
X operator!(const X& x) {
  return detail::map_entries([](const auto& v) { return !v; }, x);
}

/// Entry by entry.
template <detail::IsTensor X>
auto abs(const X& x) {
  return detail::map_entries([](const auto& v) { return skipgrad::abs(v); }, x);
}

/// Entry by entry.
template <detail::IsTensor X>
auto square(const X& x) {
  return detail::map_entries([](const auto& v) { return skipgrad::square(v); }, x);
}

/// Entry by entry.
template <detail::IsTensor X>
auto sqrt(const X& x) {
  return detail::map_entries([](const auto& v) { return skipgrad::sqrt(v); }, x);
}

/// Entry by entry.
template <detail::IsTensor X>
auto exp(const X& x) {
  return detail::map_entries([](const auto& v) { return skipgrad::exp(v); }, x);
}

/// Entry by entry.
template <detail::IsTensor X>
auto log(const X& x) {
  return detail::map_entries([](const auto& v) { return skipgrad::log(v); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto sum(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::sum(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto mean(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::mean(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto stddev(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::stddev(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto norm(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::norm(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto max(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::max(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto min(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::min(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto argmax(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::argmax(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto argmin(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::argmin(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto any(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::any(v, axes, keepdim); }, x);
}

/// Over some axes, or by default all.
template <detail::IsTensor X>
auto all(const X& x, const Axes& axes = {}, bool keepdim = false) {
  return at_once([&](const auto& v) { return skipgrad::all(v, axes, keepdim); }, x);
}

/// A copy of the entries from `start` up to `end` on an axis.
template <detail::IsTensor X>
auto slice(const X& x, int axis, Index start, Index end = std::numeric_limits<Index>::max()) {
  return at_once([&](const auto& v) { return skipgrad::slice(v, axis, start, end); }, x);
}

/// One index of an axis, which is dropped.
template <detail::IsTensor X>
auto select(const X& x, int axis, Index index) {
  return at_once([&](const auto& v) { return skipgrad::select(v, axis, index); }, x);
}

/// One size may be -1.
template <detail::IsTensor X>
auto reshape(const X& x, const Shape& shape) {
  return at_once([&](const auto& v) { return skipgrad::reshape(v, shape); }, x);
}

/// Adds an axis of size 1.
template <detail::IsTensor X>
auto unsqueeze(const X& x, int axis) {
  return at_once([&](const auto& v) { return skipgrad::unsqueeze(v, axis); }, x);
}

/// Drops an axis of size 1.
template <detail::IsTensor X>
auto squeeze(const X& x, int axis) {
  return at_once([&](const auto& v) { return skipgrad::squeeze(v, axis); }, x);
}

/// Swaps two axes.
template <detail::IsTensor X>
auto transpose(const X& x, int a = -2, int b = -1) {
  return at_once([&](const auto& v) { return skipgrad::transpose(v, a, b); }, x);
}

/// Axis i of the result is axis `order[i]`.
template <detail::IsTensor X>
auto permute(const X& x, const std::vector<int>& order) {
  return at_once([&](const auto& v) { return skipgrad::permute(v, order); }, x);
}

/// Joins along an axis.
template <detail::IsTensor X>
X concat(const std::vector<X>& parts, int axis = 0) {
  if (parts.empty()) detail::fail("concat", {"there is nothing to join."});
  const Shape& first = parts[0].shape();
  axis = first.resolve(axis, "concat");
  Index length = 0;
  for (const X& part : parts) {
    if (part.shape().rank() != first.rank() || part.shape().without(axis) != first.without(axis))
      detail::fail("concat", {first, " and ", part.shape(), " differ outside axis ", axis, "."});
    length += part.shape()[axis];
  }
  return detail::interleave(parts, first.with(axis, length), axis);
}

/// Joins a list in braces along an axis.
template <detail::IsTensor X>
X concat(std::initializer_list<X> parts, int axis = 0) {
  return skipgrad::concat(std::vector(parts), axis);
}

/// Joins along a new axis.
template <detail::IsTensor X>
X stack(const std::vector<X>& parts, int axis = 0) {
  if (parts.empty()) detail::fail("stack", {"there is nothing to join."});
  const Shape& first = parts[0].shape();
  axis = (first + Shape{1}).resolve(axis, "stack");
  for (const X& part : parts) {
    if (part.shape() != first) detail::fail("stack", {"the shapes ", first, " and ", part.shape(), " differ."});
  }
  return detail::interleave(parts, first.before(axis) + Shape{std::ssize(parts)} + first.from(axis), axis);
}

/// Joins a list in braces along a new axis.
template <detail::IsTensor X>
X stack(std::initializer_list<X> parts, int axis = 0) {
  return skipgrad::stack(std::vector(parts), axis);
}

/// Converts each entry. To int it truncates, and one that does not fit is an error.
template <detail::Element To, detail::IsTensor X>
Tensor<To> cast(const X& x) {
  return detail::map_entries([](const auto& v) { return skipgrad::cast<To>(v); }, x);
}

/// Picks from `yes` or `no`. The condition is a scalar or has the result's rank.
template <class A, class B>
  requires detail::TensorOperands<A, B>
auto where(const Tensor<bool>& condition, const A& yes, const B& no) {
  return detail::combine([&](const auto& x, const auto& y) { return skipgrad::where(constant(condition), x, y); }, yes,
                         no);
}

/// Whether the shapes are equal, and `|a - b| <= atol + rtol * |b|` everywhere. NaN is close to nothing, and an
/// infinity to itself alone.
template <detail::IsTensor X>
bool allclose(const X& a, const X& b, double rtol = 1e-5, double atol = 1e-8) {
  const auto are_close = [=](const auto& first, const auto& second) {
    const Var<double> x = skipgrad::cast<double>(first);
    const Var<double> y = skipgrad::cast<double>(second);
    return all(x == y || (abs(x - y) <= atol + rtol * abs(y) && abs(y) < std::numeric_limits<double>::infinity()));
  };
  return a.shape() == b.shape() && at_once(are_close, a, b).item();
}

}  // namespace skipgrad
