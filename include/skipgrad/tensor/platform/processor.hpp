#pragma once

// What the processor can do. It is asked directly, as clang-cl does not link the run-time library that would know.

#include <array>
#include <cerrno>

#include "skipgrad/tensor/config.hpp"

#if SKIPGRAD_DEFINITIONS && defined(__x86_64__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#elif SKIPGRAD_DEFINITIONS && defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif SKIPGRAD_DEFINITIONS && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace skipgrad::detail::platform {

/// The vector instructions count only if the operating system saves their registers.
struct Processor {
  bool avx2 = false;          // and FMA
  bool avx512 = false;        // F, CD, DQ, BW and VL
  bool bf16 = false;          // dot products of pairs: AVX-512's, or ARM's
  bool amx = false;           // the matrix unit, with bf16
  bool saves_amx = false;     // the system saves that unit's registers
  bool vnni = false;          // dot products of bytes, with AVX-512
  bool avx_vnni = false;      // the same with AVX2
  bool dot_products = false;  // the same on ARM
  bool is_amd = false;
  bool is_zen4 = false;
};

const Processor& processor();

/// Linux lets a process use the matrix unit only once it has asked, as its signals then need more stack. Returns null
/// if it may, and else the reason.
const char* claim_matrix_unit();

inline const char* why_amx_was_refused(int error) {
  if (error == ENOSPC)
    return "the system refused AMX, as a thread's signal stack is too small: give sigaltstack sysconf(_SC_SIGSTKSZ) "
           "bytes";
  return "the system refused AMX: a sandbox may block arch_prctl, or Linux is older than 5.16";
}

#if SKIPGRAD_DEFINITIONS

#if defined(__x86_64__)
struct CpuidWords {
  unsigned eax, ebx, ecx, edx;
};

/// Zeros for a leaf that the processor lacks. <cpuid.h> would clash with Windows' <intrin.h>.
inline CpuidWords ask_cpuid(unsigned leaf, unsigned part) {
  CpuidWords words{};
  if (leaf > 0 && leaf > ask_cpuid(0, 0).eax) return words;
  asm("cpuid" : "=a"(words.eax), "=b"(words.ebx), "=c"(words.ecx), "=d"(words.edx) : "a"(leaf), "c"(part));
  return words;
}
#endif

SKIPGRAD_API Processor ask_processor() {
  Processor found;
#if defined(__x86_64__)
  constexpr unsigned kFmaXsaveAndAvx = 1U << 12U | 1U << 27U | 1U << 28U;
  constexpr unsigned kAvx2 = 1U << 5U;
  constexpr unsigned kAvx512 = 1U << 16U | 1U << 17U | 1U << 28U | 1U << 30U | 1U << 31U;  // F, DQ, CD, BW and VL
  constexpr unsigned kAvx512Bf16 = 1U << 5U;
  constexpr unsigned kAvx512Vnni = 1U << 11U;
  constexpr unsigned kAvxVnni = 1U << 4U;
  constexpr unsigned kAmxBf16AndTiles = 1U << 22U | 1U << 24U;
  constexpr unsigned kVp2Intersect = 1U << 8U;
  constexpr unsigned kAmdSignature = 0x68747541;  // "Auth"
  const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  if (!has(ask_cpuid(1, 0).ecx, kFmaXsaveAndAvx)) return found;
  unsigned saved = 0;
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const CpuidWords features = ask_cpuid(7, 0);
  found.avx2 = has(saved, 0x6) && has(features.ebx, kAvx2);
  found.avx512 = found.avx2 && has(saved, 0xE6) && has(features.ebx, kAvx512);
  found.bf16 = found.avx512 && has(ask_cpuid(7, 1).eax, kAvx512Bf16);
  found.vnni = found.avx512 && has(features.ecx, kAvx512Vnni);
  found.avx_vnni = found.avx2 && has(ask_cpuid(7, 1).eax, kAvxVnni);
  found.amx = found.bf16 && has(features.edx, kAmxBf16AndTiles);
  found.saves_amx = has(saved, 0x60000);
  found.is_amd = ask_cpuid(0, 0).ebx == kAmdSignature;
  found.is_zen4 = found.avx512 && found.is_amd && !has(features.edx, kVp2Intersect);  // its successor has that
#elif defined(__aarch64__) && defined(__linux__)
  found.bf16 = (getauxval(AT_HWCAP2) & 1U << 14U) != 0;
  found.dot_products = (getauxval(AT_HWCAP) & 1U << 20U) != 0;
#elif defined(__APPLE__)
  const auto has = [](const char* feature) {
    int flag = 0;
    std::size_t size = sizeof(flag);
    return sysctlbyname(feature, &flag, &size, nullptr, 0) == 0 && flag != 0;
  };
  found.bf16 = has("hw.optional.arm.FEAT_BF16");
  found.dot_products = has("hw.optional.arm.FEAT_DotProd");
#endif
  return found;
}

SKIPGRAD_API const Processor& processor() {
  static const Processor found = ask_processor();
  return found;
}

SKIPGRAD_API const char* claim_matrix_unit() {
  if (!processor().amx) return "this processor has no AMX";
  if (!processor().saves_amx) return "the system has not enabled AMX, which Linux does from 5.16 on";
#if defined(__x86_64__) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0 ? nullptr : why_amx_was_refused(errno);
#else
  return "AMX is used only on Linux";
#endif
}
#endif

}  // namespace skipgrad::detail::platform
