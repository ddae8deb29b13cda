#pragma once

#include "skipgrad/nn/linear.hpp"

namespace skipgrad {

namespace detail {

Value embedding(Value ids, Value table);

}  // namespace detail

/// The rows of a table. An id out of range is an error where it is live, and ignored where it is dead.
template <detail::Real T>
Var<T> embedding(const Var<int>& ids, const Var<T>& table, Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::embedding(ids, table));
}

/// A lookup table from ids to vectors. Parameter: weight [count, features]. The time for its gradient depends on the
/// number of ids, not on the table's size.
template <class T>
class Embedding {
 public:
  /// Adds `weight`, [count, features], drawn from the standard normal distribution.
  Embedding(const Parameters<T>& parameters, Index count, Index features)
      : name_("Embedding", detail::Access::view(parameters)) {
    detail::require_positive("Embedding", {count, features});
    weight_ = parameters.add_normal("weight", {count, features});
    detail::Access::slot(weight_)->may_be_tied = true;
  }
  /// Uses an existing table, as tied weights do.
  explicit Embedding(Parameter<T> weight)
      : name_("Embedding", *detail::Access::slot(weight)), weight_(std::move(weight)) {
    detail::Access::slot(weight_)->may_be_tied = true;
  }

  /// [rows...] to [rows..., features]. A dead id gives a dead row and may hold anything; a live one must be in range.
  Var<T> operator()(const Var<int>& ids, Place place = caller()) const {
    const detail::At at(place, name_);
    return embedding(ids, weight_);
  }

  /// The table, [count, features].
  const Parameter<T>& weight() const { return weight_; }

 private:
  detail::LayerName name_;
  Parameter<T> weight_;
};

}  // namespace skipgrad
