#pragma once

#include "skipgrad/nn/attention.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/random.hpp"
#include "skipgrad/ops/softmax.hpp"

namespace skipgrad {

struct DotProductOptions {
  bool causal = false;  // query i sees positions up to i
  double dropout = 0;   // on the weights
};

namespace detail {

/// With one position or none, the memory's mask passes through the products, and so kills a query that has nothing to
/// attend to. This gives it the live 0 that it has with more positions. All are [rows..., steps, features].
Value revive_queries(Value context, Value queries, Value keys, Value values);
Value with_rank(Value x, int rank);

template <class T>
Attended<T> attend_by_products(const Var<T>& queries, const Var<T>& keys, const Var<T>& values,
                               DotProductOptions options) {
  const Value usable_keys = restrict(keys, live_rows(values, values.rank() - 1));
  Var<T> scores(
      matmul(queries * (1 / std::sqrt(static_cast<double>(queries.shape()[-1]))), transpose(usable_keys, -2, -1)));
  if (options.causal) {
    const Var<bool> visible = arange(scores.shape()[-1]) <= skipgrad::unsqueeze(arange(scores.shape()[-2]), 1);
    scores = masked(scores, Var<bool>(with_rank(visible, scores.rank())));
  }
  const Var<T> weights = skipgrad::dropout(skipgrad::softmax(scores), options.dropout);
  return {Var<T>(matmul(Value(weights), Value(values))), weights};
}

inline void require_sequences(const char* op, const Shape& queries, const Shape& keys, const Shape& values) {
  if (queries.rank() < 2 || keys.rank() != queries.rank() || values.rank() != queries.rank())
    fail(op, {queries, ", ", keys, " and ", values, " must all be [rows..., steps, features]."});
}

}  // namespace detail

/// queries: [rows..., steps, width]; keys: [rows..., positions, width]; values: [rows..., positions, features].
template <detail::Real T>
Attended<T> scaled_dot_product_attention(const Var<T>& queries, const Var<T>& keys, const Var<T>& values,
                                         DotProductOptions options = {}) {
  detail::require_sequences("scaled_dot_product_attention", queries.shape(), keys.shape(), values.shape());
  const auto [context, weights] = detail::attend_by_products(queries, keys, values, options);
  return {Var<T>(detail::revive_queries(context, queries, keys, values)), weights};
}

/// Parameters, as in PyTorch: in_proj_weight, in_proj_bias, out_proj.weight and out_proj.bias.
template <class T>
class MultiheadAttention {
 public:
  MultiheadAttention(const Parameters<T>& parameters, Index features, Index heads, DotProductOptions options = {})
      : heads_(checked(features, heads)),
        options_(options),
        weight_(parameters.add_uniform("in_proj_weight", {3 * features, features},
                                       std::sqrt(1.5 / static_cast<double>(features)))),
        bias_(parameters.add("in_proj_bias", Tensor<T>::zeros({3 * features}))),
        out_(parameters / "out_proj", features, features) {
    out_.bias()->assign(Tensor<T>::zeros({features}));
  }

  /// Each is [rows..., steps, features]. The weights are [rows..., heads, steps, positions].
  Attended<T> operator()(const Var<T>& queries, const Var<T>& keys, const Var<T>& values) const {
    detail::require_sequences("MultiheadAttention", queries.shape(), keys.shape(), values.shape());
    const Var<T> q = project(queries, 0);
    const Var<T> k = project(keys, 1);
    const auto [context, weights] = detail::attend_by_products(q, k, project(values, 2), options_);
    const Var<T> joined = reshape(transpose(context, -3, -2), queries.shape());
    return {out_(Var<T>(detail::revive_queries(joined, queries, keys, values))), weights};
  }

  Attended<T> operator()(const Var<T>& x) const { return (*this)(x, x, x); }

 private:
  static Index checked(Index features, Index heads) {
    detail::require_positive("MultiheadAttention", {features, heads});
    if (features % heads != 0)
      detail::fail("MultiheadAttention", {features, " features do not divide among ", heads, " heads."});
    return heads;
  }

  /// To [rows..., heads, steps, features / heads].
  Var<T> project(const Var<T>& x, int part) const {
    const Var<T> y = linear(x, chunk(weight_, 3)[part], chunk(bias_, 3)[part]);
    return transpose(reshape(y, y.shape().with(-1, heads_) + Shape{y.shape()[-1] / heads_}), -3, -2);
  }

  Index heads_;
  DotProductOptions options_;
  Parameter<T> weight_;
  Parameter<T> bias_;
  Linear<T> out_;
};

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_FUNC detail::Value detail::revive_queries(Value context, Value queries, Value keys, Value values) {
  if (keys.shape()[-2] > 1) return context;
  const int axis = keys.rank() - 2;
  return zero_fill(
      context, attending_rows(uncontracted(queries.live(), axis + 1), keys.live() & values.live(), keys.shape(), axis));
}

#endif

}  // namespace skipgrad
