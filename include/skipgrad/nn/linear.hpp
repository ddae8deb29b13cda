#pragma once

#include <cmath>
#include <optional>

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/ops/matmul.hpp"

namespace skipgrad {

namespace detail {

void require_positive(const char* layer, std::initializer_list<Index> sizes);
void require_features(const char* layer, const Shape& input, Index features);
Value checked_linear(Value x, Value weight, Value bias);
Value linear(Value x, Value weight, Stored stored, Value addend);

/// PyTorch's bound on initial weights.
inline double fan_in_bound(Index fan_in) { return 1 / std::sqrt(static_cast<double>(fan_in)); }

template <class T>
Value or_absent(const std::optional<Parameter<T>>& parameter) {
  return parameter ? Value(*parameter) : Value{};
}

}  // namespace detail

/// x[..., in] times the transpose of weight[out, in], plus bias[out].
template <detail::Real T>
Var<T> linear(const Var<T>& x, const Var<T>& weight, const std::optional<std::type_identity_t<Var<T>>>& bias = {},
              Place place = caller()) {
  const detail::At at(place);
  return Var<T>(detail::checked_linear(x, weight, bias ? detail::Value(*bias) : detail::Value{}));
}

/// For Linear.
struct LinearOptions {
  bool bias = true;  ///< whether a learned vector is added
};

/// A fully connected layer. Parameters: weight [out, in] and bias [out].
template <class T>
class Linear {
 public:
  /// Adds `weight`, [out, in], and `bias`, [out], initialised as in PyTorch.
  Linear(const Parameters<T>& parameters, Index in, Index out, LinearOptions options = {})
      : name_("Linear", detail::Access::view(parameters)) {
    detail::require_positive("Linear", {in, out});
    weight_ = parameters.add_uniform("weight", {out, in}, detail::fan_in_bound(in));
    if (options.bias) bias_ = parameters.add_uniform("bias", {out}, detail::fan_in_bound(in));
  }

  /// On parameters that exist already, to tie weights.
  explicit Linear(Parameter<T> weight, std::optional<std::type_identity_t<Parameter<T>>> bias = {})
      : name_("Linear", *detail::Access::slot(weight)), weight_(std::move(weight)), bias_(std::move(bias)) {
    detail::Access::slot(weight_)->may_be_tied = true;
  }

  /// [rows..., in] to [rows..., out]. Dead rows stay dead, and cost nothing.
  Var<T> operator()(const Var<T>& x, Place place = caller()) const {
    const detail::At at(place, name_);
    // Compilers differ in the order in which they evaluate arguments, and the graph should not.
    const detail::Value weight = weight_;
    return Var<T>(detail::checked_linear(x, weight, detail::or_absent(bias_)));
  }

  /// [out, in].
  const Parameter<T>& weight() const { return weight_; }
  /// [out], if there is one.
  const std::optional<Parameter<T>>& bias() const { return bias_; }

 private:
  detail::LayerName name_;
  Parameter<T> weight_;
  std::optional<Parameter<T>> bias_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/linear-inl.hpp"
#endif
