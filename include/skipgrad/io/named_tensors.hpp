#pragma once

#include <map>
#include <string>
#include <variant>

#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {

/// Tensors of any types, by name.
using NamedTensors = std::map<std::string, std::variant<Tensor<float>, Tensor<double>, Tensor<int>, Tensor<bool>>>;

}  // namespace skipgrad
