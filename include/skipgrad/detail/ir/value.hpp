#pragma once

#include <cstdint>

#include "skipgrad/runtime/list.hpp"
#include "skipgrad/tensor/dtype.hpp"

namespace skipgrad::detail {

/// Numbers a value, a node or a loop of the open graph.
using Id = std::int32_t;
inline constexpr Id kNoId = -1;

struct Node;

/// A bool value of the open graph, read as aligned with the left of whatever it masks. Masks are built by
/// ir/mask.hpp in a canonical form, so that equal ids are the usual way to find equal masks.
struct Mask {
  Id id = 1;
  friend bool operator==(Mask, Mask) = default;
};
inline constexpr Mask kNone{0};
inline constexpr Mask kAll{1};

/// Ways in which a value or a mask can vary, as bits: one for each axis, and above those one for each depth of loop.
using Variation = std::uint64_t;

constexpr Variation along_axis(int axis) { return Variation{1} << axis; }

/// The axes from `axes.begin` up to `axes.end`.
constexpr Variation along_axes(Range axes) { return (Variation{1} << axes.end) - (Variation{1} << axes.begin); }

/// Names a parameter or a state: its position in Graph::slots.
struct SlotId {
  Id index = kNoId;
};

struct Type {
  Shape shape{};  // at one step
  DType dtype = DType::boolean;
};

/// One result of a node of the open graph. Its dead entries hold arbitrary bits.
struct Value {
  Id id = kNoId;

  explicit operator bool() const { return id != kNoId; }
  friend bool operator==(Value, Value) = default;

  SKIPGRAD_NO_DANGLING const Node& node() const;
  int index() const;  // among the node's results
  SKIPGRAD_NO_DANGLING const Type& type() const;
  SKIPGRAD_NO_DANGLING const Shape& shape() const;
  int rank() const;
  DType dtype() const;
  Index bytes() const;

  // These are the node's.
  Mask live() const;
  Id frame() const;
  Value input(int index) const;
  int input_count() const;
  Value result(int index) const;

  /// Whether it is the first result of a node of this kind.
  template <class Kind>
  bool is() const;

  /// The attributes of a node that `is` of this kind.
  template <class Kind>
  SKIPGRAD_NO_DANGLING const Kind& as() const;
};

/// Of an op or a gradient rule that a user writes.
inline constexpr int kMostCustomInputs = 7;

/// How a weight is stored: as [depth, columns], or like PyTorch's as [columns, depth].
enum class Stored : bool { plain, transposed };
constexpr const char* names_of(Stored /*any*/) { return "plain transposed"; }

}  // namespace skipgrad::detail
