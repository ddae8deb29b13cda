#pragma once

#include <initializer_list>
#include <iterator>
#include <new>

#include "skipgrad/runtime/search.hpp"
#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

/// Unoptimised and verified builds check every index.
inline void check_index([[maybe_unused]] std::size_t index, [[maybe_unused]] std::size_t size) {
#if !defined(__OPTIMIZE__) || defined(SKIPGRAD_VERIFY)
  if (index >= size) fail("List", {"index ", index, " is outside its ", size, " items. This is a bug in skipgrad."});
#endif
}

/// The part of a List that need not know its items.
class ListMemory {
 protected:
  /// Moves the items of some bytes to another place, and destroys them. Null means that they can be copied.
  using Relocate = void (*)(std::byte* begin, std::byte* end, std::byte* to);

  ListMemory() = default;
  ~ListMemory() { ::operator delete(begin_); }

  SKIPGRAD_NOINLINE void swap(ListMemory& other) noexcept {
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(limit_, other.limit_);
  }

  SKIPGRAD_NOINLINE void reserve_bytes(std::size_t bytes, Relocate relocate) {
    if (bytes <= static_cast<std::size_t>(limit_ - begin_)) return;
    std::byte* larger = nullptr;
    try {
      larger = static_cast<std::byte*>(::operator new(bytes));
    } catch (const std::bad_alloc&) {
      fail_to_allocate(static_cast<double>(bytes), {});
    }
    const Index used = end_ - begin_;
    if (relocate) {
      relocate(begin_, end_, larger);
    } else {
      copy_bytes(larger, begin_, used);
    }
    ::operator delete(begin_);
    begin_ = larger;
    end_ = larger + used;
    limit_ = larger + bytes;
  }

  /// Returns the new bytes at the end, in which the caller must make items without throwing.
  SKIPGRAD_NOINLINE void* extend(Index bytes, Relocate relocate) {
    if (bytes > limit_ - end_) reserve_bytes(2 * (end_ - begin_) + bytes, relocate);
    return std::exchange(end_, end_ + bytes);
  }

  SKIPGRAD_NOINLINE void append_bytes(const void* from, Index bytes) {
    copy_bytes(extend(bytes, nullptr), from, bytes);
  }

  std::byte* begin_ = nullptr;
  std::byte* end_ = nullptr;

 private:
  std::byte* limit_ = nullptr;
};

/// The part of std::vector that the internals use. They hold some forty kinds of item, and std::vector instantiates
/// about ninety functions for each, which every user would wait for. Items must not throw when they are moved.
template <class T>
class List : ListMemory {
 public:
  List() = default;
  explicit List(std::size_t count) : List() { resize(count); }
  List(std::size_t count, const T& item) : List() { assign(count, item); }
  List(std::initializer_list<T> items) : List() { append(items.begin(), items.end()); }
  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  List(Iterator first, Iterator last) : List() {
    for (; first != last; ++first) push_back(*first);
  }
  List(const List& other) : List() { append(other); }
  List(List&& other) noexcept { swap(other); }
  List& operator=(List other) noexcept {
    swap(other);
    return *this;
  }
  ~List() { clear(); }

  std::size_t size() const { return (end_ - begin_) / kBytes; }
  bool empty() const { return end_ == begin_; }
  T* begin() { return reinterpret_cast<T*>(begin_); }
  T* end() { return reinterpret_cast<T*>(end_); }
  T& front() { return (*this)[0]; }
  T& back() { return (*this)[size() - 1]; }
  T& operator[](std::size_t index) {
    check_index(index, size());
    return begin()[index];
  }
  const T* begin() const { return reinterpret_cast<const T*>(begin_); }
  const T* end() const { return reinterpret_cast<const T*>(end_); }
  const T& front() const { return (*this)[0]; }
  const T& back() const { return (*this)[size() - 1]; }
  const T& operator[](std::size_t index) const {
    check_index(index, size());
    return begin()[index];
  }

  T& push_back(T item) { return *new (extend(kBytes, relocation())) T(static_cast<T&&>(item)); }
  void pop_back() { reinterpret_cast<T*>(end_ -= kBytes)->~T(); }

  void append(const List& other) { append(other.begin(), other.end()); }

  void clear() {
    if constexpr (std::is_trivially_copyable_v<T>) {
      end_ = begin_;
    } else {
      destroy_items();
    }
  }

  SKIPGRAD_NOINLINE void assign(std::size_t count, const T& item) {
    clear();
    reserve(count);
    for (; size() < count; end_ += kBytes) new (end_) T(item);
  }

  SKIPGRAD_NOINLINE void resize(std::size_t count) {
    reserve(count);
    while (size() > count) pop_back();
    for (; size() < count; end_ += kBytes) new (end_) T();
  }

  void reserve(std::size_t count) { reserve_bytes(count * kBytes, relocation()); }

  /// Keeps the order of the others.
  T& move_to_front(T& item) {
    for (T* at = &item; at != begin(); --at) std::swap(at[0], at[-1]);
    return front();
  }

  friend bool operator==(const List& a, const List& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

 private:
  static constexpr Index kBytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression): the items may be pointers

  static constexpr Relocate relocation() {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    if constexpr (std::is_trivially_copyable_v<T>) {
      return nullptr;
    } else {
      return [](std::byte* from, std::byte* end, std::byte* to) {
        for (; from != end; from += kBytes, to += kBytes) {
          new (to) T(static_cast<T&&>(*reinterpret_cast<T*>(from)));
          reinterpret_cast<T*>(from)->~T();
        }
      };
    }
  }

  /// The items must not be this list's own.
  void append(const T* first, const T* last) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      append_bytes(first, (last - first) * kBytes);
    } else {
      for (; first != last; ++first) push_back(*first);
    }
  }

  SKIPGRAD_NOINLINE void destroy_items() {
    while (end_ != begin_) pop_back();
  }
};

/// A list of at most `N` plain items, stored inline.
template <class T, int N>
class ShortList {
 public:
  ShortList() = default;
  SKIPGRAD_NOINLINE ShortList(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }

  int size() const { return size_; }
  T* begin() { return items_.data(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return begin() + size_; }
  T& operator[](int index) {
    check_index(index, size_);
    return begin()[index];
  }
  const T& operator[](int index) const {
    check_index(index, size_);
    return begin()[index];
  }
  const T& back() const { return (*this)[size_ - 1]; }
  void push_back(const T& item) {
    check_index(size_, N);
    items_[size_++] = item;
  }

  friend bool operator==(const ShortList&, const ShortList&) = default;

 private:
  int size_ = 0;  // first, so that a short one takes one cache line
  std::array<T, N> items_{};
};

}  // namespace skipgrad::detail
