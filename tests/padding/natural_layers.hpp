#pragma once

// The layers of a random stack that are written as a researcher first would: nothing here masks a result again.

#include "padding/site.hpp"

namespace padding {

/// [rows, steps, 2] that says nothing about which steps exist.
inline Real some_filler(Site& s, const Real& x) {
  const Shape shape = x.shape().with(-1, 2);
  switch (s.pick(0, 4)) {
    case 0:
      return sg::expand(s.weight({2}), shape);
    case 1:
      return sg::expand(over_steps(s.speaker.value_or(sg::zeros<double>({1, 2}))), shape);
    case 2:
      return sg::expand(sg::cast<double>(sg::unsqueeze(sg::mask_of(x, 2), -1)), shape);
    case 3:
      return sg::expand(sg::tanh(sg::matmul(sg::max(x, 1, true), s.weight({s.features, 2}))), shape);
    default:
      return sg::full(shape, 0.5);
  }
}

inline Real to_features(Site& s, const Real& x) { return sg::Linear<double>(s.fresh(), x.shape()[-1], s.features)(x); }

/// Flags of [rows, steps, 1], which may be anything in the padding.
inline Flags dropped_steps(Site& s, const Real& x) {
  return sg::unsqueeze(s.keep ? !*s.keep : sg::expand(sg::sum(s.weight({2})) > 0, x.shape().before(2)), -1);
}

inline std::vector<Layer> joining_layers() {
  const auto with_filler = [](Site& s, const Real& x) {
    const Real filler = some_filler(s, x);
    if (s.coin()) return to_features(s, sg::concat({filler, x}, -1));
    const Real first = sg::concat({x, sg::masked(sg::sin(x), s.step_flags(x))}, -1);
    return to_features(s, sg::concat({first, filler}, -1));
  };
  const auto with_noise = [](Site& s, const Real& x) {
    const Real places = sg::expand(sg::unsqueeze(sg::cast<double>(sg::arange(x.shape()[1])), 1), x.shape().with(-1, 1));
    return to_features(s, sg::concat({x, sg::randn<double>(x.shape()), sg::sin(places)}, -1));
  };
  const auto stacked = [](Site& s, const Real& x) {
    return sg::mean(sg::stack({x, sg::expand(s.weight({s.features}), x.shape())}, 2), 2);
  };
  const auto pairs = [](Site& s, const Real& x) {
    const Shape shape = x.shape().inserted(1, x.shape()[1]);
    const Real both =
        sg::concat({sg::expand(sg::unsqueeze(x, 2), shape), sg::expand(sg::unsqueeze(sg::sin(x), 1), shape)}, -1);
    return sg::mean(sg::tanh(to_features(s, both)), 2);
  };
  const auto filled = [](Site& s, const Real& x) {
    const Flags dropped = dropped_steps(s, x);
    return s.coin() ? sg::where(dropped, 0.25, x) : sg::where(!dropped, x, s.weight({s.features}));
  };
  const auto imputed = [](Site& s, const Real& x) {
    const Flags seen = !dropped_steps(s, x);
    return sg::where(seen, sg::masked(x, seen), s.weight({s.features}));
  };
  const auto switched = [](Site& s, const Real& x) {
    const Flags flag = s.batch_flag(x);
    return sg::cond(
        flag, [&] { return sg::sin(x); }, [&] { return sg::ones_like(x); });
  };
  const auto binned = [](Site& s, const Real& x) {
    const Ids bins = sg::argmax(sg::sin(x * s.weight({s.features}) + s.weight({s.features})), -1, true);
    return sg::scatter_add(sg::ones_like(x), -1, bins, sg::mean(x, -1, true));
  };
  return {{"concat with filler", with_filler, Layer::kJoins},
          {"concat with noise and places", with_noise, Layer::kByPosition},
          {"stack with filler", stacked},
          {"pairs", pairs},
          {"where with a fill", filled},
          {"imputation", imputed},
          {"cond with filler", switched},
          {"scatter_add into filler", binned}};
}

inline std::vector<Layer> positional_layers() {
  const auto appended = [](Site& s, const Real& x) {
    const Real longer = sg::concat({x, sg::mean(x, 1, true)}, 1);
    return sg::Conv1d<double>(s.fresh(), s.features, s.features, 2, {.causal = true})(sg::live_first(longer, 1));
  };
  const auto lower = [](Site& s, const Real& x) {
    const Real scores = sg::matmul(x, sg::transpose(sg::sin(x)));
    return sg::tanh(sg::matmul(s.coin() ? sg::tril(scores, s.pick(-2, 1)) : sg::triu(scores, s.pick(-1, 2)), x)) + 0.1;
  };
  const auto across = [](Site& s, const Real& x) {
    const Real keys = sg::live_first(sg::pad(sg::sin(x), 1, 1, 0, 0.25), 1);
    const sg::DotProductOptions options{.causal = true};
    if (s.coin()) return sg::scaled_dot_product_attention(x, keys, keys, options).context + 0.1;
    return x + sg::mean(sg::scaled_dot_product_attention(keys, x, x, options).context, 1, true);
  };
  const auto pooled = [](Site& s, const Real& x) {
    const Real memory = sg::masked(x, s.step_flags(x));
    const Real weights = sg::sin(sg::sum(memory, -1));
    return x +
           (s.coin() ? over_steps(sg::einsum("bt,btf->bf", weights, memory)) : sg::matmul(over_steps(weights), memory));
  };
  const unsigned moves = Layer::kWindows | Layer::kMovesSteps;
  return {{"last step", [](Site&, const Real& x) { return x + over_steps(sg::select(x, 1, -1)); }, Layer::kFromEnd},
          {"all but the last step", [](Site&, const Real& x) { return sg::slice(sg::pad(x, 1, 1, 0, 0.5), 1, 0, -1); },
           moves},
          {"append",
           [](Site&, const Real& x) {
             return sg::concat({x, sg::mean(x, 1, true)}, 1);
           },
           moves | Layer::kAppends},
          {"append and close up", appended, Layer::kMovesSteps | Layer::kFillsHoles},
          {"triangle of scores", lower},
          {"causal attention across", across, Layer::kWindows},
          {"pooling by a product", pooled}};
}

inline std::vector<Layer> final_state_layers() {
  const auto in_pieces = [](Site& s, const Real& x) {
    const sg::Gru<double> gru(s.fresh(), s.features, s.features);
    const Index half = x.shape()[1] / 2;
    const auto first = gru(sg::slice(x, 1, 0, half));
    const auto second = gru(sg::slice(x, 1, half), first.last);
    return x + over_steps(second.last[0].h) + sg::mean(second.last[0].h, 0);
  };
  const auto decoded = [](Site& s, const Real& x) {
    const sg::Embedding<double> embed(s.fresh(), 3, s.features);
    const sg::Linear<double> head(s.fresh(), s.features, 3);
    const auto step = [&](const Real& memory, const Ids& token) {
      return std::pair{memory, head(sg::tanh(sg::mean(memory, 2) + embed(token)))};
    };
    const Ids start = sg::full({x.shape()[0]}, 1);
    const sg::DecodeOptions options{.max_length = 3, .beams = 2};
    const Real memory = sg::stop_gradient(x);
    const bool greedy = s.coin();
    return x + sg::mean((greedy ? sg::greedy_decode(memory, start, step, options)
                                : sg::beam_search(memory, start, step, options))
                            .scores,
                        0) /
                   4;
  };
  return {{"Gru in pieces", in_pieces}, {"decoding from a masked state", decoded}};
}

/// A loss on the final states of a layer, or of a scan that starts from a parameter.
inline Real final_state_loss(Site& s, const Real& x) {
  if (s.coin())
    return sg::mean(sg::cos(sg::Lstm<double>(s.fresh(), s.features, 2, {.keep_every = s.pick(0, 2)})(x).last[0].c));
  const auto body = [](const Real& h, const Real& step) { return std::pair{sg::tanh(h + step), std::tuple<>()}; };
  return sg::mean(sg::scan(sg::expand(s.weight({s.features}), x.shape().without(1)), x, body).first);
}

}  // namespace padding
