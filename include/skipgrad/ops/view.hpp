#pragma once

// Ops that change what is live, or where gradients go, and leave the data alone. They cost nothing in a call.

#include "skipgrad/graph/mask_axes.hpp"
#include "skipgrad/graph/var.hpp"

namespace skipgrad {
namespace detail {

/// The axes that entry-wise ops pack: all but the features.
inline int row_axes_of(const Shape& shape) { return shape.rank() > 1 ? shape.rank() - 1 : shape.rank(); }

/// The rows, over the first `axes` axes, that hold a live entry.
inline Mask live_rows(Value x, int axes) { return any_over(x.live(), x.shape(), x.shape().before(axes)); }

/// With no `gradient`, none passes.
[[gnu::noinline]] inline Value view(const char* name, Value x, Mask live, const Closure<Value(Value)>& gradient) {
  const Form form{.name = name, .role = Role::view, .aligned = true, .constant = !gradient};
  return emit(make_ruled_op<Op>(Rules{gradient}, form), {x}, x.shape(), x.dtype(), live);
}

/// The same for a gradient that reads a forward value, `setting`. As an input, that is computed wherever needed.
[[gnu::cold]] inline Value view_with_setting(const char* name, Value x, Value setting,
                                             const Closure<Value(Value)>& gradient) {
  const Form form{.name = name, .role = Role::view, .reads = "n"};
  return emit(make_ruled_op<Op>(Rules{gradient, [](Mask demand) { return demand; }}, form), {setting, x}, x.shape(),
              x.dtype(), x.live());
}

/// Gives `x` a mask that lies within its own. A kernel's result is live on whole rows, which must not stay in the mask.
[[gnu::noinline]] inline Value narrow(Value x, Mask live) {
  return live == x.live() ? x : view("masked", x, live, [](Value g) { return g; });
}

inline Value restrict(Value x, Mask mask) { return narrow(x, x.live() & mask); }

/// A user's flags as a mask for `shape`.
[[gnu::noinline]] inline Mask mask_for(const char* op, Value flags, const Shape& shape) {
  if (!fits_left(flags.shape(), shape)) {
    fail(op, {"a mask of ", flags.shape(), " does not fit a value of ", shape,
              ". A mask aligns with the left of the shape, and each of its axes has the value's size or 1."});
  }
  return as_mask(flags);
}

inline Value stop_gradient(Value x) { return view("stop_gradient", x, x.live(), nullptr); }

}  // namespace detail

/// Marks dead the entries where `live` is false. The mask aligns with the left of the shape.
template <class T>
Var<T> masked(const Var<T>& x, const Var<bool>& live) {
  return Var<T>(detail::restrict(x, detail::mask_for("masked", live, x.shape())));
}

/// Which entries are live, in the shape of `x`.
template <class T>
Var<bool> mask_of(const Var<T>& x) {
  return Var<bool>(detail::spread(detail::Value(x).live(), x.shape()));
}

/// The same over the first `axes` axes only: true where any entry is live.
template <class T>
Var<bool> mask_of(const Var<T>& x, int axes) {
  if (axes < 0 || axes > x.rank()) detail::fail("mask_of", {x.shape(), " does not have ", axes, " axes."});
  return Var<bool>(detail::spread(detail::live_rows(x, axes), x.shape().before(axes)));
}

template <class T>
Var<T> stop_gradient(const Var<T>& x) {
  return Var<T>(detail::stop_gradient(x));
}

}  // namespace skipgrad
