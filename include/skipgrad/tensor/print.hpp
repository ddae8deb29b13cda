#pragma once

#include <iosfwd>
#include <string>

#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {
namespace detail {

/// Nested lists, with the middle of long axes left out of a large tensor. An entry that is not `live` is "--".
inline void print_axis(std::string& out, DType dtype, const Shape& shape, const void* data, const bool* live,
                       int axis = 0, Index first = 0) {
  constexpr Index kLargestInFull = 1000;
  constexpr Index kEdge = 3;
  if (axis == shape.rank()) {
    out += live && !live[first]
               ? "--"
               : with_element(dtype, [&]<class T>(T) { return join({static_cast<const T*>(data)[first]}); });
    return;
  }
  const std::string separator = axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  out += '[';
  for (Index i = 0; i < shape[axis]; ++i) {
    if (i > 0) out += separator;
    if (i == kEdge && shape[axis] > 2 * kEdge && shape.size() > kLargestInFull) {
      out += "..." + separator;
      i = shape[axis] - kEdge;
    }
    print_axis(out, dtype, shape, data, live, axis + 1, first * shape[axis] + i);
  }
  out += ']';
}

inline std::string printed(DType dtype, const Shape& shape, const void* data, const bool* live = nullptr) {
  std::string out = join({dtype, shape, shape.rank() > 1 ? "\n" : " "});
  if (shape.size() == 0) {
    out += "[]";
  } else {
    print_axis(out, dtype, shape, data, live);
  }
  return out;
}

}  // namespace detail

/// The entries in nested brackets, with the middle of long axes left out.
template <class T>
std::string to_string(const Tensor<T>& tensor) {
  return detail::printed(detail::dtype_of<T>, tensor.shape(), tensor.data());
}

/// Writes what `to_string` gives.
template <class Traits, class T>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Tensor<T>& tensor) {
  return out << to_string(tensor);
}

/// Writes what `to_string` gives.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Shape& shape) {
  return out << to_string(shape);
}

}  // namespace skipgrad
