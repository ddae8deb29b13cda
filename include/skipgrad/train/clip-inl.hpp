#pragma once

#include <cmath>

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/train/clip.hpp"

namespace skipgrad {

namespace detail {

/// The Euclidean length, also where the squares are beyond T's range.
template <class T>
double length_of(const T* data, Index count) {
  const auto plain = static_cast<double>(kernel::dot<T>(data, data, count));
  if (std::isnan(plain) || (std::isfinite(plain) && plain > std::sqrt(std::numeric_limits<T>::min())))
    return std::sqrt(plain);
  double top = 0;
  for (Index i = 0; i < count; ++i) top = std::max<double>(top, std::abs(data[i]));
  if (top == 0 || std::isinf(top)) return top;
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += (data[i] / top) * (data[i] / top);
  return top * std::sqrt(squares);
}

}  // namespace detail

SKIPGRAD_API double clip_grad_norm(const Views& parameters, double most) {
  if (!(most >= 0)) detail::fail("clip_grad_norm", {"the largest norm must be at least 0, not ", most, "."});
  for (const detail::View& view : detail::Access::views(parameters)) view.require_match("clip_grad_norm");
  double norm = 0;
  detail::for_each_parameter(parameters, [&](detail::Slot& slot) {
    slot.gradient.settle();
    slot.gradient.for_each_span([&]<class T>(T* data, Index count) {
      const double length = detail::length_of(data, count);
      norm = std::isnan(length + norm) ? length + norm : std::hypot(norm, length);
    });
  });
  if (norm > most && std::isfinite(norm))
    detail::for_each_parameter(parameters, [&](detail::Slot& slot) { slot.gradient.scale(most / norm); });
  return norm;
}

}  // namespace skipgrad
