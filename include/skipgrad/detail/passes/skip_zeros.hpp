#pragma once

// Lets a product with a carry, and its weight's gradient, skip the rows that are still zero.

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

inline void skip_zeros(Compilation& compilation) {
  rewrite(compilation, [](Value value) {
    if (precision_of(value)) return;
    const auto reads_carry = [&](int input) { return data_of(value.input(input)).is<LoadCarry>(); };
    if (value.is<WeightGradient>() && reads_carry(1)) graph().node(value).op = WeightGradient{.skips_zeros = true};
    if (value.is<Matmul>() && reads_carry(0)) {
      Matmul op = value.as<Matmul>();
      op.skips_zeros = true;
      graph().node(value).op = op;
    }
  });
}

}  // namespace skipgrad::detail
