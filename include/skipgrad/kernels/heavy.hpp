#pragma once

#include "skipgrad/kernels/lstm.hpp"
#include "skipgrad/kernels/outer.hpp"

namespace skipgrad::detail {

/// The kernels that are slowest to compile. Ops are untyped, so naming these would compile them for both float and
/// double. They call them through this table instead, which only a program's own use of a Var<T> brings in.
template <class T>
struct HeavyKernels {
  decltype(&detail::multiply<T>) multiply;
  decltype(&detail::sum_outer_products<T>) sum_outer_products;
  decltype(&detail::pack<T>) pack;
  decltype(&detail::pack_transposed<T>) pack_transposed;
  decltype(&detail::lstm_forward<T>) lstm_forward;
  decltype(&detail::lstm_backward<T>) lstm_backward;
};

template <class T>
inline constexpr HeavyKernels<T> kHeavyKernels{multiply<T>,        sum_outer_products<T>, pack<T>,
                                               pack_transposed<T>, lstm_forward<T>,       lstm_backward<T>};

/// Null for a type that a graph does not use.
using HeavyKernelsByType = std::pair<const HeavyKernels<float>*, const HeavyKernels<double>*>;

}  // namespace skipgrad::detail
