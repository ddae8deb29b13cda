#pragma once

#include <cmath>

#include "skipgrad/graph/parameters.hpp"

namespace skipgrad {
namespace detail {

inline void blend(const char* op, const View& from, const View& to, double weight) {
  if (!(weight >= 0 && weight <= 1)) fail(op, {"the weight is ", weight, ", which is outside 0 to 1."});
  from.require_match(op);
  to.require_match(op);
  List<std::pair<const Slot*, Slot*>> pairs;
  for (const bool states : {false, true}) {
    for (const SlotPtr& target : to.slots(states)) from.at(to.name_of(*target), states);  // throws if it is missing
    for (const SlotPtr& source : from.slots(states)) {
      Slot& target = *to.at(from.name_of(*source), states);
      if (target.shape != source->shape || target.dtype != source->dtype) {
        fail(op, {"\"", source->name, "\" is ", source->dtype, source->shape, ", but \"", target.name, "\" is ",
                  target.dtype, target.shape, "."});
      }
      pairs.push_back({source.get(), &target});
    }
  }
  for (const auto& pair : pairs) {
    const Slot& source = *pair.first;
    Slot& target = *pair.second;
    if (weight == 1 || !is_real(source.dtype)) {
      copy_bytes(target.write().data(), source.data(), source.bytes());
      continue;
    }
    with_real(source.dtype, [&]<class T>(T) {
      T* values = target.write().as<T>();
      const T* goals = reinterpret_cast<const T*>(source.data());
      const auto share = static_cast<T>(weight);
      for (Index i = 0, size = source.shape.size(); i < size && weight > 0; ++i) {
        // The first form keeps equal numbers as they are, and the second infinite ones.
        const T gap = goals[i] - values[i];
        values[i] = std::isfinite(gap) ? values[i] + share * gap : (1 - share) * values[i] + share * goals[i];
      }
    });
  }
}

}  // namespace detail

/// Copies parameters and states between two views that have the same names and shapes.
template <class T>
void copy_parameters(const Parameters<T>& from, const Parameters<T>& to) {
  detail::blend("copy_parameters", detail::Access::view(from), detail::Access::view(to), 1);
}

/// Moves `to` towards `from` by `weight` of the way, as a target network follows its model. Integer states are copied.
template <class T>
void blend_parameters(const Parameters<T>& from, const Parameters<T>& to, double weight) {
  detail::blend("blend_parameters", detail::Access::view(from), detail::Access::view(to), weight);
}

}  // namespace skipgrad
