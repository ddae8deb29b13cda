#pragma once

// Computes values at once, in a function of their own.

#include "skipgrad/detail/onnx/import/array.hpp"

namespace skipgrad::detail::onnx {

/// Returns the entries of the values that `trace` gives.
inline List<SharedTensor> evaluate(Callback<List<Value>()> trace, const CompileOptions& options) {
  std::tuple<std::vector<Var<float>>, std::vector<Var<double>>, std::vector<Var<int>>, std::vector<Var<bool>>> by_type;
  List<std::pair<DType, std::size_t>> places;
  const auto function = [&] {
    for (const Value value : trace()) {
      with_element(value.dtype(), [&]<class T>(T) {
        auto& vars = std::get<std::vector<Var<T>>>(by_type);
        places.push_back({value.dtype(), vars.size()});
        vars.emplace_back(value);
      });
    }
    return by_type;
  };
  const auto tensors = compile(function, options)();
  List<SharedTensor> results;
  for (const std::pair<DType, std::size_t>& place : places) {
    with_element(place.first, [&]<class T>(T) {
      const Tensor<T>& tensor = std::get<std::vector<Tensor<T>>>(tensors)[place.second];
      results.push_back(copy_tensor(place.first, tensor.shape(), tensor.data()));
    });
  }
  return results;
}

}  // namespace skipgrad::detail::onnx
