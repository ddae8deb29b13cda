#pragma once

#include "skipgrad/nn/attention.hpp"
#include "skipgrad/nn/cache.hpp"
#include "skipgrad/nn/positions.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/random.hpp"
#include "skipgrad/ops/softmax.hpp"

namespace skipgrad {

/// Where the queries stand among the keys, for causality and windows.
enum class Align {
  first,  // the first live query at the first live key; in self-attention, each step at itself
  last,   // the last live query at the last live key, as when the queries continue the keys
};

/// For `scaled_dot_product_attention`, and the layers that use it.
struct DotProductOptions {
  bool causal = false;                    ///< a query sees no key after its own place
  double dropout = 0;                     ///< on the weights
  Align align = Align::first;             ///< which key a causal query stands at, if there are more keys than queries
  std::optional<Index> window{};          ///< a query sees only keys that are fewer than this many steps from its place
  std::optional<double> scale{};          ///< of the scores; by default 1 / sqrt(a head's width)
  std::optional<Index> heads{};           ///< that share the features side by side. MultiheadAttention has its own.
  std::optional<Index> key_heads{};       ///< of the keys and values, each serving adjacent heads; by default as many
  std::optional<RotaryOptions> rotary{};  ///< turns the queries and keys by their live positions
  bool bias = true;                       ///< of MultiheadAttention's projections
  std::optional<Index> kdim{};  ///< the features of MultiheadAttention's keys; by default those of its queries
  std::optional<Index> vdim{};  ///< the features of its values; by default those of its queries
  bool stacked = true;          ///< its three projections share one weight, if they can
};

/// What one call says about pairs of a query and a key. Each broadcasts to the weights, or is [rows..., steps,
/// positions] for all the heads.
template <class T>
struct AttentionPairs {
  std::optional<Var<bool>> mask{};  ///< false hides a pair
  std::optional<Var<T>> bias{};     ///< is added to the scores. Where it is dead or minus infinity, it hides the pair.
};

namespace detail {

std::pair<Value, Value> attend_with(const char* op, Value queries, Value keys, Value values,
                                    const DotProductOptions& options, Value mask, Value bias);
Value attend_with(Value queries, Value keys, Value values, const DotProductOptions& options, CacheStep& step);

template <class T>
Attended<T> attend_with(const char* op, const Var<T>& queries, const Var<T>& keys, const Var<T>& values,
                        const DotProductOptions& options, const AttentionPairs<T>& pairs) {
  const auto [context, weights] =
      attend_with(op, queries, keys, values, options, pairs.mask ? Value(*pairs.mask) : Value{},
                  pairs.bias ? Value(*pairs.bias) : Value{});
  return {Var<T>(context), Var<T>(weights)};
}

}  // namespace detail

/// queries: [rows..., steps, width]; keys: [rows..., positions, width]; values: [rows..., positions, features]. The
/// weights are [rows..., steps, positions], with an axis before the steps if `heads` is given, and are computed only if
/// they are used. A live query that sees no key gets a context of 0.
template <detail::Real T>
Attended<T> scaled_dot_product_attention(const Var<T>& queries, const Var<T>& keys, const Var<T>& values,
                                         DotProductOptions options = {},
                                         const std::type_identity_t<AttentionPairs<T>>& pairs = {},
                                         Place place = caller()) {
  const detail::At at(place);
  return detail::attend_with("scaled_dot_product_attention", queries, keys, values, options, pairs);
}

/// Parameters, as in PyTorch: in_proj_weight, in_proj_bias, out_proj.weight and out_proj.bias. With fewer key heads,
/// the keys' and the values' parts of the first two are shorter. If `kdim` or `vdim` differs from the features, or
/// `stacked` is off, q_proj_weight, k_proj_weight and v_proj_weight take the place of the first.
template <class T>
class MultiheadAttention {
 public:
  /// Adds the projections under PyTorch's names. `heads` must divide `features`.
  MultiheadAttention(const Parameters<T>& parameters, Index features, Index heads, DotProductOptions options = {})
      : name_("MultiheadAttention", detail::Access::view(parameters)),
        options_(with_heads(options, features, heads)),
        sizes_{features, features / heads * *options_.key_heads, features / heads * *options_.key_heads},
        weights_(add_weights(parameters)),
        bias_(options.bias ? std::optional(parameters.add("in_proj_bias", Tensor<T>::zeros({features + 2 * sizes_[1]})))
                           : std::nullopt),
        out_(parameters / "out_proj", features, features, {options.bias}) {
    if (options.bias) out_.bias()->assign(Tensor<T>::zeros({features}));
  }

