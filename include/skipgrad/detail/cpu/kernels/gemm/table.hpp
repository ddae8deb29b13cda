#pragma once

// The GEMM kernels of one precision.

#include "skipgrad/detail/cpu/kernels/gemm/outer.hpp"

namespace skipgrad::detail {

template <class T>
struct GemmKernels {
  typename kernel::multiply_key<T>::Type multiply;
  typename kernel::sum_outer_products_key<T>::Type sum_outer_products;
  typename kernel::to_panels_key<T>::Type to_panels;
  typename kernel::transposed_to_panels_key<T>::Type transposed_to_panels;
  // Only a mixed precision sets these.
  Index (*stored_depth)(Index) = nullptr;                          // the words that a column of panels takes
  void (*multiply_tile)(const Product<T>&, Lookahead&) = nullptr;  // for attention
  // Only narrow weights set these, for a row of an embedding table of so many entries.
  Index (*row_words)(Index) = nullptr;
  void (*narrow_row)(const T* from, Index, T* to) = nullptr;
  void (*widen_row)(const T* from, Index, T* to) = nullptr;
  bool multiplies_integers = false;

  Index words_for(Index depth) const { return stored_depth ? stored_depth(depth) : depth; }
};

template <class T>
const GemmKernels<T>& full_precision_kernels() {
  static const GemmKernels<T> table{kernel::multiply<T>, kernel::sum_outer_products<T>, kernel::to_panels<T>,
                                    kernel::transposed_to_panels<T>};
  return table;
}

}  // namespace skipgrad::detail
