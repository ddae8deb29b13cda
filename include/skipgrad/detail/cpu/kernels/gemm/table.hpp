#pragma once

#include "skipgrad/detail/cpu/kernels/rows/lstm.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/outer.hpp"

namespace skipgrad::detail {

/// The kernels that are slowest to compile. Ops are untyped, so naming these would compile them for both float and
/// double. They call them through this table instead, which only a program's own use of a Var<T> brings in.
template <class T>
struct GemmKernels {
  typename kernel::multiply_key<T>::Type multiply;
  typename kernel::sum_outer_products_key<T>::Type sum_outer_products;
  typename kernel::to_panels_key<T>::Type to_panels;
  typename kernel::transposed_to_panels_key<T>::Type transposed_to_panels;
  typename kernel::lstm_forward_key<T>::Type lstm_forward;
  typename kernel::lstm_backward_key<T>::Type lstm_backward;
  // Only a narrower precision sets these.
  Index (*stored_depth)(Index) = nullptr;                          // the words that a column of panels takes
  void (*multiply_tile)(const Product<T>&, Lookahead&) = nullptr;  // for attention

  Index words_for(Index depth) const { return stored_depth ? stored_depth(depth) : depth; }

  static GemmKernels chosen() {
    return {kernel::multiply<T>,     kernel::sum_outer_products<T>,
            kernel::to_panels<T>,    kernel::transposed_to_panels<T>,
            kernel::lstm_forward<T>, kernel::lstm_backward<T>};
  }
};

/// All null for a type that a graph does not use.
using GemmTables = std::pair<GemmKernels<float>, GemmKernels<double>>;

/// A precision of products below float's. Each lives as long as the program.
struct MixedPrecision {
  const char* name;
  bool is_for_weights;  // it narrows only what is kept between calls
  bool is_available;    // on this processor
  GemmTables kernels;
  const char* obstacle = nullptr;  // why it is not available
};

}  // namespace skipgrad::detail
