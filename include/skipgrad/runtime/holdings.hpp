#pragma once

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/list.hpp"

namespace skipgrad::detail {

/// Keeps many small objects alive, at fixed addresses. A copy shares those that were there, and adds its own.
class Holdings {
 public:
  Holdings() = default;
  Holdings(const Holdings& other) : owners_(other.owners_) {}
  Holdings& operator=(const Holdings&) = delete;

  /// Returns the object's address.
  const void* take(const Owner& owner, Index size) {
    count(size);
    return owners_.push_back(owner).get();
  }

  /// Returns a copy of some plain bytes. Many share one allocation.
  SKIPGRAD_NOINLINE const void* copy(const void* data, std::size_t size) {
    const Index room = round_up(static_cast<Index>(size), __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    if (room > free_bytes_) {
      const Index block_bytes = std::max(room, kBlockBytes);
      auto* block = static_cast<std::byte*>(::operator new(static_cast<std::size_t>(block_bytes)));
      take(own(block, free_plain), block_bytes);
      free_ = block;
      free_bytes_ = block_bytes;
    }
    copy_bytes(free_, data, static_cast<Index>(size));
    free_bytes_ -= room;
    return std::exchange(free_, free_ + room);
  }

  /// Of what was added to this one, and not to the one that it was copied from.
  Index bytes() const { return bytes_; }

  /// Notes memory that an object holds besides its own.
  void count(Index size) { bytes_ += size; }

 private:
  static constexpr Index kBlockBytes = 4096;

  List<Owner> owners_;
  std::byte* free_ = nullptr;  // the rest of the last block
  Index free_bytes_ = 0;
  Index bytes_ = 0;
};

}  // namespace skipgrad::detail
