#pragma once

#include <string>

namespace skipgrad {

/// The vector instructions that this build uses; and, if the processor has better ones, the flag that would use them.
inline std::string vector_instructions() {
#if defined(__aarch64__)
  return "NEON";
#elif defined(__AVX512F__)
  return "AVX-512";
#elif defined(__AVX2__) && defined(__FMA__)
  return __builtin_cpu_supports("avx512f") ? "AVX2 (this processor has AVX-512: add -march=native)" : "AVX2";
#else
#if defined(__AVX__)
  const std::string used = "AVX without FMA";
#else
  const std::string used = "SSE2";
#endif
  return __builtin_cpu_supports("fma") ? used + " (several times slower than this processor can be: add -march=native)"
                                       : used;
#endif
}

}  // namespace skipgrad
