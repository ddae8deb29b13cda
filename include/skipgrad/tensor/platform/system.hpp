#pragma once

// Processes, cores and pages.

#include <algorithm>
#include <cstdint>
#include <thread>

#include "skipgrad/tensor/bytes.hpp"
#include "skipgrad/tensor/platform/intrinsics.hpp"

#if defined(_WIN32)
#include <process.h>
#else
#include <unistd.h>
#endif
#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#endif

namespace skipgrad::detail::platform {

inline constexpr int kNoCore = -1;

#if defined(_WIN32)
inline int process_id() { return _getpid(); }
#else
inline int process_id() { return getpid(); }
#endif

#if defined(__linux__)
inline constexpr bool kHasControlGroups = true;

inline int allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

inline int current_core() { return sched_getcpu(); }

/// Linux tends to wake a thread on its waker's core, where the two then take turns for milliseconds.
inline void keep_off_core(std::thread& thread, int core) {
  cpu_set_t others;
  if (core < 0 || sched_getaffinity(0, sizeof(others), &others) != 0) return;
  if (CPU_COUNT(&others) > 1) CPU_CLR(core, &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof(others), &others);
}

/// A step sweeps through far more small pages than the processor can keep translated. This is only advice.
inline void prefer_huge_pages(const Bytes& memory) {
  constexpr Index kHugePage = Index{2} << 20;
  const Index skipped = kHugePage - static_cast<Index>(reinterpret_cast<std::uintptr_t>(memory.data()) % kHugePage);
  const Index length = (memory.size() - skipped) / kHugePage * kHugePage;
  if (length > 0) madvise(memory.data() + skipped, static_cast<std::size_t>(length), MADV_HUGEPAGE);
}
#else
inline constexpr bool kHasControlGroups = false;

inline int allowed_cores() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }
inline int current_core() { return kNoCore; }
inline void keep_off_core(std::thread& /*thread*/, int /*core*/) {}
inline void prefer_huge_pages(const Bytes& /*memory*/) {}
#endif

/// Memory that is read all over, as an arena and a large table are.
inline Bytes huge_bytes(Index size, std::initializer_list<MessagePart> purpose = {}) {
  Bytes memory(size, purpose);
  prefer_huge_pages(memory);
  return memory;
}

/// For a loop that waits.
inline void pause() {
#if defined(__x86_64__)
  _mm_pause();
#endif
}

}  // namespace skipgrad::detail::platform
