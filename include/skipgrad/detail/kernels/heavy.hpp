#pragma once

#include "skipgrad/detail/kernels/lstm.hpp"
#include "skipgrad/detail/kernels/outer.hpp"

namespace skipgrad::detail {

/// The kernels that are slowest to compile. Ops are untyped, so naming these would compile them for both float and
/// double. They call them through this table instead, which only a program's own use of a Var<T> brings in.
template <class T>
struct HeavyKernels {
  typename kernel::multiply_key<T>::Type multiply;
  typename kernel::sum_outer_products_key<T>::Type sum_outer_products;
  typename kernel::to_panels_key<T>::Type to_panels;
  typename kernel::transposed_to_panels_key<T>::Type transposed_to_panels;
  typename kernel::lstm_forward_key<T>::Type lstm_forward;
  typename kernel::lstm_backward_key<T>::Type lstm_backward;

  static HeavyKernels chosen() {
    return {kernel::multiply<T>,     kernel::sum_outer_products<T>,
            kernel::to_panels<T>,    kernel::transposed_to_panels<T>,
            kernel::lstm_forward<T>, kernel::lstm_backward<T>};
  }
};

/// All null for a type that a graph does not use.
using HeavyKernelsByType = std::pair<HeavyKernels<float>, HeavyKernels<double>>;

}  // namespace skipgrad::detail
