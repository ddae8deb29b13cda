#pragma once

// The kernels of the random ops.

#include "skipgrad/detail/cpu/kernels/rows/dropout.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/entrywise/random.hpp"

namespace skipgrad::detail {

inline std::uint64_t key_of_row(const DrawKey& keys, const Call& call, Index step, Index row) {
  std::uint64_t key = mix(call.random_key, keys.op);
  for (const Index steps : keys.loops) {
    key = mix(key, step % steps);
    step /= steps;
  }
  for (const Index* size = keys.rows.end(); size != keys.rows.begin(); row /= *size) key = mix(key, row % *--size);
  return key;
}

struct DrawKernel : Draw {
  static Cost cost(Value result) { return {.effort = 200 * row_size(result)}; }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    call.for_each_row([&](Index i, Index step, Index row) {
      const std::uint64_t key = key_of_row(keys, call, step, row);
      for (Index j = 0; j < width; ++j)
        call.out<T>()[i * width + j] =
            normal ? static_cast<T>(standard_normal(mix(key, j))) : unit_interval<T>(mix(key, j));
    });
  }
};
DrawKernel kernel_for(const Draw&);

struct DropoutKernel : Dropout {
  static Cost cost(Value result) { return {.flops = row_size(result), .effort = 30 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  void run(const Call& call) const {
    const Dropping<T> dropping(*call.in<T>(1));
    const Index width = call.out_row().size;
    call.for_each_row([&](Index i, Index step, Index row) {
      kernel::drop_row<T>(dropping, key_of_row(keys, call, step, row), call.in<T>(0) + i * width, width,
                          call.out<T>() + i * width);
    });
  }
};
DropoutKernel kernel_for(const Dropout&);

}  // namespace skipgrad::detail
