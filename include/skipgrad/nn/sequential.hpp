#pragma once

#include <vector>

#include "skipgrad/graph/var.hpp"

namespace skipgrad {

/// Applies layers in turn. Each is anything that takes a `Var<T>` and returns one, such as a layer or a lambda.
template <class T>
class Sequential {
 public:
  Sequential() = default;

  /// Keeps copies, which share the layers' parameters.
  template <class First, class Second, class... Rest>
  Sequential(const First& first, const Second& second, const Rest&... rest) {
    add(first).add(second);
    (add(rest), ...);
  }

  /// Appends a layer.
  template <class Layer>
  Sequential& add(const Layer& layer) {
    layers_.emplace_back([layer](const Var<T>& x) -> Var<T> { return layer(x); });
    return *this;
  }

  /// The result of the last layer.
  Var<T> operator()(Var<T> x, Place place = caller()) const {
    const detail::At at(place);
    for (const auto& layer : layers_) x = layer(x);
    return x;
  }

 private:
  std::vector<detail::Closure<Var<T>(const Var<T>&)>> layers_;
};

}  // namespace skipgrad
