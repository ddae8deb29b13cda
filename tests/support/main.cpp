// Catch2's main, and a count of the program's allocations.

#define CATCH_CONFIG_RUNNER
#include <atomic>
#include <cstdlib>
#include <new>

#include "support/allocations.hpp"
#include "support/catch.hpp"

namespace {

std::atomic<long> allocation_count{0};
std::atomic<long> release_count{0};
std::atomic<long long> byte_count{0};

void release(void* memory) {
  if (memory) ++release_count;
#if defined(_WIN32)
  _aligned_free(memory);
#else
  std::free(memory);
#endif
}

void* counted(std::size_t size, std::size_t alignment) {
  ++allocation_count;
  byte_count += static_cast<long long>(size);
#if defined(_WIN32)
  return _aligned_malloc(size, alignment);
#else
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
#endif
}

void* counted_or_throw(std::size_t size, std::size_t alignment) {
  void* memory = counted(size, alignment);
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace

long allocations() { return allocation_count; }
long live_allocations() { return allocation_count - release_count; }
long long allocated_bytes() { return byte_count; }

[[gnu::noinline]] void* operator new(std::size_t size) { return counted_or_throw(size, alignof(std::max_align_t)); }
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return counted(size, alignof(std::max_align_t));
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return counted_or_throw(size, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { release(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { release(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