  /// Each is [rows..., steps, features]. The weights are [rows..., heads, steps, positions].
  Attended<T> operator()(const Var<T>& queries, const Var<T>& keys, const Var<T>& values,
                         const AttentionPairs<T>& pairs = {}, Place place = caller()) const {
    const detail::At at(place, name_);
    const Var<T> q = project(queries, 0);
    const Var<T> k = project(keys, 1);
    const auto [context, weights] =
        detail::attend_with("MultiheadAttention", q, k, project(values, 2), options_, pairs);
    return {out_(context), weights};
  }

  /// Self-attention over `x`, [rows..., steps, features]. Dead steps neither attend nor are attended to.
  Attended<T> operator()(const Var<T>& x, const AttentionPairs<T>& pairs = {}, Place place = caller()) const {
    const detail::At at(place, name_);
    return (*this)(x, x, x, pairs);
  }

  /// A cache that fits this layer, for `rows` sequences of up to `capacity` steps.
  KeyValueCache<T> cache(const Parameters<T>& parameters, Index rows, Index capacity) const {
    return {parameters, rows, capacity, 1, sizes_[1]};
  }

  /// Self-attention for steps that follow those in the cache, which takes them. It has no dropout and no gradient.
  Var<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, Place place = caller()) const {
    const detail::At at(place, name_);
    detail::CacheStep step(cache.tables(), x, 1);
    return (*this)(x, step);
  }

  /// Self-attention inside a loop, for one step, x of [rows..., 1, features], that follows those in the cache and on
  /// `path`. It has no dropout and no gradient, and the cache stays as it is.
  Continued<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, const CachePath& path,
                          Place place = caller()) const {
    const detail::At at(place, name_);
    detail::CacheStep step(cache.tables(), x, 1, &path);
    return {(*this)(x, step), step.next_path()};
  }

  /// For stacks of layers that share one cache.
  Var<T> operator()(const Var<T>& x, detail::CacheStep& step, Place place = caller()) const {
    const detail::At at(place, name_);
    step.claim(detail::Access::slot(weights_[0]));
    const Var<T> q = project(x, 0);
    const Var<T> k = project(x, 1);
    return out_(Var<T>(detail::attend_with(q, k, project(x, 2), options_, step)));
  }

 private:
  static DotProductOptions with_heads(DotProductOptions options, Index features, Index heads) {
    options.key_heads = options.key_heads.value_or(heads);
    detail::require_positive("MultiheadAttention", {features, heads, *options.key_heads});
    if (features % heads != 0)
      detail::fail("MultiheadAttention", {features, " features do not divide among ", heads, " heads."});
    if (heads % *options.key_heads != 0)
      detail::fail("MultiheadAttention", {heads, " heads do not divide among ", *options.key_heads, " key heads."});
    if (options.heads.value_or(heads) != heads)
      detail::fail("MultiheadAttention", {"it has ", heads, " heads, but its options say ", *options.heads, "."});
    options.heads = heads;
    return options;
  }

  /// For the queries, keys and values. If they are stacked, all three are one parameter.
  std::array<Parameter<T>, 3> add_weights(const Parameters<T>& parameters) const {
    const Index features = sizes_[0];
    if (is_stacked()) {
      const Parameter<T> all = parameters.add_uniform("in_proj_weight", {features + 2 * sizes_[1], features},
                                                      std::sqrt(1.5 / static_cast<double>(features)));
      return {all, all, all};
    }
    const auto add = [&](const char* name, Index out, Index in) {
      detail::require_positive("MultiheadAttention", {in});
      return parameters.add_uniform(name, {out, in}, std::sqrt(6 / static_cast<double>(out + in)));
    };
    return {add("q_proj_weight", features, features), add("k_proj_weight", sizes_[1], options_.kdim.value_or(features)),
            add("v_proj_weight", sizes_[2], options_.vdim.value_or(features))};
  }

  bool is_stacked() const {
    return options_.stacked && options_.kdim.value_or(sizes_[0]) == sizes_[0] &&
           options_.vdim.value_or(sizes_[0]) == sizes_[0];
  }

  Var<T> project(const Var<T>& x, int part) const {
    const Index first = part == 0 ? 0 : sizes_[0] + (part - 1) * sizes_[1];
    const auto own = [&](const Var<T>& all) { return slice(all, 0, first, first + sizes_[part]); };
    const Var<T> weight = is_stacked() ? own(weights_[part]) : Var<T>(weights_[part]);
    return linear(x, weight, bias_ ? std::optional(own(*bias_)) : std::nullopt);
  }

  detail::LayerName name_;
  DotProductOptions options_;
  std::array<Index, 3> sizes_;  // of the projected queries, keys and values
  std::array<Parameter<T>, 3> weights_;
  std::optional<Parameter<T>> bias_;
  Linear<T> out_;
};

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/multihead-inl.hpp"
#endif
