#pragma once

// The instructions that multiply four bytes by four others in each lane, and add the products to that lane's sum.
//
// Each way of doing so is a struct with `add(sums, weights, inputs)` and these constants:
//
//   kGroup          the terms that share a scale
//   kLargestWeight  in magnitude. An input's is always 127.
//   kOffset         what is added to a stored weight, as x86 wants one operand unsigned
//   kRows           of a tile, for which the registers suffice

#include "skipgrad/detail/cpu/kernels/isa/bf16.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

using LaneInts [[gnu::vector_size(sizeof(Floats))]] = std::int32_t;

// As with bf16, the optional instructions are written as assembly, and only a processor that has them gets here.
#if defined(__AVX2__)

/// VNNI.
struct ProcessorQuads {
  static constexpr Index kGroup = 128;
  static constexpr int kLargestWeight = 127;
  static constexpr int kOffset = 128;
  static constexpr int kRows = 6;

  static bool is_available() {
    return kLanes<float> == 16 ? platform::processor().vnni : platform::processor().avx_vnni;
  }

  [[gnu::always_inline]] static LaneInts add(LaneInts sums, LaneInts weights, LaneInts inputs) {
#if defined(__AVX512F__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(inputs));
#endif
    return sums;
  }
};

#elif defined(__aarch64__)

#if defined(__ARM_FEATURE_DOTPROD)
#define SKIPGRAD_ALLOW_DOTS ""
#elif defined(__clang__)
#define SKIPGRAD_ALLOW_DOTS ".arch armv8.4-a+dotprod+simd+fp\n\t"
#else
#define SKIPGRAD_ALLOW_DOTS ".arch_extension dotprod\n\t"
#endif

struct ProcessorQuads {
  static constexpr Index kGroup = 128;
  static constexpr int kLargestWeight = 127;
  static constexpr int kOffset = 0;
  static constexpr int kRows = 6;

  static bool is_available() { return platform::processor().dot_products; }

  [[gnu::always_inline]] static LaneInts add(LaneInts sums, LaneInts weights, LaneInts inputs) {
    asm(SKIPGRAD_ALLOW_DOTS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights), "w"(inputs));
    return sums;
  }
};

#else

using ProcessorQuads = void;

#endif

#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))

/// Without VNNI, two products are first added in 16 bits. Weights of 7 bits keep that sum from saturating, and smaller
/// groups win back some of the accuracy.
struct QuadsByPairs {
  static constexpr Index kGroup = 64;
  static constexpr int kLargestWeight = 63;
  static constexpr int kOffset = 64;
  static constexpr int kRows = 5;

  static bool is_available() { return true; }

  [[gnu::always_inline]] static LaneInts add(LaneInts sums, LaneInts weights, LaneInts inputs) {
#if defined(__AVX512F__)
    const __m512i pairs = _mm512_maddubs_epi16(same_bits<__m512i>(weights), same_bits<__m512i>(inputs));
    const auto quads = same_bits<LaneInts>(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#else
    const __m256i pairs = _mm256_maddubs_epi16(same_bits<__m256i>(weights), same_bits<__m256i>(inputs));
    const auto quads = same_bits<LaneInts>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#endif
    // As assembly, or the compiler would keep many products waiting in registers that the sums need.
    asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(quads));
    return sums;
  }
};

#else

using QuadsByPairs = void;

#endif

}  // namespace skipgrad::detail::SKIPGRAD_SET
