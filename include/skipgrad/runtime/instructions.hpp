#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

#include "skipgrad/tensor/error.hpp"
#include "skipgrad/tensor/platform/processor.hpp"

namespace skipgrad {

/// The vector instructions in use; and, if the processor has better ones, what keeps them from use.
std::string vector_instructions();

namespace detail {

enum class InstructionSet : std::uint8_t { sse2, avx, avx2, avx512, neon };

// The set that this unit is compiled for. It also names the namespace of the unit's kernels.
#if defined(SKIPGRAD_KERNEL_UNIT)
#define SKIPGRAD_SET SKIPGRAD_KERNEL_UNIT
#elif defined(__aarch64__)
#define SKIPGRAD_SET neon
#elif defined(__AVX512F__)
#define SKIPGRAD_SET avx512
#elif defined(__AVX2__) && defined(__FMA__)
#define SKIPGRAD_SET avx2
#elif defined(__AVX__)
#define SKIPGRAD_SET avx
#else
#define SKIPGRAD_SET sse2
#endif

/// The set whose kernels run. It never changes within a process.
InstructionSet instruction_set();

}  // namespace detail

#if SKIPGRAD_DEFINITIONS

namespace detail {

SKIPGRAD_API InstructionSet best_supported_set() {
#if defined(__aarch64__)
  return InstructionSet::neon;
#else
  const platform::Processor& has = platform::processor();
  if (has.avx512) return InstructionSet::avx512;
  if (has.avx2) return InstructionSet::avx2;
  return InstructionSet::sse2;
#endif
}

#if defined(SKIPGRAD_COMPILED)
SKIPGRAD_API InstructionSet choose_instruction_set() {
  const InstructionSet best = best_supported_set();
  const char* setting = std::getenv("SKIPGRAD_INSTRUCTIONS");
  const std::string_view most = setting ? setting : "";
  if (most.empty() || most == "avx512" || most == "neon") return best;
  if (most != "sse2" && most != "avx2")
    fail("SKIPGRAD_INSTRUCTIONS", {"\"", most, "\" is not one of sse2, avx2, avx512 and neon."});
  if (best == InstructionSet::neon) return best;
  return most == "sse2" || best == InstructionSet::sse2 ? InstructionSet::sse2 : InstructionSet::avx2;
}

SKIPGRAD_API InstructionSet instruction_set() {
  static const InstructionSet chosen = choose_instruction_set();
  return chosen;
}
#else
inline InstructionSet instruction_set() { return InstructionSet::SKIPGRAD_SET; }
#endif

}  // namespace detail

SKIPGRAD_API std::string vector_instructions() {
  constexpr std::array kNames{"SSE2", "AVX without FMA", "AVX2", "AVX-512", "NEON"};
  const auto used = static_cast<int>(detail::instruction_set());
  const auto best = static_cast<int>(detail::best_supported_set());
#if defined(SKIPGRAD_COMPILED)
  const char* reason = "SKIPGRAD_INSTRUCTIONS rules it out";
#else
  const char* reason = "add -march=native, or link skipgrad::compiled";
#endif
  if (used >= best) return kNames[used];
  return detail::join({kNames[used], " (this processor has ", kNames[best], ": ", reason, ")"});
}

#endif

}  // namespace skipgrad
