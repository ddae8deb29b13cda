#pragma once

// Transformer layers with PyTorch's names and defaults. Inputs are [rows..., steps, features], and their masks take the
// place of its padding masks. Each can be given a KeyValueCache for its self-attention, as MultiheadAttention can.

#include "skipgrad/nn/multihead.hpp"
#include "skipgrad/nn/normalization.hpp"
#include "skipgrad/ops/activations.hpp"

namespace skipgrad {

enum class Activation { relu, gelu, silu };

struct TransformerOptions {
  Index dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::relu;
  double layer_norm_eps = 1e-5;
  bool norm_first = false;
  bool bias = true;
  DotProductOptions self_attention{};  // its dropout and bias are those above
  bool final_norm = false;             // a stack ends in one more LayerNorm, named norm
};

namespace detail {

/// What the two kinds of layer share.
template <class T>
class TransformerBlock {
 public:
  KeyValueCache<T> cache(const Parameters<T>& parameters, Index rows, Index capacity, Index layers = 1) const {
    return {parameters, rows, capacity, layers, key_features_};
  }

 protected:
  TransformerBlock(const Parameters<T>& parameters, Index features, Index heads, const TransformerOptions& options,
                   int norms)
      : options_(options),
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
      const Activation kind = options_.activation;
      return narrow_(skipgrad::dropout(kind == Activation::relu   ? relu(wide)
                                       : kind == Activation::gelu ? gelu(wide)
                                                                  : silu(wide),
                                       options_.dropout));
    });
  }

 private:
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
  KeyValueCache<T> cache(const Parameters<T>& parameters, Index rows, Index capacity) const {
    return layers_[0].cache(parameters, rows, capacity, depth());
  }

 protected:
  Index depth() const { return std::ssize(layers_); }

  TransformerStack(const Parameters<T>& parameters, Index features, Index heads, Index layers,
                   const TransformerOptions& options) {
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

 private:
  std::vector<Layer> layers_;
  std::optional<LayerNorm<T>> norm_;
};

}  // namespace detail

/// Parameters: self_attn, linear1, linear2, norm1 and norm2.
template <class T>
class TransformerEncoderLayer : public detail::TransformerBlock<T> {
 public:
  TransformerEncoderLayer(const Parameters<T>& parameters, Index features, Index heads,
                          const TransformerOptions& options = {})
      : detail::TransformerBlock<T>(parameters, features, heads, options, 2) {}

  Var<T> operator()(const Var<T>& x, const AttentionPairs<T>& pairs = {}) const {
    return this->feed_forward(this->attend_to_self(x, pairs));
  }

  Var<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache) const {
    detail::CacheStep step(cache.tables(), x, 1);
    return (*this)(x, step);
  }

  Continued<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, const CachePath& path) const {
    detail::CacheStep step(cache.tables(), x, 1, &path);
    return {(*this)(x, step), step.next_path()};
  }

  Var<T> operator()(const Var<T>& x, detail::CacheStep& step) const {
    return this->feed_forward(this->attend_to_self(x, step));
  }
};

/// It has multihead_attn and norm3 too. As in PyTorch it is causal only if asked: `{.self_attention = {.causal =
/// true}}`.
template <class T>
class TransformerDecoderLayer : public detail::TransformerBlock<T> {
 public:
  TransformerDecoderLayer(const Parameters<T>& parameters, Index features, Index heads,
                          const TransformerOptions& options = {})
      : detail::TransformerBlock<T>(parameters, features, heads, options, 3),
        across_(parameters / "multihead_attn", features, heads, this->with_own({})) {}

  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const AttentionPairs<T>& pairs = {},
                    const AttentionPairs<T>& memory_pairs = {}) const {
    return attend_across(this->attend_to_self(x, pairs), memory, memory_pairs);
  }

  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache) const {
    detail::CacheStep step(cache.tables(), x, 1);
    return (*this)(x, memory, step);
  }

  Continued<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache,
                          const CachePath& path) const {
    detail::CacheStep step(cache.tables(), x, 1, &path);
    return {(*this)(x, memory, step), step.next_path()};
  }

  Var<T> operator()(const Var<T>& x, const Var<T>& memory, detail::CacheStep& step) const {
    return attend_across(this->attend_to_self(x, step), memory, {});
  }

 private:
  Var<T> attend_across(const Var<T>& x, const Var<T>& memory, const AttentionPairs<T>& pairs) const {
    return this->feed_forward(
        this->residual(1, x, [&](const Var<T>& in) { return across_(in, memory, memory, pairs).context; }));
  }

  MultiheadAttention<T> across_;
};

template <class T>
class TransformerEncoder : public detail::TransformerStack<T, TransformerEncoderLayer<T>> {
 public:
  TransformerEncoder(const Parameters<T>& parameters, Index features, Index heads, Index layers,
                     const TransformerOptions& options = {})
      : TransformerEncoder::TransformerStack(parameters, features, heads, layers, options) {}

  Var<T> operator()(const Var<T>& x, const AttentionPairs<T>& pairs = {}) const { return this->apply(x, pairs); }

  Var<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache) const {
    detail::CacheStep step(cache.tables(), x, this->depth());
    return this->apply(x, step);
  }

  Continued<T> operator()(const Var<T>& x, const KeyValueCache<T>& cache, const CachePath& path) const {
    detail::CacheStep step(cache.tables(), x, this->depth(), &path);
    return {this->apply(x, step), step.next_path()};
  }
};

template <class T>
class TransformerDecoder : public detail::TransformerStack<T, TransformerDecoderLayer<T>> {
 public:
  TransformerDecoder(const Parameters<T>& parameters, Index features, Index heads, Index layers,
                     const TransformerOptions& options = {})
      : TransformerDecoder::TransformerStack(parameters, features, heads, layers, options) {}

  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const AttentionPairs<T>& pairs = {},
                    const AttentionPairs<T>& memory_pairs = {}) const {
    return this->apply(x, memory, pairs, memory_pairs);
  }

  Var<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache) const {
    detail::CacheStep step(cache.tables(), x, this->depth());
    return this->apply(x, memory, step);
  }

  Continued<T> operator()(const Var<T>& x, const Var<T>& memory, const KeyValueCache<T>& cache,
                          const CachePath& path) const {
    detail::CacheStep step(cache.tables(), x, this->depth(), &path);
    return {this->apply(x, memory, step), step.next_path()};
  }
};

}  // namespace skipgrad
