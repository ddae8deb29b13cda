#pragma once

// Scans of an array: whether it is all finite, and what zeros it holds.

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail {

namespace SKIPGRAD_SET {

template <class T>
bool are_finite(const T* data, Index count) {
  Vec<T> bits(T{0});  // zeros of either sign, until a NaN joins them
  for_lanes_peeled<T>(count, [&](Lanes<T> lanes) { bits = bits | lanes.load(data) * T{0}; });
  return xsimd::all(bits == Vec<T>(T{0}));
}

/// The number of zeros that the data starts with.
template <class T>
SKIPGRAD_NOINLINE Index leading_zeros(const T* data, Index count) {
  Index at = 0;
  while (at + kLanes<T> <= count && xsimd::all(Vec<T>::load_unaligned(data + at) == Vec<T>(T{0}))) at += kLanes<T>;
  while (at < count && data[at] == 0) ++at;
  return at;
}

template <class T>
bool has_minus_zero(const T* data, Index count) {
  Vec<T> signs(T{0});  // of the zeros
  for_lanes_peeled<T>(count, [&](Lanes<T> lanes) {
    const Vec<T> entries = lanes.load(data);
    signs = signs | xsimd::select(entries == Vec<T>(T{0}), entries, Vec<T>(T{0}));
  });
  return xsimd::any((signs | Vec<T>(T{1})) < Vec<T>(T{0}));
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(are_finite);
SKIPGRAD_KERNEL(leading_zeros);
SKIPGRAD_KERNEL(has_minus_zero);

SKIPGRAD_NOINLINE inline bool all_finite(DType dtype, const void* data, Index count) {
  return !is_real(dtype) ||
         with_real(dtype, [&]<class T>(T) { return kernel::are_finite<T>(static_cast<const T*>(data), count); });
}

}  // namespace skipgrad::detail
