#pragma once

#include <cstdint>

#include "skipgrad/tensor/dtype.hpp"

namespace skipgrad::detail {

/// Numbers a node, or a loop, of the open graph.
using Id = std::int32_t;
inline constexpr Id kNoId = -1;

struct Node;

/// A bool node of the open graph, read as aligned with the left of whatever it masks. Masks are built by
/// graph/mask.hpp in a canonical form, so that equal ids are the usual way to find equal masks.
struct Mask {
  Id id = 1;
  friend bool operator==(Mask, Mask) = default;
};
inline constexpr Mask kNone{0};
inline constexpr Mask kAll{1};

/// An untyped node of the open graph. Its dead entries hold arbitrary bits.
struct Value {
  Id id = kNoId;

  explicit operator bool() const { return id != kNoId; }
  friend bool operator==(Value, Value) = default;

  const Node& node() const;
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  DType dtype() const;
  Mask live() const;
  Id frame() const;
  Value input(int index) const;
  int input_count() const;
};

}  // namespace skipgrad::detail
