#pragma once

// Masks rely on NaN and infinity behaving as IEEE 754 says, and the vector maths on sums not being reordered.
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(__ASSOCIATIVE_MATH__)
#error "skipgrad needs IEEE arithmetic: build without -ffast-math, -Ofast, -ffinite-math-only and -fassociative-math"
#endif

#if defined(__wasm__) && !defined(__SSE2__)
#error "skipgrad needs WebAssembly's vectors: build with -msimd128 -msse2"
#endif
#if defined(__wasm__) && !defined(EIGEN_DONT_VECTORIZE)
#define EIGEN_DONT_VECTORIZE  // it would take the emulated SSE2 for real, and write assembly
#endif

// GCC 12 warns falsely inside its own AVX-512 header, unless its first inclusion is under these pragmas.
#if defined(__SSE2__)
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif
