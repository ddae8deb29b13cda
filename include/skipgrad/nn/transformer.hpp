#pragma once

// Transformer layers with PyTorch's names and defaults. Inputs are [rows..., steps, features], and their masks take the
// place of its padding masks. Each can be given a KeyValueCache for its self-attention, as MultiheadAttention can.

#include "skipgrad/nn/multihead.hpp"
#include "skipgrad/nn/normalization.hpp"
#include "skipgrad/ops/activations.hpp"

namespace skipgrad {

/// Between the two products of a Transformer's feed-forward block.
enum class Activation { relu, gelu, silu };

/// As in PyTorch's `TransformerEncoderLayer`.
struct TransformerOptions {
  Index dim_feedforward = 2048;              ///< the feed-forward block's inner width
  double dropout = 0.1;                      ///< in training, after attention and in the feed-forward block
  Activation activation = Activation::relu;  ///< in the feed-forward block
  double layer_norm_eps = 1e-5;              ///< added to the variances
  bool norm_first = false;                   ///< normalise before each block, not after its residual sum
  bool bias = true;                          ///< whether the projections and norms have biases
  DotProductOptions self_attention{};        ///< its dropout and bias are those above
  bool final_norm = false;                   ///< a stack ends in one more LayerNorm, named norm
};

namespace detail {

/// What the two kinds of layer share.
template <class T>
class TransformerBlock {
 public:
  /// An empty cache of `capacity` tokens for each row, for that many layers like this one.
  KeyValueCache<T> cache(const Parameters<T>& parameters, Index rows, Index capacity, Index layers = 1) const {
    return {parameters, rows, capacity, layers, key_features_};
  }

 protected:
  TransformerBlock(const char* kind, const Parameters<T>& parameters, Index features, Index heads,
                   const TransformerOptions& options, int norms)
      : name_(kind, Access::view(parameters)),
        options_(options),
        self_attention_(parameters / "self_attn", features, heads, with_own(options.self_attention)),
        widen_(parameters / "linear1", features, options.dim_feedforward, {options.bias}),
        narrow_(parameters / "linear2", options.dim_feedforward, features, {options.bias}),
        key_features_(features / heads * options.self_attention.key_heads.value_or(heads)) {
    for (int i = 1; i <= norms; ++i)
      norms_.emplace_back(parameters / join({"norm", i}), features,
                          LayerNormOptions{.eps = options.layer_norm_eps, .bias = options.bias});
  }

  DotProductOptions with_own(DotProductOptions attention) const {
    attention.dropout = options_.dropout;
    attention.bias = options_.bias;
    return attention;
  }

  template <class Branch>
  Var<T> residual(int norm, const Var<T>& x, const Branch& branch) const {
    const Var<T> sum = x + skipgrad::dropout(branch(options_.norm_first ? norms_[norm](x) : x), options_.dropout);
    return options_.norm_first ? sum : norms_[norm](sum);
  }

  Var<T> attend_to_self(const Var<T>& x, const AttentionPairs<T>& pairs) const {
    return residual(0, x, [&](const Var<T>& in) { return self_attention_(in, pairs).context; });
  }

  Var<T> attend_to_self(const Var<T>& x, CacheStep& step) const {
    return residual(0, x, [&](const Var<T>& in) { return self_attention_(in, step); });
  }

  Var<T> feed_forward(const Var<T>& x) const {
    return residual(static_cast<int>(norms_.size()) - 1, x, [&](const Var<T>& in) {
      const Var<T> wide = widen_(in);
      return narrow_(skipgrad::dropout(activate(wide), options_.dropout));
    });
  }

  LayerName name_;

 private:
  Var<T> activate(const Var<T>& x) const {
    if (options_.activation == Activation::relu) return relu(x);
    if (options_.activation == Activation::gelu) return gelu(x);
    return silu(x);
  }

  TransformerOptions options_;
  MultiheadAttention<T> self_attention_;
  Linear<T> widen_;
  Linear<T> narrow_;
  Index key_features_;
  std::vector<LayerNorm<T>> norms_;
};

/// Parameters: layers.0, layers.1 and so on, each with its own initial values; and perhaps norm.
template <class T, class Layer>
class TransformerStack {
 public:
  /// An empty cache of `capacity` tokens for each row, for all the layers.
  KeyValueCache<T> cache(const Parameters<T>& parameters, Index rows, Index capacity) const {
    return layers_[0].cache(parameters, rows, capacity, depth());
  }

 protected:
  Index depth() const { return std::ssize(layers_); }

  TransformerStack(const char* kind, const Parameters<T>& parameters, Index features, Index heads, Index layers,
                   const TransformerOptions& options)
      : name_(kind, Access::view(parameters)) {
    require_positive("Transformer", {layers});
    for (Index i = 0; i < layers; ++i)
      layers_.emplace_back(parameters / "layers" / std::to_string(i), features, heads, options);
    if (options.final_norm)
      norm_.emplace(parameters / "norm", features,
                    LayerNormOptions{.eps = options.layer_norm_eps, .bias = options.bias});
  }

  template <class... More>
  Var<T> apply(Var<T> x, More&... more) const {
    for (const Layer& layer : layers_) x = layer(x, more...);
    return norm_ ? (*norm_)(x) : x;
  }

  LayerName name_;

 private:
  std::vector<Layer> layers_;
  std::optional<LayerNorm<T>> norm_;
};

}  // namespace detail

/// PyTorch's `TransformerEncoderLayer`, with `batch_first`. Parameters: self_attn, linear1, linear2, norm1 and norm2.
template <class T>
class TransformerEncoderLayer : public detail::TransformerBlock<T> {
 public:
  /// Adds the parameters under PyTorch's names. `heads` must divide `features`.
  TransformerEncoderLayer(const Parameters<T>& parameters, Index features, Index heads,
                          const TransformerOptions& options = {})
      : detail::TransformerBlock<T>("TransformerEncoderLayer", parameters, features, heads, options, 2) {}

  /// [rows..., steps, features] to the same. Dead steps stay dead, cost nothing, and are not attended to.
  Var<T> operator()(const Var<T>& x, const AttentionPairs<T>& pairs = {}, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return this->feed_forward(this->attend_to_self(x, pairs));
  }

  /// Continues the cache's sequences by the live steps of `x`, and adds those to the cache.
  Var<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, 1);
    return (*this)(x, step);
  }

  /// Continues `path` through the cache, as each beam of a search does.
  Continued<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, const CachePath& path,
                          Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, 1, &path);
    return {(*this)(x, step), step.next_path()};
  }

  /// For stacks of layers that share one cache.
  Var<T> operator()(const Var<T>& x, detail::CacheStep& step, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return this->feed_forward(this->attend_to_self(x, step));
  }
};

/// PyTorch's `TransformerDecoderLayer`, with `batch_first`. It has an encoder layer's parameters, and also
/// multihead_attn and norm3. As in PyTorch it is causal only if asked: `{.self_attention = {.causal = true}}`.
template <class T>
class TransformerDecoderLayer : public detail::TransformerBlock<T> {
 public:
  /// Adds the parameters under PyTorch's names. `heads` must divide `features`.
  TransformerDecoderLayer(const Parameters<T>& parameters, Index features, Index heads,
                          const TransformerOptions& options = {})
      : detail::TransformerBlock<T>("TransformerDecoderLayer", parameters, features, heads, options, 3),
        across_(parameters / "multihead_attn", features, heads, this->with_own({})) {}

  /// `x`, [rows..., steps, features], attends to itself and to the live steps of `memory`. The result has its shape and
  /// mask.
  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const AttentionPairs<T>& pairs = {},
                    const AttentionPairs<T>& memory_pairs = {}, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return attend_across(this->attend_to_self(x, pairs), memory, memory_pairs);
  }

  /// Continues the cache's sequences by the live steps of `x`, and adds those to the cache.
  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache,
                    Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, 1);
    return (*this)(x, memory, step);
  }

  /// Continues `path` through the cache, as each beam of a search does.
  Continued<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache, const CachePath& path,
                          Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, 1, &path);
    return {(*this)(x, memory, step), step.next_path()};
  }

  /// For stacks of layers that share one cache.
  Var<T> operator()(const Var<T>& x, const Var<T>& memory, detail::CacheStep& step, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return attend_across(this->attend_to_self(x, step), memory, {});
  }

 private:
  Var<T> attend_across(const Var<T>& x, const Var<T>& memory, const AttentionPairs<T>& pairs) const {
    return this->feed_forward(
        this->residual(1, x, [&](const Var<T>& in) { return across_(in, memory, memory, pairs).context; }));
  }

  MultiheadAttention<T> across_;
};

/// PyTorch's `TransformerEncoder`, with `batch_first`.
template <class T>
class TransformerEncoder : public detail::TransformerStack<T, TransformerEncoderLayer<T>> {
 public:
  /// Adds `layers` layers, each with parameters of its own.
  TransformerEncoder(const Parameters<T>& parameters, Index features, Index heads, Index layers,
                     const TransformerOptions& options = {})
      : TransformerEncoder::TransformerStack("TransformerEncoder", parameters, features, heads, layers, options) {}

  /// [rows..., steps, features] to the same. Dead steps stay dead, cost nothing, and are not attended to.
  Var<T> operator()(const Var<T>& x, const AttentionPairs<T>& pairs = {}, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return this->apply(x, pairs);
  }

  /// Continues the cache's sequences by the live steps of `x`, and adds those to the cache.
  Var<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, this->depth());
    return this->apply(x, step);
  }

  /// Continues `path` through the cache, as each beam of a search does.
  Continued<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, const CachePath& path,
                          Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, this->depth(), &path);
    return {this->apply(x, step), step.next_path()};
  }
};

/// PyTorch's `TransformerDecoder`, with `batch_first`.
template <class T>
class TransformerDecoder : public detail::TransformerStack<T, TransformerDecoderLayer<T>> {
 public:
  /// Adds `layers` layers, each with parameters of its own.
  TransformerDecoder(const Parameters<T>& parameters, Index features, Index heads, Index layers,
                     const TransformerOptions& options = {})
      : TransformerDecoder::TransformerStack("TransformerDecoder", parameters, features, heads, layers, options) {}

  /// `x`, [rows..., steps, features], attends to itself and to the live steps of `memory`. The result has its shape and
  /// mask.
  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const AttentionPairs<T>& pairs = {},
                    const AttentionPairs<T>& memory_pairs = {}, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return this->apply(x, memory, pairs, memory_pairs);
  }

  /// Continues the cache's sequences by the live steps of `x`, and adds those to the cache.
  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache,
                    Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, this->depth());
    return this->apply(x, memory, step);
  }

  /// Continues `path` through the cache, as each beam of a search does.
  Continued<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache, const CachePath& path,
                          Place place = caller()) const {
    const detail::At at(place, this->name_);
    detail::CacheStep step(cache.tables(), x, this->depth(), &path);
    return {this->apply(x, memory, step), step.next_path()};
  }
};

}  // namespace skipgrad
