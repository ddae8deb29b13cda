#pragma once

// The kernel of rotary position embeddings: it rotates pairs of each head's features.

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail {

struct Rotation {
  Index rows;
  Index width;
  Index pairs;  // in a head
  bool interleaved;
  bool backwards;
};

namespace SKIPGRAD_SET {

/// cosines, sines: [rows, pairs].
template <class T>
void rotate_rows(const Rotation& r, const T* in, const T* cosines, const T* sines, T* out) {
  const T sign = r.backwards ? -1 : 1;
  for (Index row = 0; row < r.rows; ++row, cosines += r.pairs, sines += r.pairs) {
    for (const T* end = in + r.width; in != end; in += 2 * r.pairs, out += 2 * r.pairs) {
      for (Index i = 0; r.interleaved && i < r.pairs; ++i) {
        const T a = in[2 * i];
        const T b = in[2 * i + 1];
        out[2 * i] = a * cosines[i] - b * (sign * sines[i]);
        out[2 * i + 1] = b * cosines[i] + a * (sign * sines[i]);
      }
      for_lanes<T>(r.interleaved ? 0 : r.pairs, [&](Lanes<T> lanes) {
        const Vec<T> a = lanes.load(in);
        const Vec<T> b = lanes.load(in + r.pairs);
        const Vec<T> sine = lanes.load(sines) * sign;
        lanes.store(out, a * lanes.load(cosines) - b * sine);
        lanes.store(out + r.pairs, b * lanes.load(cosines) + a * sine);
      });
    }
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(rotate_rows);

}  // namespace skipgrad::detail
