#pragma once

#include <string>

#include "skipgrad/graph/var.hpp"

namespace skipgrad {

namespace detail {
Value watch(const std::string& label, Value x);
}  // namespace detail

/// Returns `x` under a name, for `Function::watched` to read after a call. Go on with the Var that it returns, as in
/// `h = watch("hidden", h)`: the gradient is that of this Var. If a name is used again, it becomes "hidden#2".
template <class T>
[[nodiscard]] Var<T> watch(const std::string& name, const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::watch(name, x));
}

}  // namespace skipgrad
