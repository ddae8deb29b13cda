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
  /// The type of the entries.
  using value_type = T;

  /// Empty, with shape [0].
  Tensor() = default;
  /// Copies the values, in row-major order. Their count must fit the shape.
  Tensor(const Shape& shape, std::initializer_list<T> values) : Tensor(shape, values.begin(), values.size()) {}
  /// Copies the values, in row-major order. Their count must fit the shape.
  Tensor(const Shape& shape, const std::vector<T>& values) : Tensor(shape, values.begin(), values.size()) {}

  Tensor(const Tensor&) = default;
  /// Leaves `other` empty.
  Tensor(Tensor&& other) noexcept : shape_(std::exchange(other.shape_, {0})), bytes_(std::move(other.bytes_)) {}
  /// Takes the shape and the entries of `other`.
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
  /// One value in every entry.
  static Tensor full(const Shape& shape, T value) {
    Tensor out = empty(shape);
    std::fill(out.begin(), out.end(), value);
    return out;
  }
  /// All 0.
  static Tensor zeros(const Shape& shape) { return full(shape, T{0}); }
  /// All 1.
  static Tensor ones(const Shape& shape) { return full(shape, T{1}); }
  /// One value, with no axes.
  static Tensor scalar(T value) { return full({}, value); }

  /// The size of each axis.
  const Shape& shape() const { return shape_; }
  /// The number of axes.
  int rank() const { return shape_.rank(); }
  /// The number of entries.
  Index size() const { return bytes_.size() / Index{sizeof(T)}; }

  /// The entries, in row-major order.
  T* data() { return bytes_.as<T>(); }
  /// The entries, in row-major order.
  const T* data() const { return bytes_.as<T>(); }
  /// The first entry.
  T* begin() { return data(); }
  /// Past the last entry.
  T* end() { return data() + size(); }
  /// The first entry.
  const T* begin() const { return data(); }
  /// Past the last entry.
  const T* end() const { return data() + size(); }

  /// One element, with bounds checked.
  T& operator()(std::integral auto... at) { return data()[offset({static_cast<Index>(at)...})]; }
  /// One element, read-only, with bounds checked.
  const T& operator()(std::integral auto... at) const { return data()[offset({static_cast<Index>(at)...})]; }

  /// The only entry. It is an error if there are more or fewer.
  T item() const {
    if (size() != 1) detail::fail("item", {shape_, " does not hold exactly one element."});
    return *data();
  }

  /// A copy with another shape of the same size.
  Tensor reshaped(const Shape& shape) const { return Tensor(shape, begin(), static_cast<std::size_t>(size())); }

  /// Whether the shapes and all entries are equal.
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
