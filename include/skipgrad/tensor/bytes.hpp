#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <new>
#include <utility>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

inline constexpr Index kAlignment = 64;

// Unlike memcpy and memset, these accept the null pointer of an empty buffer; and a copy onto itself is free.
inline void copy_bytes(void* to, const void* from, Index count) {
  if (count > 0 && to != from) std::memcpy(to, from, static_cast<std::size_t>(count));
}
inline void zero_bytes(void* to, Index count) {
  if (count > 0) std::memset(to, 0, static_cast<std::size_t>(count));
}

[[noreturn]] SKIPGRAD_NOINLINE inline void fail_to_allocate(double bytes, std::initializer_list<MessagePart> purpose) {
  constexpr double kGigabyte = 1e9;
  fail("out of memory", {"cannot allocate ", bytes / kGigabyte, " GB", purpose.size() > 0 ? " for " : "", join(purpose),
                         ". Check the sizes, or use smaller ones."});
}

/// Uninitialised memory on a cache-line boundary, with value semantics.
class Bytes {
 public:
  Bytes() = default;
  /// `purpose` is for the error, if there is not that much memory.
  SKIPGRAD_NOINLINE explicit Bytes(Index size, std::initializer_list<MessagePart> purpose = {}) : size_(size) {
    if (std::cmp_greater(size, std::numeric_limits<std::ptrdiff_t>::max()))
      fail_to_allocate(static_cast<double>(size), purpose);
    try {
      if (size > 0) data_ = static_cast<std::byte*>(::operator new(static_cast<std::size_t>(size), kAlign));
    } catch (const std::bad_alloc&) {
      fail_to_allocate(static_cast<double>(size), purpose);
    }
  }
  Bytes(const Bytes& other) : Bytes(other.size_) { copy_bytes(data_, other.data_, size_); }
  Bytes(Bytes&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Bytes& operator=(Bytes other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Bytes() { ::operator delete(data_, kAlign); }

  static Bytes zeros(Index size) {
    Bytes out(size);
    zero_bytes(out.data_, size);
    return out;
  }

  std::byte* data() const { return data_; }
  Index size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  static constexpr std::align_val_t kAlign{kAlignment};
  std::byte* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace skipgrad::detail
