#pragma once

// The kernels of recurrences within rows. Their states are doubles.

#include <cmath>

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/reduction/recurrence.hpp"

namespace skipgrad::detail {

struct LinearRecurrenceKernel : LinearRecurrence {
  static Cost cost(Value result) { return {.flops = 2 * row_size(result)}; }

  template <class T>
  void run(const Call& call) const {
    const Index length = call.out_row().size;
    const Index onward = backwards ? -1 : 1;
    for (Index row = 0; row < call.rows; ++row) {
      double state = 0;
      for (Index done = 0, at = row * length + (backwards ? length - 1 : 0); done < length; ++done, at += onward) {
        call.out<T>()[at] = static_cast<T>(state);
        state = call.in<T>(0)[at] * state + call.in<T>(1)[at];
      }
    }
  }
};
LinearRecurrenceKernel kernel_for(const LinearRecurrence&);

struct LogSumExpBeforeKernel {
  static Cost cost(Value result) { return {.flops = row_size(result), .effort = 200 * row_size(result)}; }

  template <class T>
  static void run(const Call& call) {
    const Index length = call.out_row().size;
    for (Index first = 0; first < call.rows * length; first += length) {
      double top = kMinusInfinity<double>;
      double total = 0;  // of exp(entry - top)
      double state = top;
      for (Index at = first; at < first + length; ++at) {
        const double entry = call.in<T>(0)[at];
        call.out<T>()[at] = static_cast<T>(state);
        if (entry == kMinusInfinity<double>) continue;
        const double share = entry == top ? 1 : std::exp(-std::abs(entry - top));
        total = entry > top ? total * share + 1 : total + share;
        top = std::max(top, entry);
        state = top + std::log(total);
      }
    }
  }
};
LogSumExpBeforeKernel kernel_for(const LogSumExpBefore&);

}  // namespace skipgrad::detail
