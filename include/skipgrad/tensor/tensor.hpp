#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "skipgrad/tensor/bytes.hpp"
#include "skipgrad/tensor/dtype.hpp"

namespace skipgrad {

/// Owns row-major data, with value semantics. `int` holds ids, and `bool` masks and gates.
template <class T>
class Tensor {
  static_assert(detail::Element<T>, "skipgrad: a Tensor holds float, double, int or bool");

 public:
  using value_type = T;

  /// Empty, with shape [0].
  Tensor() = default;
  Tensor(const Shape& shape, std::initializer_list<T> values) : Tensor(shape, values.begin(), values.size()) {}
  Tensor(const Shape& shape, const std::vector<T>& values) : Tensor(shape, values.begin(), values.size()) {}

  Tensor(const Tensor&) = default;
  Tensor(Tensor&& other) noexcept : shape_(std::exchange(other.shape_, {0})), bytes_(std::move(other.bytes_)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(shape_, other.shape_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Tensor() = default;

  /// Leaves the elements for the caller to write.
  static Tensor empty(const Shape& shape) {
    Tensor out;
    out.bytes_ = detail::Bytes(shape.size() * Index{sizeof(T)}, {"a tensor of ", shape});
    out.shape_ = shape;
    return out;
  }
  static Tensor full(const Shape& shape, T value) {
    Tensor out = empty(shape);
    std::fill(out.begin(), out.end(), value);
    return out;
  }
  static Tensor zeros(const Shape& shape) { return full(shape, T{0}); }
  static Tensor ones(const Shape& shape) { return full(shape, T{1}); }
  static Tensor scalar(T value) { return full({}, value); }

  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  Index size() const { return bytes_.size() / Index{sizeof(T)}; }

  T* data() { return bytes_.as<T>(); }
  const T* data() const { return bytes_.as<T>(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }

  /// One element, with bounds checked.
  T& operator()(std::integral auto... at) { return data()[offset({static_cast<Index>(at)...})]; }
  const T& operator()(std::integral auto... at) const { return data()[offset({static_cast<Index>(at)...})]; }

  T item() const {
    if (size() != 1) detail::fail("item", {shape_, " does not hold exactly one element."});
    return *data();
  }

  Tensor reshaped(const Shape& shape) const { return Tensor(shape, begin(), static_cast<std::size_t>(size())); }

  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.shape_ == b.shape_ && std::equal(a.begin(), a.end(), b.begin());
  }

 private:
  template <class Iterator>
  Tensor(const Shape& shape, Iterator first, std::size_t count) {
    if (static_cast<Index>(count) != shape.size()) {
      detail::fail("Tensor", {shape, " needs ", shape.size(), " values, but got ", count, "."});
    }
    *this = empty(shape);
    std::copy_n(first, count, data());
  }

  Index offset(std::initializer_list<Index> at) const {
    bool inside = static_cast<int>(at.size()) == rank();
    Index flat = 0;
    for (int axis = 0; inside && axis < rank(); ++axis) {
      const Index index = at.begin()[axis];
      inside = index >= 0 && index < shape_.begin()[axis];
      flat = inside ? flat * shape_.begin()[axis] + index : 0;
    }
    if (!inside) detail::fail("Tensor", {"index ", Shape(at), " is outside ", shape_, "."});
    return flat;
  }

  Shape shape_{0};
  detail::Bytes bytes_;
};

/// A [rows, steps] mask in which row r is live for its first `lengths[r]` steps.
inline Tensor<bool> mask_from_lengths(const std::vector<int>& lengths, Index steps) {
  auto mask = Tensor<bool>::zeros({static_cast<Index>(lengths.size()), steps});
  bool* row = mask.data();
  for (const int length : lengths) {
    if (length < 0 || length > steps) {
      detail::fail("mask_from_lengths", {"length ", length, " is outside 0 to ", steps, ". Pad to more steps."});
    }
    std::fill_n(row, length, true);
    row += steps;
  }
  return mask;
}

}  // namespace skipgrad
