#pragma once

// Every op, layer, gate, loop and loss, as a layer of a random stack. A new one needs one row.

#include "padding/loop_layers.hpp"
#include "padding/natural_layers.hpp"
#include "padding/toolbox_layers.hpp"
#include "padding/window_layers.hpp"

namespace padding {

#define LAYER(...) []([[maybe_unused]] Site& s, const Real& x) -> Real { return __VA_ARGS__; }

/// Causal, with a learned slope on the distance.
inline Real biased_attention(Site& s, const Real& x) {
  const Real place = sg::cast<double>(sg::live_positions(x));
  const Real distance = sg::unsqueeze(place, 2) - sg::unsqueeze(place, 1);
  const Real scores = sg::matmul(x, sg::transpose(sg::sin(x))) / 2 + distance * s.weight({});
  return sg::matmul(sg::softmax(sg::masked(scores, distance >= 0)), sg::cos(x));
}

inline int some_axis(Site& s) { return static_cast<int>(s.pick(1, 2)); }
inline sg::Axes some_axes(Site& s) { return std::array<sg::Axes, 5>{1, 2, {0, 1}, {1, 2}, {0, 1, 2}}[s.pick(0, 4)]; }

inline std::vector<Layer> op_layers() {
  const auto long_mask = [](Site& s, const Real& x) {
    Real y = x;
    for (Index i = s.pick(3, 8); i > 0; --i) {
      const Flags first = s.step_flags(x, -0.9);
      y = sg::masked(y, first || s.step_flags(x, -0.9));
    }
    return y;
  };
  const auto joined = [](Site& s, const Real& x) {
    const Real both = sg::concat({sg::masked(x, s.step_flags(x)), x * x}, -1);
    return sg::masked(sg::matmul(both, s.weight({2 * s.features, s.features})), sg::mask_of(x, 2));
  };
  const auto scattered = [](Site& s, const Real& x) {
    const Ids index = sg::argmax(sg::sin(x * s.weight({s.features}) + s.weight({s.features})), -1, true);
    return sg::scatter_add(x, -1, index, sg::gather(sg::tanh(x), -1, index)) +
           sg::one_hot<double>(sg::squeeze(index, -1), s.features);
  };
  // The features are weighted: probabilities have the same mean at every step, so rounding would pick among them.
  static constexpr auto best_of_row = [](Site& s, const Real& x) {
    return sg::expand(sg::argmax(sg::mean(x * s.weight({s.features}), 2, true), 1, true), x.shape());
  };
  const auto best_step = [](Site& s, const Real& x) {
    const Ids index = sg::argmin(x, 1, true);
    return s.coin() ? x + sg::gather(sg::sin(x), 1, index) : sg::scatter_add(x, 1, index, sg::min(x, 1, true));
  };
  const auto own_rule = [](Site& s, const Real& x) {
    const Real slope = sg::sigmoid(x * s.weight({s.features}));
    const auto rule = [&](const std::vector<Real>&, const Real&, const Real& g) { return std::vector{g * slope}; };
    return sg::custom_gradient(sg::tanh(x), {x}, static_cast<int>(s.pick(0, 2)), rule);
  };
  const auto own_kernel = [](Site& s, const Real& x) {
    const auto kernel = [width = s.features](const sg::Rows<double>& rows) {
      for (Index i = 0; i < rows.count * width; ++i) rows.result[i] = std::sin(rows.inputs[0][i]);
    };
    const auto rule = [](const std::vector<Real>& in, const Real&, const Real& g) {
      return std::vector{g * sg::cos(in[0])};
    };
    return sg::apply(sg::CustomOp<double>{"sine", 2, {s.features}, kernel, rule}, {x});
  };
  return {
      {"arithmetic", LAYER((x * x - x) / (sg::square(x) + 2) + sg::pow(sg::abs(x + 0.0123) + 1, -x / 9))},
      {"activations",
       LAYER(sg::relu(x + 0.0123) + sg::leaky_relu(x - 0.0234) - sg::gelu(x) * sg::sigmoid(x) + sg::silu(-x))},
      {"exponentials",
       LAYER(sg::log(sg::softplus(x) + 1) + sg::log1p(sg::exp(-x * x)) - sg::sqrt(x * x + 1) + sg::erf(x))},
      {"more exponentials", LAYER(sg::logaddexp(x, sg::expm1(-x * x)) * sg::rsqrt(x * x + 1))},
      {"rounding",
       LAYER(x + (sg::floor(x + 0.0123) + sg::ceil(x - 0.0234) - sg::round(x + 0.0345) + sg::sign(x - 0.0456)) / 9 +
             (x + 0.0567) % 0.789)},
      {"angles", LAYER(sg::atan2(sg::sin(x), sg::cos(x) + 2))},
      {"bounds", LAYER(sg::clamp(x, -0.789, 0.678) + sg::maximum(x, s.weight({s.features})) - sg::minimum(x, 0.123))},
      {"where", LAYER(sg::where(x > 0.0567, sg::sqrt(x), x + sg::cast<double>(!(x < -0.5) && x != 0.321)))},
      {"mask of steps", LAYER(sg::masked(x, s.step_flags(x, -0.8)))},
      {"mask of rows", LAYER(sg::masked(x, s.row_flags(x)))},
      {"mask of entries", LAYER(x + sg::unmask(sg::masked(sg::sin(x), x > -0.234), 0.5))},
      {"long mask", long_mask},
      {"sum and mean", LAYER(x - sg::mean(x, some_axes(s), true) / 2 + sg::tanh(sg::sum(x, some_axes(s), true)))},
      {"var and norm",
       LAYER(x * sg::tanh(sg::var(x, some_axes(s), true, 0) + sg::norm(x + 3, some_axes(s), true) / 9))},
      {"max", LAYER(x + sg::max(x, some_axes(s), true) / 2)},
      {"logsumexp", LAYER(x - sg::logsumexp(x, some_axes(s), true) / 2)},
      {"live_count", LAYER(x / (sg::live_count(x, some_axes(s), true) / 9 + 1))},
      {"last_live", LAYER(x + over_steps(sg::last_live(x, 1)))},
      {"softmax", LAYER(sg::softmax(x, some_axis(s)) + x / 2)},
      {"log_softmax", LAYER(sg::log_softmax(x, some_axis(s)) + x / 2)},
      {"cumsum", LAYER(sg::tanh(sg::cumsum(x, some_axis(s))))},
      {"running",
       LAYER(sg::cumprod(sg::cos(x), some_axis(s)) + sg::cummax(x + s.weight({s.features}), some_axis(s)) / 2 -
             sg::logcumsumexp(x, some_axis(s)) / 2)},
      {"prod and std",
       LAYER(x + sg::prod(sg::cos(x), some_axes(s), true) * sg::stddev(sg::concat({x, x + 1}, 2), {1, 2}, true, 0))},
      {"any and all",
       LAYER(sg::where(sg::any(x > 0.345, some_axes(s), true) && !sg::all(x > -0.234, some_axes(s), true), x, -x))},
      {"sort", LAYER(sg::sort(x, -1, s.coin()).values + sg::topk(x, 1).values / 2)},
      // The ramp parts equal steps, whose order and so whose gradients rounding would decide.
      {"sort steps",
       LAYER(sg::expand(sg::sort(sg::mean(x + sg::cumsum(x * 0 + 1e-3, 1), 2, true), 1).values, x.shape())),
       Layer::kMovesSteps | Layer::kFillsHoles},
      {"roll", LAYER(sg::roll(x, 2, some_axis(s)) + x / 2)},
      {"tril and triu", LAYER(sg::matmul(x, sg::tril(s.weight({s.features, s.features})) -
                                                sg::triu(s.weight({s.features, s.features}), 1)))},
      {"einsum", LAYER(sg::tanh(sg::einsum("bsd,btd,btf->bsf", x, sg::sin(x), x)) +
                       sg::einsum("...d,d->...d", x, s.weight({s.features})))},
      {"gather rows", LAYER(x + sg::gather(sg::sin(x), 1, best_of_row(s, x)))},
      {"flip", LAYER(sg::flip(x, 1)), Layer::kMovesSteps | Layer::kReverses},
      {"tokens as rows",
       LAYER(sg::reshape(s.linear()(sg::reshape(x, {x.shape().before(2).size(), s.features})), x.shape()))},
      {"time first", LAYER(sg::transpose(sg::cumsum(sg::permute(sg::sin(x), {1, 0, 2}), 0), 0, 1))},
      {"features apart", LAYER(sg::split(x, 1, -1).back() + sg::expand(sg::slice(x, -1, -1), x.shape()) * x / 2 -
                               sg::unsqueeze(sg::select(x, -1, 0), -1) / 2)},
      {"stack", LAYER(sg::mean(sg::stack({x, sg::masked(sg::cos(x), s.step_flags(x))}, 2), 2)), Layer::kJoins},
      {"flatten_channels_first",
       LAYER(sg::slice(sg::flatten_channels_first(sg::stack({x, sg::sin(x)}, 2), 2), 2, 0, s.features))},
      {"concat", joined, Layer::kJoins},
      {"scatter rows", LAYER(sg::scatter_add(x, 1, best_of_row(s, x), sg::sin(x) / 3))},
      {"sum over pairs", LAYER(sg::mean(sg::sin(sg::unsqueeze(x, 2) - sg::unsqueeze(x, 1) * 2), 1) + 0.1)},
      {"gather features", scattered},
      {"gather steps", best_step},
      {"Linear", LAYER(s.linear()(x))},
      {"masked weight",
       LAYER(sg::matmul(x, sg::masked(s.weight({s.features, s.features}), sg::arange(s.features) != 1)))},
      {"product over steps", LAYER(sg::tanh(sg::matmul(x, sg::matmul(sg::transpose(x), sg::sin(x)))))},
      {"LayerNorm", LAYER(sg::LayerNorm<double>(s.fresh(), s.features, {.eps = 0.1})(x) + x / 2)},
      {"RmsNorm", LAYER(sg::RmsNorm<double>(s.fresh(), s.features, {.eps = 0.1})(x))},
      {"gradient gates",
       LAYER(sg::gate_gradient(sg::scale_gradient(x, 0.5), s.step_flags(x)) + sg::stop_gradient(x) / 2)},
      {"custom_gradient", own_rule},
      {"apply", own_kernel},
      {"dropout", LAYER(sg::dropout(x, 0.3) + x * sg::rand<double>(x.shape()) + sg::randn<double>(x.shape())),
       Layer::kByPosition},
  };
}

inline Real attend(Site& s, const Real& x, std::optional<Index> window) {
  const Index heads = s.pick(1, 2);
  sg::DotProductOptions options{.causal = s.coin(), .window = window, .scale = 0.7, .heads = 2, .key_heads = heads};
  if (s.coin()) options.rotary = sg::RotaryOptions{.interleaved = s.coin()};
  const auto projected = [&](Index width) { return sg::matmul(x, s.weight({s.features, width})); };
  const Real queries = projected(4);
  const Real keys = projected(2 * heads);
  const Real level = sg::unsqueeze(projected(1), 1);
  const Real gaps = level - sg::transpose(level);
  sg::AttentionPairs<double> pairs;
  if (s.coin()) pairs.bias = gaps * gaps;
  if (s.coin()) pairs.mask = gaps > -0.345;
  if (s.coin()) options.align = sg::Align::last;
  const auto [context, weights] = sg::scaled_dot_product_attention(queries, keys, sg::cos(keys), options, pairs);
  const Real y = sg::matmul(context, s.weight({4, s.features})) + 0.1;
  return s.coin() ? y : y + sg::unmask(sg::sum(sg::sum(sg::square(weights), 1), -1, true));
}

inline std::vector<Layer> attention_layers() {
  const auto heads = [](Site& s, const Real& x) {
    const Index count = s.coin() ? 1 : s.features;
    const sg::MultiheadAttention<double> attention(s.fresh(), s.features, count, {.causal = s.coin()});
    return attention(x).context + s.weight({s.features});
  };
  const auto across = [](Site& s, const Real& x) {
    const Real memory = sg::masked(sg::sin(x), s.step_flags(x));
    if (s.coin()) return sg::scaled_dot_product_attention(x, memory, memory * 2).context + 0.1;
    const Real keys = s.coin() ? memory : sg::concat({memory, sg::cos(memory)}, -1);
    return sg::MultiheadAttention<double>(s.fresh(), s.features, 1, {.kdim = keys.shape()[-1]})(x, keys, memory)
               .context +
           0.1;
  };
  const auto additive = [](Site& s, const Real& x) {
    const sg::BahdanauAttention<double> attention(s.fresh(), s.features, s.features, 3);
    return attention(x, attention.prepare(sg::masked(x, s.step_flags(x, -0.5)))).context + 0.1;
  };
  const auto pooled = [](Site& s, const Real& x) {
    const sg::LuongAttention<double> attention(s.fresh(), s.features, s.features);
    const auto [context, weights] = attention(sg::mean(x, 1), attention.prepare(x));
    return x * sg::unsqueeze(weights, -1) + over_steps(context);
  };
  const auto decoder = [](Site& s, const Real& x) {
    const sg::AttentionGruCell<double> cell(s.fresh(), s.features, s.features, s.features, 2);
    const auto memory = cell.prepare(x);
    const auto body = [&](const sg::GruState<double>& state, const Real& step) {
      const auto next = cell(step, state, memory);
      return std::pair{next.state, next.state.h};
    };
    return sg::scan(cell.initial_state(x.shape().before(1)), x, body).second;
  };
  const auto transformer = [](Site& s, const Real& x) {
    const sg::TransformerOptions options{.dim_feedforward = 3,
                                         .dropout = 0,
                                         .activation = static_cast<sg::Activation>(s.pick(0, 2)),
                                         .layer_norm_eps = 0.1,
                                         .norm_first = s.coin(),
                                         .self_attention = {.causal = s.coin()}};
    if (s.coin())
      return sg::TransformerEncoder<double>(s.fresh(), s.features, 1, 2, options)(x + sg::sinusoidal_positions(x));
    return sg::TransformerDecoder<double>(s.fresh(), s.features, 1, 1, options)(
        x, sg::masked(sg::sin(x), s.step_flags(x)));
  };
  return {
      {"MultiheadAttention", heads},
      {"attention's options", LAYER(attend(s, x, {}))},
      {"attention in a window", LAYER(attend(s, x, s.pick(1, 3))), Layer::kWindows},
      {"attention's dropout", LAYER(sg::scaled_dot_product_attention(x, x, sg::cos(x), {.dropout = 0.3}).context + 0.1),
       Layer::kByPosition},
      {"Transformer", transformer},
      {"attention across", across},
      {"scaled_dot_product_attention",
       LAYER(sg::scaled_dot_product_attention(x, x, sg::cos(x), {.causal = s.coin()}).context)},
      {"attention by hand", LAYER(sg::matmul(sg::softmax(sg::matmul(x, sg::transpose(x))), x))},
      {"attention by hand, with a bias and a mask", LAYER(biased_attention(s, x))},
      {"BahdanauAttention", additive},
      {"LuongAttention", pooled},
      {"AttentionGruCell", decoder},
  };
}

inline const std::vector<Layer>& layers() {
  static const std::vector<Layer> all = [] {
    std::vector<Layer> joined = op_layers();
    // Windows have the most ways to go wrong, so they are drawn twice as often.
    for (const auto& more : {attention_layers(), loop_layers(), window_layers(), window_layers(), joining_layers(),
                             positional_layers(), final_state_layers(), matrix_layers(), toolbox_layers()})
      joined.insert(joined.end(), more.begin(), more.end());
    return joined;
  }();
  return all;
}

/// Each gives a scalar.
inline const std::vector<Layer>& losses() {
  static const std::vector<Layer> all{
      {"sum", LAYER(sg::sum(sg::sin(x)))},
      {"mean of rows", LAYER(sg::mean(sg::square(sg::mean(x, 1))))},
      {"final states", final_state_loss},
      {"mse_loss", LAYER(sg::mse_loss(x, sg::ones_like(x), s.step_flags(x, -0.5)))},
      {"l1_loss", LAYER(sg::l1_loss(x, sg::ones_like(x) * 0.321))},
      {"huber_loss", LAYER(sg::huber_loss(x, sg::zeros_like(x), {.reduction = sg::Reduction::sum, .delta = 0.456}))},
      {"cross_entropy", LAYER(sg::cross_entropy(x, sg::zeros<int>(x.shape().before(2)), {.label_smoothing = 0.1}))},
      {"weighted cross_entropy",
       LAYER(sg::cross_entropy(x, sg::argmax(x + s.weight({s.features}), -1),
                               {.label_smoothing = 0.1, .weight = sg::exp(s.weight({s.features}))}))},
      {"soft cross_entropy", LAYER(sg::cross_entropy(x, sg::softmax(sg::sin(x), -1),
                                                     {.label_smoothing = 0.1, .weight = s.weight({s.features})}))},
      {"nll_loss",
       LAYER(sg::nll_loss(x, sg::zeros<int>(x.shape().before(2)), {.weight = sg::exp(s.weight({s.features}))}))},
      {"kl_div", LAYER(sg::kl_div(x, sg::sigmoid(sg::sin(x)), {.batchmean = s.coin(), .log_target = s.coin()}))},
      {"binary_cross_entropy", LAYER(sg::binary_cross_entropy(sg::sigmoid(sg::tanh(x)), sg::sigmoid(-x)))},
      {"binary_cross_entropy_with_logits", LAYER(sg::binary_cross_entropy_with_logits(x, sg::ones_like(x)))},
      {"gaussian_nll_loss", LAYER(sg::gaussian_nll_loss(x, sg::ones_like(x), sg::square(x) + 0.5))},
  };
  return all;
}

#undef LAYER

}  // namespace padding
