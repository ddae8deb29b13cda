#pragma once

// Initial weights other than a layer's own. Give one to `Parameters::add`, or to a parameter's `assign`. A shape is as
// PyTorch stores a weight: [out, in, kernel...].

#include <cmath>
#include <numeric>

#include "skipgrad/train/batches.hpp"

namespace skipgrad {

namespace detail {

inline void require_weight(const char* op, const Shape& shape) {
  if (shape.rank() < 2) fail(op, {shape, " is no weight. It needs [out, in, kernel...]."});
}

inline double xavier_deviation(const char* op, const Shape& shape, double gain) {
  require_weight(op, shape);
  return gain * std::sqrt(2 / static_cast<double>((shape[0] + shape[1]) * shape.from(2).size()));
}

}  // namespace detail

/// Uniform, with the variance 2 * gain^2 / (fan in + fan out).
template <detail::Real T = float>
Tensor<T> xavier_uniform(const Shape& shape, Random& random, double gain = 1) {
  const double bound = std::sqrt(3) * detail::xavier_deviation("xavier_uniform", shape, gain);
  auto weight = Tensor<T>::empty(shape);
  for (T& entry : weight) entry = static_cast<T>(random.uniform(-bound, bound));
  return weight;
}

/// Normal, with the variance 2 * gain^2 / (fan in + fan out).
template <detail::Real T = float>
Tensor<T> xavier_normal(const Shape& shape, Random& random, double gain = 1) {
  const double deviation = detail::xavier_deviation("xavier_normal", shape, gain);
  auto weight = Tensor<T>::empty(shape);
  for (T& entry : weight) entry = static_cast<T>(deviation * random.normal());
  return weight;
}

/// As a matrix of [out, all the rest], it has orthonormal rows or columns, whichever are fewer, times the gain.
template <detail::Real T = float>
Tensor<T> orthogonal(const Shape& shape, Random& random, double gain = 1) {
  detail::require_weight("orthogonal", shape);
  const Index rows = shape[0];
  const Index columns = shape.from(1).size();
  const Index length = std::max(rows, columns);
  Tensor<double> basis = randn<double>({std::min(rows, columns), length}, random);
  for (double* own = basis.data(); own != basis.data() + basis.size(); own += length) {
    // Gram and Schmidt's method, twice, as once leaves errors that grow with the size.
    for (int round = 0; round < 2; ++round) {
      for (const double* earlier = basis.data(); earlier != own; earlier += length) {
        const double overlap = std::transform_reduce(own, own + length, earlier, 0.0);
        for (Index i = 0; i < length; ++i) own[i] -= overlap * earlier[i];
      }
    }
    const double size = std::sqrt(std::transform_reduce(own, own + length, own, 0.0));
    for (Index i = 0; i < length; ++i) own[i] /= size;
  }
  auto weight = Tensor<T>::empty(shape);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j)
      weight.data()[i * columns + j] = static_cast<T>(gain * (rows <= columns ? basis(i, j) : basis(j, i)));
  }
  return weight;
}

}  // namespace skipgrad
