#pragma once

// Lets a product with a carry, and its weight's gradient, skip the rows that are still zero.
//
// Before:
//   loop 1 {steps=5}
//   %2 = argument : float[4, 3]
//   %3 = parameter{of=@0"w"} : float[3, 3]
//   %4 = open{stored_only=true}(lookup %2) : float[4, 3] {rows=1}
//   %5 = load(lookup %4) : float[4, 3] {rows=1 loop=1 store=%7}
//   %6 = matmul(%5, panels %3) : float[4, 3] {rows=1 loop=1}
//   %7 = store(lookup %4, unread %5, %6) : float[4, 3] {rows=1 loop=1}
//   %8 = close(%4, unread %7) : float[4, 3] {rows=1}
//   outputs {results=[%8]}
// After:
//   loop 1 {steps=5}
//   %2 = argument : float[4, 3]
//   %3 = parameter{of=@0"w"} : float[3, 3]
//   %4 = open{stored_only=true}(lookup %2) : float[4, 3] {rows=1}
//   %5 = load(lookup %4) : float[4, 3] {rows=1 loop=1 store=%7}
//   %6 = matmul{skips_zeros=true}(%5, panels %3) : float[4, 3] {rows=1 loop=1}
//   %7 = store(lookup %4, unread %5, %6) : float[4, 3] {rows=1 loop=1}
//   %8 = close(%4, unread %7) : float[4, 3] {rows=1}
//   outputs {results=[%8]}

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
