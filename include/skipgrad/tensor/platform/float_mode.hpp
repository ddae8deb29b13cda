#pragma once

#include <cstdint>

#include "skipgrad/tensor/platform/intrinsics.hpp"

namespace skipgrad::detail {

/// Flushes denormals on this thread while it lives. Fading gradients would otherwise slow arithmetic many times over.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(mode()) { set_mode(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_mode(saved_); }

 private:
#if defined(__wasm__)  // it always keeps them
  static constexpr std::uint64_t kFlushBits = 0;
  static std::uint64_t mode() { return 0; }
  static void set_mode(std::uint64_t /*bits*/) {}
#elif defined(__SSE2__)
  // It flushes results, and reads denormals as zero. It also raises every exception's flag, as arithmetic that had to
  // raise one would stall a short call.
  static constexpr std::uint64_t kFlushBits = 0x807F;
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushBits = 1U << 24U;
  static std::uint64_t mode() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
#error "skipgrad runs on x86-64, AArch64 and WebAssembly"
#endif
  std::uint64_t saved_;
};

}  // namespace skipgrad::detail
