#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "skipgrad/tensor/error.hpp"

namespace skipgrad {

/// The type of sizes and positions.
using Index = std::int64_t;

/// The sizes of up to eight axes. Stored inline, so a call can compare shapes without allocating.
class Shape {
 public:
  /// The most axes that a shape can have.
  static constexpr int kMaxRank = 8;

  Shape() = default;
  /// The size of each axis. None may be negative.
  SKIPGRAD_NOINLINE Shape(std::initializer_list<Index> sizes) {
    for (const Index size : sizes) push_back(size);
  }

  /// The number of axes.
  int rank() const { return rank_; }
  /// The first axis's size.
  const Index* begin() const { return sizes_.data(); }
  /// Past the last axis's size.
  const Index* end() const { return sizes_.data() + rank_; }

  /// A negative axis counts from the end.
  Index operator[](int axis) const { return sizes_[resolve(axis, "shape")]; }

  /// The number of elements. Throws if a size is negative or the product could not be addressed.
  SKIPGRAD_NOINLINE Index size() const {
    constexpr Index kLimit = Index{1} << 56;
    Index product = 1;
    bool empty = false;
    for (const Index size : *this) {
      if (size < 0) detail::fail("shape", {*this, " has a negative size."});
      empty = empty || size == 0;
      if (__builtin_mul_overflow(product, std::max<Index>(size, 1), &product) || product > kLimit) {
        detail::fail("shape", {"the number of elements of ", *this, " overflows."});
      }
    }
    return empty ? 0 : product;
  }

  /// Adds a last axis.
  SKIPGRAD_NOINLINE void push_back(Index size) {
    if (rank_ == kMaxRank) detail::fail("shape", {*this, " can take no more axes: the limit is ", kMaxRank, "."});
    sizes_[rank_++] = size;
  }

  /// The axes before `axis`, and those from it on.
  SKIPGRAD_NOINLINE Shape before(int axis) const {
    Shape out;
    for (int i = 0; i < std::min(axis, rank_); ++i) out.push_back(sizes_[i]);
    return out;
  }
  /// This axis and those after it.
  SKIPGRAD_NOINLINE Shape from(int axis) const {
    Shape out;
    for (int i = axis; i < rank_; ++i) out.push_back(sizes_[i]);
    return out;
  }

  /// Copies with one axis resized, added or removed.
  SKIPGRAD_NOINLINE Shape with(int axis, Index size) const {
    Shape out = *this;
    out.sizes_[resolve(axis, "shape")] = size;
    return out;
  }
  /// With a new axis before this one.
  SKIPGRAD_NOINLINE Shape inserted(int axis, Index size) const { return before(axis) + Shape{size} + from(axis); }
  /// With this axis removed.
  SKIPGRAD_NOINLINE Shape without(int axis) const {
    axis = resolve(axis, "shape");
    return before(axis) + from(axis + 1);
  }

  /// `axis` counted from the front. `op` names the caller in the error.
  SKIPGRAD_NOINLINE int resolve(int axis, const char* op) const {
    if (axis < -rank_ || axis >= rank_) detail::fail(op, {*this, " has no axis ", axis, "."});
    return axis < 0 ? axis + rank_ : axis;
  }

  /// The axes of both, in order.
  SKIPGRAD_NOINLINE friend Shape operator+(Shape front, const Shape& back) {
    for (const Index size : back) front.push_back(size);
    return front;
  }
  friend bool operator==(const Shape&, const Shape&) = default;

  /// As in "[2, 3]".
  SKIPGRAD_NOINLINE friend std::string to_string(const Shape& shape) {
    std::string out = "[";
    for (const Index size : shape) out += detail::join({out.size() > 1 ? ", " : "", size});
    return out + "]";
  }

 private:
  std::array<Index, kMaxRank> sizes_{};  // zero from rank_ on
  int rank_ = 0;
};

namespace detail {

struct Range {
  Index begin = 0;
  Index end = 0;
  Index size() const { return end - begin; }
};

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

/// The size of an axis when missing trailing axes count as 1, which is how masks align.
inline Index extent(const Shape& shape, int axis) { return axis < shape.rank() ? shape.begin()[axis] : 1; }

SKIPGRAD_NOINLINE inline Shape padded(Shape shape, int rank) {
  while (shape.rank() < rank) shape.push_back(1);
  return shape;
}

SKIPGRAD_NOINLINE inline Shape trimmed(const Shape& shape) {
  int rank = shape.rank();
  while (rank > 0 && extent(shape, rank - 1) == 1) --rank;
  return shape.before(rank);
}

/// Whether `lesser`, aligned on the left, broadcasts to `large`.
SKIPGRAD_NOINLINE inline bool fits_left(const Shape& lesser, const Shape& large) {
  for (int axis = 0; axis < lesser.rank(); ++axis) {
    if (lesser[axis] != 1 && lesser[axis] != extent(large, axis)) return false;
  }
  return lesser.rank() <= large.rank();
}

/// Row-major strides in elements, with 0 on axes of size 1 so that they broadcast.
SKIPGRAD_NOINLINE inline Shape strides_of(const Shape& shape) {
  Shape strides;
  for (int axis = 0; axis < shape.rank(); ++axis) strides.push_back(shape[axis] == 1 ? 0 : shape.from(axis + 1).size());
  return strides;
}

/// NumPy's broadcast of two shapes.
SKIPGRAD_NOINLINE inline Shape broadcast(const char* op, const Shape& a, const Shape& b) {
  Shape out;
  for (int axis = -std::max(a.rank(), b.rank()); axis < 0; ++axis) {
    const Index left = -axis <= a.rank() ? a[axis] : 1;
    const Index right = -axis <= b.rank() ? b[axis] : 1;
    if (left != right && left != 1 && right != 1) {
      fail(op, {a, " and ", b, " do not broadcast: sizes ", left, " and ", right, " differ, on axis ", axis,
                ". Shapes align on the right; use unsqueeze to add an axis."});
    }
    out.push_back(left == 1 ? right : left);
  }
  return out;
}

}  // namespace detail
}  // namespace skipgrad
