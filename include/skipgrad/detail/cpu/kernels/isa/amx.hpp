#pragma once

// The instructions of Intel's AMX. Each of its eight registers holds a tile: as many vectors as a
// vector has lanes.

#include <array>
#include <cstdint>
#include <cstring>

#include "skipgrad/detail/cpu/kernels/isa/bf16.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

#if defined(__AVX512BW__)

struct ProcessorUnit : ProcessorPairs {
  /// The tiles' shapes belong to the thread, and other libraries set them too. Reading them is the cheaper.
  static void prepare() {
    // Palette 1; then, from byte 16, each register's bytes in a row; and, from byte 48, its rows.
    const LaneWords wanted{1, 0, 0, 0, 0x400040,   0x400040,   0x400040, 0x400040,
                           0, 0, 0, 0, 0x10101010, 0x10101010, 0,        0};
    LaneWords shapes;
    asm volatile("sttilecfg %0" : "=m"(shapes));
    if (_mm512_cmpneq_epi32_mask(same_bits<__m512i>(shapes), same_bits<__m512i>(wanted)) != 0)
      asm volatile("ldtilecfg %0" : : "m"(wanted));
  }

  template <int Tile>
  [[gnu::always_inline]] static void clear() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  [[gnu::always_inline]] static void load(const float* from, Index stride) {
    asm volatile("tileloadd (%1,%2,4), %%tmm%c0" : : "i"(Tile), "r"(from), "r"(stride) : "memory");
  }

  template <int Tile>
  [[gnu::always_inline]] static void store(float* to, Index stride) {  // NOLINT(readability-non-const-parameter)
    asm volatile("tilestored %%tmm%c0, (%1,%2,4)" : : "i"(Tile), "r"(to), "r"(stride) : "memory");
  }

  /// Sums += Left x Right, where those two hold pairs.
  template <int Sums, int Left, int Right>
  [[gnu::always_inline]] static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
};

#else

using ProcessorUnit = void;

#endif

}  // namespace skipgrad::detail::SKIPGRAD_SET
