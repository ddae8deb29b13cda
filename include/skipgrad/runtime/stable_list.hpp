#pragma once

#include "skipgrad/runtime/list.hpp"

namespace skipgrad::detail {

/// A list of plain items that stay where they are as it grows.
template <class T>
class StableList {
 public:
  std::size_t size() const { return size_; }
  [[gnu::always_inline]] T& operator[](std::size_t index) {
    check_index(index, size_);
    return item(index);
  }
  [[gnu::always_inline]] const T& operator[](std::size_t index) const {
    check_index(index, size_);
    return item(index);
  }

  SKIPGRAD_NOINLINE T& push_back(const T& added) {
    static_assert(std::is_trivially_copyable_v<T>);
    if (size_ % kChunk == 0) chunks_.push_back(Bytes(kChunk * sizeof(T)));
    return *new (&item(size_++)) T(added);
  }

 private:
  static constexpr std::size_t kChunk = 64;

  [[gnu::always_inline]] T& item(std::size_t index) const {
    return chunks_.begin()[index / kChunk].template as<T>()[index % kChunk];
  }

  List<Bytes> chunks_;
  std::size_t size_ = 0;
};

}  // namespace skipgrad::detail
