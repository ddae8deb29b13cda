#pragma once

// bfloat16: the upper half of a float. The processors that multiply it take pairs, two to a lane.

#include <array>
#include <cstdint>

#include "skipgrad/detail/cpu/kernels/isa/simd.hpp"

namespace skipgrad::detail {

namespace SKIPGRAD_SET {

using Floats = Vec<float>;
using LaneWords [[gnu::vector_size(sizeof(Floats))]] = std::uint32_t;
using LaneHalves [[gnu::vector_size(sizeof(Floats) / 2)]] = std::uint16_t;

/// To the nearest, and of two to the even one, with 0 in the lower half of each lane. A NaN stays one.
[[gnu::always_inline]] inline LaneWords rounded_to_bf16(Floats x) {
  const auto bits = same_bits<LaneWords>(x);
  const auto is_nan = same_bits<LaneWords>((bits & 0x7FFFFFFFU) > 0x7F800000U);
  return ((is_nan & (bits | 0x400000U)) | (~is_nan & (bits + 0x7FFFU + (bits >> 16U & 1U)))) & 0xFFFF0000U;
}

/// Makes pairs with integer instructions. A pair travels as a float, and its first entry is the lower half.
struct PlainPairs {
  /// Lane i has first[i] and second[i].
  [[gnu::always_inline]] static Floats across(Floats first, Floats second) {
    return same_bits<Floats>(rounded_to_bf16(first) >> 16U | rounded_to_bf16(second));
  }

  /// The entries of both in order, two to a lane.
  [[gnu::always_inline]] static Floats along(Floats front, Floats back) {
    return same_bits<Floats>(std::array{__builtin_convertvector(rounded_to_bf16(front) >> 16U, LaneHalves),
                                        __builtin_convertvector(rounded_to_bf16(back) >> 16U, LaneHalves)});
  }
};

// The instructions are written as assembly, so that no build needs a flag for them. Only a processor that has them
// gets here.
#if defined(__AVX512BW__)

struct ProcessorPairs {
  [[gnu::always_inline]] static Floats along(Floats front, Floats back) {
    Floats pairs;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs.data) : "v"(front.data), "v"(back.data));
    return pairs;
  }

  [[gnu::always_inline]] static Floats across(Floats first, Floats second) {
    const __m512i halves =
        same_bits<__m512i>(LaneWords{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001U + 0x100000U);
    return same_bits<Floats>(_mm512_permutexvar_epi16(halves, same_bits<__m512i>(along(first, second))));
  }

  /// Adds both products of each lane's pairs.
  [[gnu::always_inline]] static Floats add_product(Floats a, Floats b, Floats sums) {
    __m512 total = sums;
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a.data), "v"(b.data));
    return total;
  }
};

#elif defined(__aarch64__)

// Clang 16 does not know the extension by name, but has it in ARMv8.6, and forgets the directive after the statement. A
// target attribute would keep the function from being inlined into the tiles.
#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
#define SKIPGRAD_ALLOW_BF16 ""
#elif defined(__clang__)
#define SKIPGRAD_ALLOW_BF16 ".arch armv8.6-a+simd+fp\n\t"
#else
#define SKIPGRAD_ALLOW_BF16 ".arch_extension bf16\n\t"
#endif

struct ProcessorPairs : PlainPairs {
  /// Adds both products of each lane's pairs.
  [[gnu::always_inline]] static Floats add_product(Floats a, Floats b, Floats sums) {
    float32x4_t total = sums;
    asm(SKIPGRAD_ALLOW_BF16 "bfdot %0.4s, %1.8h, %2.8h" : "+w"(total) : "w"(a.data), "w"(b.data));
    return total;
  }
};

#else

using ProcessorPairs = void;

#endif

}  // namespace SKIPGRAD_SET
}  // namespace skipgrad::detail
