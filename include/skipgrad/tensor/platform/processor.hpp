#pragma once

// What the processor can do. It is asked directly, as clang-cl does not link the run-time library that would know.

#include <array>

#include "skipgrad/tensor/config.hpp"

#if SKIPGRAD_DEFINITIONS && defined(__x86_64__)
#include <cpuid.h>
#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif
#elif SKIPGRAD_DEFINITIONS && defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif SKIPGRAD_DEFINITIONS && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace skipgrad::detail::platform {

/// Each counts only if the operating system saves its registers.
struct Processor {
  bool avx2 = false;    // and FMA
  bool avx512 = false;  // F, CD, DQ, BW and VL
  bool bf16 = false;    // dot products of pairs: AVX-512's, or ARM's
  bool amx = false;     // the matrix unit, with bf16
  bool is_amd = false;
  bool is_zen4 = false;
};

const Processor& processor();

/// Linux lets a process use the matrix unit only once it has asked, as its signals then need more stack.
bool claim_matrix_unit();

#if SKIPGRAD_DEFINITIONS
SKIPGRAD_FUNC Processor ask_processor() {
  Processor found;
#if defined(__x86_64__)
  const auto ask = [](unsigned leaf, unsigned part) {
    std::array<unsigned, 4> words{};  // eax, ebx, ecx, edx
    __get_cpuid_count(leaf, part, words.data(), &words[1], &words[2], &words[3]);
    return words;
  };
  const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  if (!has(ask(1, 0)[2], bit_OSXSAVE | bit_AVX | bit_FMA)) return found;
  unsigned saved = 0;
  asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const auto features = ask(7, 0);
  found.avx2 = has(saved, 0x6) && has(features[1], bit_AVX2);
  found.avx512 = found.avx2 && has(saved, 0xE6) &&
                 has(features[1], bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  found.bf16 = found.avx512 && has(ask(7, 1)[0], bit_AVX512BF16);
  found.amx = found.bf16 && has(saved, 0x60000) && has(features[3], 1U << 22U | 1U << 24U);
  found.is_amd = ask(0, 0)[1] == signature_AMD_ebx;
  found.is_zen4 = found.avx512 && found.is_amd && !has(features[3], 1U << 8U);  // its successor has VP2INTERSECT
#elif defined(__aarch64__) && defined(__linux__)
  found.bf16 = (getauxval(AT_HWCAP2) & 1U << 14U) != 0;
#elif defined(__APPLE__)
  int flag = 0;
  std::size_t size = sizeof(flag);
  found.bf16 = sysctlbyname("hw.optional.arm.FEAT_BF16", &flag, &size, nullptr, 0) == 0 && flag != 0;
#endif
  return found;
}

SKIPGRAD_INLINE const Processor& processor() {
  static const Processor found = ask_processor();
  return found;
}

SKIPGRAD_INLINE bool claim_matrix_unit() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return processor().amx && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}
#endif

}  // namespace skipgrad::detail::platform
