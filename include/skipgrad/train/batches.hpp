#pragma once

// Making batches: padding, and random fills.

#include <optional>
#include <vector>

#include "skipgrad/runtime/random.hpp"
#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {

/// Of pad_sequences.
struct PadOptions {
  std::optional<Index> steps{};  ///< by default the longest sequence's. Fix it, so that all batches share a plan.
  std::optional<Index> rows{};   ///< by default one for each sequence. Further ones are dead.
  bool left = false;             ///< the padding comes first
  double value = 0;              ///< in the padding
};

/// A batch with its mask.
template <class T>
struct Padded {
  Tensor<T> values;   ///< [rows, steps, features...]
  Tensor<bool> live;  ///< [rows, steps]
};

/// Pads sequences of [their own steps, features...]. One that does not fit is an error.
template <class T>
Padded<T> pad_sequences(const std::vector<Tensor<T>>& sequences, const PadOptions& options = {}) {
  const Shape features = sequences.empty() ? Shape() : sequences[0].shape().from(1);
  Index longest = 0;
  for (const Tensor<T>& sequence : sequences) {
    if (sequence.rank() == 0 || sequence.shape().from(1) != features)
      detail::fail("pad_sequences",
                   {sequences[0].shape(), " and ", sequence.shape(), " are not both [steps, the same features...]."});
    longest = std::max(longest, sequence.shape()[0]);
  }
  const Shape shape{options.rows.value_or(sequences.size()), options.steps.value_or(longest)};
  if (std::ssize(sequences) > shape[0] || longest > shape[1])
    detail::fail("pad_sequences",
                 {sequences.size(), " sequences of up to ", longest, " steps do not fit ", shape, "."});
  Padded<T> batch{Tensor<T>::full(shape + features, static_cast<T>(options.value)), Tensor<bool>::zeros(shape)};
  for (Index row = 0; row < std::ssize(sequences); ++row) {
    const Index length = sequences[row].shape()[0];
    const Index first = row * shape[1] + (options.left ? shape[1] - length : 0);
    std::copy(sequences[row].begin(), sequences[row].end(), batch.values.data() + first * features.size());
    std::fill_n(batch.live.data() + first, length, true);
  }
  return batch;
}

/// Pads lists of numbers, such as ids, to [rows, steps]. One that does not fit is an error.
template <detail::Element T>
Padded<T> pad_sequences(const std::vector<std::vector<T>>& sequences, const PadOptions& options = {}) {
  std::vector<Tensor<T>> tensors;
  tensors.reserve(sequences.size());
  for (const std::vector<T>& sequence : sequences) tensors.emplace_back(Shape{std::ssize(sequence)}, sequence);
  return pad_sequences(tensors, options);
}

/// A tensor that is uniform from 0 up to 1.
template <detail::Real T = float>
Tensor<T> rand(const Shape& shape, Random& random) {
  auto tensor = Tensor<T>::empty(shape);
  for (T& entry : tensor) entry = std::min(static_cast<T>(random.uniform()), 1 - std::numeric_limits<T>::epsilon() / 2);
  return tensor;
}

/// A tensor that is standard normal.
template <detail::Real T = float>
Tensor<T> randn(const Shape& shape, Random& random) {
  auto tensor = Tensor<T>::empty(shape);
  for (T& entry : tensor) entry = static_cast<T>(random.normal());
  return tensor;
}

/// A tensor of ints from `low` to `high - 1`.
inline Tensor<int> randint(int low, int high, const Shape& shape, Random& random) {
  auto tensor = Tensor<int>::empty(shape);
  for (int& entry : tensor) entry = static_cast<int>(low + random.below(Index{high} - low));
  return tensor;
}

}  // namespace skipgrad
