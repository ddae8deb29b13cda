#pragma once

#include "skipgrad/kernels/simd.hpp"

namespace skipgrad::detail {

[[gnu::noinline]] inline bool all_finite(DType dtype, const void* data, Index count) {
  return !is_real(dtype) || with_real(dtype, [&]<class T>(T) {
    auto bad = Vec<T>(T{0}) != Vec<T>(T{0});
    for_lanes<T>(count, [&](Lanes<T> lanes) {
      const Vec<T> zero_or_nan = lanes.load(static_cast<const T*>(data)) * T{0};
      bad = bad | ~(zero_or_nan == Vec<T>(T{0}));
    });
    return !xsimd::any(bad);
  });
}

/// The number of zeros that the data starts with.
template <class T>
[[gnu::noinline]] Index leading_zeros(const T* data, Index count) {
  Index at = 0;
  while (at + kLanes<T> <= count && xsimd::all(Vec<T>::load_unaligned(data + at) == Vec<T>(T{0}))) at += kLanes<T>;
  while (at < count && data[at] == 0) ++at;
  return at;
}

}  // namespace skipgrad::detail
