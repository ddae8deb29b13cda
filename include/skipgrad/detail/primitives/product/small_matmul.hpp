#pragma once

// A product in which each row is a whole matrix. Only passes/find_small_products.hpp makes it, after the gradients.

#include "skipgrad/detail/ir/builder.hpp"

namespace skipgrad::detail {

/// No small product reads a matrix of more entries.
inline constexpr Index kLargestSmallMatrix = Index{128} * 128;

/// In each row, [height, depth] x [depth, columns], whatever axes the operands have. An operand that is read whole is
/// one matrix for all the rows. An outer product, whose depth is 1, may have an addend.
struct SmallMatmul {
  static constexpr const char* kName = "small_matmul";
  static constexpr Traits kTraits{.fuses = true};
  enum Input { kLeft, kRight, kAddend };

  Index height;
  Index depth;
  Index columns;
  bool transposes_left = false;
  bool transposes_right = false;
  SKIPGRAD_ATTRIBUTES(height, depth, columns, transposes_left, transposes_right)

  /// The entries of the largest of the three matrices.
  Index most_entries() const { return std::max({height * depth, depth * columns, height * columns}); }
};

inline bool is_outer_product(Value value) { return value.is<SmallMatmul>() && value.as<SmallMatmul>().depth == 1; }

}  // namespace skipgrad::detail
