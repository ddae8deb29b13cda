#pragma once

// The kernel of a product in which each row is a whole matrix.

#include "skipgrad/detail/cpu/kernels/gemm/small_products.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/product/small_matmul.hpp"

namespace skipgrad::detail {

struct SmallMatmulKernel : SmallMatmul {
  std::array<Index, 3> steps{};  // by input: the entries from one matrix to the next
  bool has_addend;
  /// Vectors run along the result's rows. A column has the same entries as its transpose, so that is computed instead.
  bool is_turned;

  [[gnu::cold]] explicit SmallMatmulKernel(Value result)
      : SmallMatmul(result.as<SmallMatmul>()), has_addend(result.input_count() > kAddend), is_turned(columns == 1) {
    for (int i = 0; i < result.input_count(); ++i)
      steps[i] = result.node().read(i) == Read::rows ? row_size(result, i) : 0;
    if (!is_turned) return;
    std::swap(height, columns);
    transposes_left = !std::exchange(transposes_right, !transposes_left);
  }

  Cost cost(Value /*result*/) const { return {.flops = 2 * height * depth * columns}; }

  Execution execution(Value /*result*/) const {
    return {.scratch = small_products_scratch(height, depth, columns), .overwrites = steps[kAddend] > 0 ? kAddend : -1};
  }

  template <class T>
  void run(const Call& call) const {
    const Input left = is_turned ? kRight : kLeft;
    const Input right = is_turned ? kLeft : kRight;
    kernel::multiply_small<T>({.count = call.rows,
                               .height = height,
                               .depth = depth,
                               .columns = columns,
                               .left = {call.in<T>(left), steps[left], transposes_left},
                               .right = {call.in<T>(right), steps[right], transposes_right},
                               .addend = {has_addend ? call.in<T>(kAddend) : nullptr, steps[kAddend], false},
                               .out = call.out<T>()},
                              call.scratch<T>());
  }
};
SmallMatmulKernel kernel_for(const SmallMatmul&);

}  // namespace skipgrad::detail
