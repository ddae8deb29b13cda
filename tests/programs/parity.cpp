// The other half of parity.py. Into a folder it writes the results and gradients of every row of the op table; and of
// every layer, with weights that PyTorch saved there and again with weights of its own.

#include <skipgrad/io.hpp>
#include <skipgrad/signal.hpp>

#include "ops/linalg_table.hpp"
#include "ops/op_table.hpp"

namespace {

using Model = std::function<Real(const Real& x, const Flags& live)>;
using Path = std::filesystem::path;

/// Saves the weights, and in a second file the result and the gradients of sum(sin(result)).
void record(const Path& stem, const sg::Parameters<double>& params, const std::function<Real()>& f) {
  sg::save_weights(stem.string() + ".weights", params);
  const sg::Parameters<double> outcome;
  outcome.add("result", sg::compile([&] {
                          const Real y = f();
                          return std::pair{sg::sum(sg::sin(y)), y};
                        })
                            .backward()
                            .second);
  for (const auto& parameter : params.list())
    outcome.add(parameter.name(), parameter.grad().value_or(Doubles::zeros(parameter.shape())));
  params.clear_grads();
  sg::save_weights(stem.string() + ".outcome", outcome);
}

template <class Layer>
Model plain(const Layer& layer) {
  return [=](const Real& x, const Flags&) { return layer(x); };
}

template <class Layer>
Model ragged(const Layer& layer) {
  return [=](const Real& x, const Flags& live) {
    const auto [outputs, last] = layer(sg::masked(x, live));
    return outputs + sg::unsqueeze(sg::concat({last[2].h, last[3].h}, -1), 1);
  };
}

template <class Attention>
Model from_first_step(const Attention& attention) {
  return [=](const Real& x, const Flags& live) {
    return attention(sg::select(x, 1, 0), attention.prepare(sg::masked(x, live))).context;
  };
}

template <class Cell>
Model attending(const Cell& cell) {
  return [=](const Real& x, const Flags& live) {
    const auto memory = cell.prepare(sg::masked(x, live));
    const auto advance = [&](const typename Cell::State& state, const Real& step) {
      return std::pair{cell(step, state, memory).state, step};
    };
    return sg::scan(cell.initial_state({3}), sg::slice(x, 1, 0, 2), advance).first.h;
  };
}

Model with_options(const sg::Parameters<double>& p, const sg::DotProductOptions& options, bool on_pairs) {
  const sg::Linear queries(p / "queries", 4, 16);
  const sg::Linear memory(p / "memory", 4, 16);
  const std::optional<Real> bias = on_pairs ? std::optional<Real>(p.add_uniform("bias", {4, 5, 5}, 1)) : std::nullopt;
  return [=](const Real& x, const Flags& live) {
    const auto both = sg::chunk(memory(sg::masked(x, live)), 2, -1);
    sg::AttentionPairs<double> pairs{.bias = bias};
    if (on_pairs) pairs.mask = sg::unsqueeze(sg::arange(5), 1) != sg::arange(5) + 1;
    const Real asking = options.align == sg::Align::last ? sg::slice(x, 1, 0, 1) : sg::masked(x, live);
    return sg::scaled_dot_product_attention(queries(asking), both[0], both[1], options, pairs).context;
  };
}

std::optional<Model> transformer_named(const std::string& name, const sg::Parameters<double>& p) {
  const sg::TransformerOptions post{.dim_feedforward = 6, .dropout = 0};
  const sg::TransformerOptions pre{.dim_feedforward = 6,
                                   .dropout = 0,
                                   .activation = sg::Activation::gelu,
                                   .norm_first = true,
                                   .bias = false,
                                   .self_attention = {.causal = true},
                                   .final_norm = true};
  const auto encoding = [](const auto& layer) {
    return [=](const Real& x, const Flags& live) { return layer(sg::masked(x, live)); };
  };
  const auto decoding = [](const auto& layer) {
    return [=](const Real& x, const Flags& live) { return layer(sg::cos(x), sg::masked(x, live)); };
  };
  if (name == "RmsNorm") return plain(sg::RmsNorm(p, 4));
  if (name == "TransformerEncoderLayer") return encoding(sg::TransformerEncoderLayer(p, 4, 2, post));
  if (name == "TransformerEncoder") return encoding(sg::TransformerEncoder(p, 4, 2, 2, pre));
  if (name == "TransformerDecoderLayer") return decoding(sg::TransformerDecoderLayer(p, 4, 2, post));
  if (name == "TransformerDecoder") return decoding(sg::TransformerDecoder(p, 4, 2, 2, pre));
  if (name == "pairs") return with_options(p, {.scale = 0.3, .heads = 4, .key_heads = 2}, true);
  if (name == "window") return with_options(p, {.window = 2, .heads = 4, .key_heads = 2}, false);
  if (name == "from_last")
    return with_options(p, {.causal = true, .align = sg::Align::last, .window = 2, .heads = 4, .key_heads = 2}, false);
  if (name == "rotary")
    return with_options(p, {.causal = true, .heads = 4, .key_heads = 2, .rotary = sg::RotaryOptions{}}, false);
  return {};
}

std::optional<Model> loss_named(const std::string& name) {
  const sg::ClassWeights weight{1, 2, 0.5, 4};
  if (name == "class_weights")
    return plain([=](const Real& x) {
      return sg::cross_entropy(x, sg::argmin(x, -1), {.label_smoothing = 0.2, .weight = weight});
    });
  if (name == "soft_targets")
    return plain([=](const Real& x) {
      return sg::cross_entropy(x, sg::softmax(-x, -1), {.label_smoothing = 0.2, .weight = weight});
    });
  if (name == "nll_loss")
    return plain([=](const Real& x) { return sg::nll_loss(x, sg::argmin(x, -1), {.weight = weight}); });
  if (name == "kl_div")
    return plain([](const Real& x) {
      return sg::kl_div(x, sg::sigmoid(x), {.batchmean = true}) + sg::kl_div(x, sg::sin(x), {.log_target = true});
    });
  if (name == "penalty")
    return plain([](const Real& x) { return sg::grad(sg::square(sg::softmax(sg::gelu(x), -1)), x); });
  if (name != "ctc_loss") return {};
  return [](const Real& x, const Flags& live) {
    const auto loss = [&](const std::vector<int>& lengths, const sg::CtcOptions& options) {
      const Ids targets = sg::constant(Ints({3, 3}, {1, 2, 2, 2, 2, 1, 1, 1, 1}));
      return sg::ctc_loss(sg::log_softmax(sg::masked(x, live), -1),
                          sg::masked(targets, sg::constant(sg::mask_from_lengths(lengths, 3))), options);
    };
    return loss({2, 3, 0}, {}) + loss({0, 2, 1}, {sg::Reduction::sum, 3}) +
           loss({3, 3, 2}, {sg::Reduction::none, 0, true});
  };
}

Real resampled(const Real& x) {
  constexpr auto kLinear = sg::Interpolation::linear;
  return sg::concat({sg::interpolate(x, 1, {.size = 7}), sg::interpolate(x, 1, {.size = 3, .mode = kLinear}),
                     sg::interpolate(x, 1, {.size = 8, .mode = kLinear, .align_corners = true})},
                    1);
}

Real spectra(const Real& x) {
  std::vector<Real> parts;
  for (const bool center : {true, false}) {
    const auto frames = sg::stft(sg::reshape(x, {3, -1}), 8, sg::constant(sg::hann_window<double>(6)), {3, center});
    parts.push_back(sg::reshape(sg::concat({frames.real, frames.imag, frames.abs()}, -1), {3, -1}));
  }
  const auto [real, imag] = sg::rfft(sg::transpose(x));
  parts.push_back(sg::reshape(sg::irfft<double>({real * real - imag * imag, 2 * real * imag}, 5), {3, -1}));
  return sg::concat(parts, 1);
}

Real densities(const Real& x) {
  const Real mean = sg::select(x, 1, 0);
  const Real other = sg::select(x, 1, 1);
  const sg::Normal normal(mean, sg::exp(sg::select(x, 1, 2)));
  const sg::Normal wider(other, sg::exp(sg::select(x, 1, 3)));
  const sg::MultivariateNormal joint(mean, sg::matmul(sg::transpose(x), x));
  const auto rooted = sg::MultivariateNormal<double>::from_scale_tril(other, sg::exp(sg::slice(x, 1, 0, 4)));
  const sg::Categorical classes(mean);
  const sg::Mixture mixture(sg::Categorical(sg::select(x, 2, 0)), sg::DiagonalNormal(x, sg::exp(x)));
  return sg::stack({sg::sum(normal.log_prob(other) + normal.entropy() + kl_divergence(normal, wider), -1),
                    joint.log_prob(other), rooted.log_prob(mean), joint.entropy(), kl_divergence(joint, rooted),
                    classes.log_prob(sg::argmax(other, -1)), classes.entropy(),
                    kl_divergence(classes, sg::Categorical(other)), mixture.log_prob(other)});
}

Real transducer(const Real& x, const Flags& live) {
  const Real logits = sg::unsqueeze(sg::masked(x, live), 2) * sg::unsqueeze(sg::slice(x, 1, 0, 3), 1);
  return sg::rnnt_loss(logits, sg::constant(Ints({3, 2}, {1, 0, 1, 0, 1, 0})));
}

/// Tiny and large matrices; and Hilbert's, which are ill-conditioned. A negative size stands for those.
void record_matrix_ops(const Path& folder) {
  for (const MatrixCase& op : linalg_table()) {
    for (const Index size : {4, 40, -7, -20}) {
      Doubles a = op.matrices(3, std::abs(size), 1);
      for (Index at = 0; at < a.size() && size < 0; ++at) {
        const Index i = at / a.shape()[2] % a.shape()[1];
        const Index j = at % a.shape()[2];
        a.data()[at] =
            1 / static_cast<double>(i + j + 1) + (size == -20 && i == j ? 1e-7 * static_cast<double>(1 + i) : 0);
      }
      const sg::Parameters<double> params;
      params.add("a", a);
      params.add("b", random_tensor({3, a.shape()[1], 2}, 2));
      record(folder / sg::detail::join({"matrix ", size, " ", op.name}), params, [&] {
        const Real y = op.in_double(params.at("a"), params.at("b"));
        return y / sg::stop_gradient(sg::max(sg::abs(y)));
      });
    }
  }
}

Model layer_named(const std::string& name, const sg::Parameters<double>& p) {
  if (name == "GroupNorm") return plain(sg::GroupNorm(p, 2, 4));
  if (name == "resampled") return plain(&resampled);
  if (name == "spectra") return plain(&spectra);
  if (name == "densities") return plain(&densities);
  if (name == "rnnt_loss") return transducer;
  if (const auto model = transformer_named(name, p)) return *model;
  const auto image = [](const Real& x) { return sg::reshape(x, {1, 3, 5, 4}); };
  if (name == "Linear") return plain(sg::Linear(p, 4, 3));
  if (name == "LayerNorm") return plain(sg::LayerNorm(p, 4));
  if (name == "BatchNorm") return plain(sg::BatchNorm(p, 4));
  if (name == "Conv1d") return plain(sg::Conv1d(p, 4, 6, 3, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}));
  if (name == "Conv2d")
    return plain([=, conv = sg::Conv2d(p, 4, 3, {2, 3}, {.padding = 1})](const Real& x) { return conv(image(x)); });
  if (name == "depthwise") return plain(sg::Conv1d(p, 4, 8, 3, {.padding = 1, .groups = 4}));
  if (name == "ConvTranspose1d") return plain(sg::ConvTranspose1d(p, 4, 6, 3, {2, 1, 1, 2, true, 2}));
  if (name == "ConvTranspose2d")
    return plain(
        [=, conv = sg::ConvTranspose2d(p, 4, 3, {2, 3}, {{1, 3}, {0, 1}})](const Real& x) { return conv(image(x)); });
  if (name == "pool1d") return plain([](const Real& x) { return sg::max_pool1d(x, 2) * sg::avg_pool1d(x, 2); });
  if (name == "pool2d")
    return plain([=](const Real& x) {
      return sg::max_pool2d(image(x), 3, {2, 1}) * sg::avg_pool2d(image(x), 3, {2, 1});
    });
  if (name == "Embedding")
    return plain([embed = sg::Embedding(p, 4, 3)](const Real& x) { return embed(sg::argmax(x, -1)); });
  if (name == "smoothing")
    return plain([](const Real& x) { return sg::cross_entropy(x, sg::argmin(x, -1), {sg::Reduction::none, 0.2}); });
  if (const auto model = loss_named(name)) return *model;
  if (name == "Lstm") return ragged(sg::Lstm(p, 4, 3, {.layers = 2, .bidirectional = true}));
  if (name == "proj_size") return ragged(sg::Lstm(p, 4, 5, {.layers = 2, .bidirectional = true, .proj_size = 3}));
  if (name == "kdim") {
    return [attention = sg::MultiheadAttention(p, 4, 2, {.kdim = 3, .vdim = 2})](const Real& x, const Flags& live) {
      const Real memory = sg::masked(x, live);
      return attention(x, sg::slice(memory, -1, 1), sg::slice(memory, -1, 2)).context;
    };
  }
  if (name == "Gru") return ragged(sg::Gru(p, 4, 3, {.layers = 2, .bidirectional = true}));
  if (name == "BahdanauAttention") return from_first_step(sg::BahdanauAttention(p, 4, 4, 6));
  if (name == "LuongAttention") return from_first_step(sg::LuongAttention(p, 4, 4));
  if (name == "AttentionLstmCell") return attending(sg::AttentionLstmCell(p, 4, 3, 4, 6));
  if (name == "AttentionGruCell") return attending(sg::AttentionGruCell(p, 4, 3, 4, 6));
  if (name == "LayerNormLstmCell")
    return plain([layer = sg::Recurrent(sg::LayerNormLstmCell(p, 4, 3))](const Real& x) { return layer(x).last[0].h; });
  return [attention = sg::MultiheadAttention(p, 4, 2, {.causal = true})](const Real& x, const Flags& live) {
    return attention(sg::masked(x, live)).context;
  };
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const Path folder = words.at(1);
  for (const OpCase& op : op_table()) {
    const sg::Parameters<double> params;
    std::vector<Real> x;
    x.reserve(op.shapes.size());
    for (const Shape& shape : op.shapes)
      x.push_back(params.add(std::to_string(x.size()),
                             random_tensor(shape, x.size(), op.traits & OpCase::kPositive ? 0.2 : -1)));
    record(folder / ("op " + op.name), params, [&] { return op.in_double(x); });
  }
  record_matrix_ops(folder);
  for (const std::string& name : std::span(words).subspan(2)) {
    const sg::Parameters<double> params(1);
    const Model model = layer_named(name, params);
    const auto x = params.add("x", sg::load_npy<double>(folder / "x.npy"));
    const auto run = [&] { return model(x, sg::constant(sg::load_npy<bool>(folder / "live.npy"))); };
    record(folder / ("ours " + name), params, run);
    sg::load_weights(folder / (name + ".safetensors"), params, {.ignore = {"x"}});
    record(folder / ("theirs " + name), params, run);
    sg::save_npy(folder / "again.npy", x.value());
  }
  return 0;
}
