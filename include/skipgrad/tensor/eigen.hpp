#pragma once

// This header is opt-in, as Eigen takes longer to parse than all the rest of a program that uses the compiled library.

#include "skipgrad/tensor/platform/intrinsics.hpp"
// The line above must come first.
#include <Eigen/Core>

#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {

/// An Eigen matrix that is laid out as a Tensor is.
template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

namespace detail {
template <class Matrix, class Data>
Eigen::Map<Matrix> map_matrix(Data* data, const Shape& shape) {
  if (shape.rank() == 0) return {data, 1, 1};
  return {data, shape.without(-1).size(), shape[-1]};
}
}  // namespace detail

/// A view without a copy. The last axis gives the columns, and all the others the rows.
template <class T>
Eigen::Map<RowMajorMatrix<T>> as_matrix(Tensor<T>& tensor) {
  return detail::map_matrix<RowMajorMatrix<T>>(tensor.data(), tensor.shape());
}
/// A read-only view without a copy. The last axis gives the columns, and all the others the rows.
template <class T>
Eigen::Map<const RowMajorMatrix<T>> as_matrix(const Tensor<T>& tensor) {
  return detail::map_matrix<const RowMajorMatrix<T>>(tensor.data(), tensor.shape());
}
template <class T>
void as_matrix(const Tensor<T>&&) = delete;  ///< the view would dangle

/// Evaluates a matrix or array expression into a [rows, columns] tensor.
template <class Derived>
Tensor<typename Derived::Scalar> from_eigen(const Eigen::DenseBase<Derived>& expression) {
  auto out = Tensor<typename Derived::Scalar>::empty({expression.rows(), expression.cols()});
  as_matrix(out) = expression.derived().matrix();
  return out;
}

}  // namespace skipgrad
