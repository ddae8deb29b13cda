#pragma once

#include <initializer_list>
#include <iterator>
#include <new>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

/// The part of std::vector that the internals use. They hold some forty kinds of item, and std::vector instantiates
/// about ninety functions for each, which every user would wait for. Items must not throw when they are moved.
template <class T>
class List {
 public:
  List() = default;
  explicit List(std::size_t count) : List() { resize(count); }
  List(std::size_t count, const T& item) : List() { assign(count, item); }
  List(std::initializer_list<T> items) : List() { append(items); }
  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  List(Iterator first, Iterator last) : List() {
    for (; first != last; ++first) push_back(*first);
  }
  List(const List& other) : List() { append(other); }
  List(List&& other) noexcept { take(other); }
  List& operator=(List other) noexcept {
    release();
    take(other);
    return *this;
  }
  ~List() { release(); }

  std::size_t size() const { return end_ - begin_; }
  bool empty() const { return end_ == begin_; }
  T* begin() { return begin_; }
  T* end() { return end_; }
  T& front() { return *begin_; }
  T& back() { return end_[-1]; }
  T& operator[](std::size_t index) { return begin_[index]; }
  const T* begin() const { return begin_; }
  const T* end() const { return end_; }
  const T& front() const { return *begin_; }
  const T& back() const { return end_[-1]; }
  const T& operator[](std::size_t index) const { return begin_[index]; }

  [[gnu::noinline]] T& push_back(T item) {
    if (end_ == limit_) reserve(2 * size() + 2);
    return *new (end_++) T(static_cast<T&&>(item));
  }
  void pop_back() { (--end_)->~T(); }

  template <class Items>
  [[gnu::noinline]] void append(const Items& items) {
    for (const auto& item : items) push_back(item);
  }

  void clear() {
    while (end_ != begin_) (--end_)->~T();
  }

  [[gnu::noinline]] void assign(std::size_t count, const T& item) {
    clear();
    reserve(count);
    for (; size() < count; ++end_) new (end_) T(item);
  }

  [[gnu::noinline]] void resize(std::size_t count) {
    reserve(count);
    while (size() > count) pop_back();
    for (; size() < count; ++end_) new (end_) T();
  }

  [[gnu::noinline]] void reserve(std::size_t count) {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    if (static_cast<Index>(count) <= limit_ - begin_) return;
    List larger;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers
    larger.begin_ = larger.end_ = static_cast<T*>(::operator new(count * sizeof(T)));
    larger.limit_ = larger.begin_ + count;
    for (T& item : *this) new (larger.end_++) T(static_cast<T&&>(item));
    release();
    take(larger);
  }

  /// Keeps the order of the others.
  T& move_to_front(T& item) {
    for (T* at = &item; at != begin_; --at) std::swap(at[0], at[-1]);
    return *begin_;
  }

  friend bool operator==(const List& a, const List& b) { return std::equal(a.begin_, a.end_, b.begin_, b.end_); }

 private:
  /// Leaves `other` empty. This list must own nothing.
  void take(List& other) noexcept {
    begin_ = other.begin_;
    end_ = other.end_;
    limit_ = other.limit_;
    other.begin_ = other.end_ = other.limit_ = nullptr;
  }

  [[gnu::noinline]] void release() noexcept {
    clear();
    ::operator delete(begin_);
  }

  T* begin_ = nullptr;
  T* end_ = nullptr;
  T* limit_ = nullptr;
};

}  // namespace skipgrad::detail
