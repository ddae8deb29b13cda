#pragma once

#include <cstdio>
#include <functional>

#include "skipgrad/ops/row_kernel.hpp"
#include "skipgrad/tensor/print.hpp"

namespace skipgrad {
namespace detail {

[[gnu::cold]] inline void print(const std::string& label, Value x,
                                const std::function<void(const std::string&)>& write) {
  const auto kernel = [=, shape = x.shape(), dtype = x.dtype(), looped = x.frame() != kTopFrame](auto,
                                                                                                 const Call& call) {
    call.for_each_row([&](Index i, Index step, Index) {
      const std::string text = printed(dtype, shape, call.inputs[0] + i * shape.size() * bytes_of(dtype),
                                       call.in<bool>(1) + i * shape.size());
      write(join({label, looped ? join({" at step ", step}) : "", ": ", text, "\n"}));
    });
  };
  const Mask taken = ignoring(graph().branch, [&](Value atom) { return !graph().encloses(atom.frame(), x.frame()); });
  const Form form{.name = "print", .role = Role::sink, .unsplit = true, .exact_rows = taken, .settings = label};
  graph().effects.push_back(
      emit(real_op(form, DType::f32, kernel), {x, spread(x.live(), x.shape())}, {}, DType::boolean, kAll, x.frame()));
}

}  // namespace detail

/// Prints a value in every call, and at every step of a loop, with "--" where it is dead. That makes all its live
/// entries needed. Returns `x`.
template <class T>
Var<T> print(
    const std::string& label, const Var<T>& x,
    const std::function<void(const std::string&)>& write = [](const std::string& text) {
      std::fputs(text.c_str(), stderr);
    }) {
  detail::print(label, x, write);
  return x;
}

}  // namespace skipgrad
