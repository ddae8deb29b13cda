#pragma once

// Reductions. They see live entries only. One over none is dead, unless it reduces to a scalar, which is then 0.

#include <vector>

#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/cumsum.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {

/// One axis, several in braces, or by default all.
class Axes {
 public:
  Axes() = default;
  /// One axis. A negative one counts from the end.
  Axes(int axis) : axes_{axis} {}
  /// Several axes.
  Axes(std::initializer_list<int> axes) : axes_(axes) {}
  /// Several axes.
  Axes(std::vector<int> axes) : axes_(std::move(axes)) {}

  /// The axes as they were given.
  const std::vector<int>& list() const { return axes_; }

 private:
  std::vector<int> axes_;
};
namespace detail {

Value sum(Value x, const std::vector<int>& axes, bool keepdim);
Value mean(Value x, const std::vector<int>& axes, bool keepdim);
Value live_count(Value x, const std::vector<int>& axes, bool keepdim, DType dtype);
Value last_live(Value x, int axis);
Value any_is(bool wanted, Value flags, const std::vector<int>& axes, bool keepdim);

}  // namespace detail

/// The sum of the live entries along the axes: dead where there is none, or 0 if it is of all axes.
template <detail::Number T>
Var<T> sum(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::sum(x, axes.list(), keepdim));
}

/// The mean of the live entries along the axes: dead where there is none, or 0 if it is of all axes.
template <detail::Real T>
Var<T> mean(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::mean(x, axes.list(), keepdim));
}

/// The number of live entries: in the type of `x` so that it can divide, or an int for bool. Always live.
template <class T>
auto live_count(const Var<T>& x, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  using Count = std::conditional_t<detail::Number<T>, T, int>;
  return Var<Count>(detail::live_count(x, axes.list(), keepdim, detail::dtype_of<Count>));
}

/// Whether any live flag is true.
inline Var<bool> any(const Var<bool>& flags, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<bool>(detail::any_is(true, flags, axes.list(), keepdim));
}

/// Whether all live flags are. Reduced to a scalar, that of none is true.
inline Var<bool> all(const Var<bool>& flags, const Axes& axes = {}, bool keepdim = false, Place place = caller()) {
  const detail::At at(place);
  return Var<bool>(detail::any_is(false, flags, axes.list(), keepdim));
}

/// The last live entry along an axis, which is dropped.
template <detail::Number T>
Var<T> last_live(const Var<T>& x, int axis, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::last_live(x, axis));
}

}  // namespace skipgrad
