#pragma once

#include <cstdio>
#include <functional>

#include "skipgrad/ops/view.hpp"
#include "skipgrad/tensor/print.hpp"

namespace skipgrad {

namespace detail {

void print(const std::string& label, Value x, const std::function<void(const std::string&)>& write);

}  // namespace detail

/// Prints a value in every call, and at every step of a loop, with "--" where it is dead. All its live entries are
/// then computed, even those that no result uses. Returns `x`.
template <class T>
Var<T> print(
    const std::string& label, const Var<T>& x,
    const std::function<void(const std::string&)>& write =
        [](const std::string& text) { std::fputs(text.c_str(), stderr); },
    Place place = caller()) {
  const detail::At at(place);
  detail::print(label, x, write);
  return x;
}

}  // namespace skipgrad
