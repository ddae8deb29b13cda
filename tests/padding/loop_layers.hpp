#pragma once

// The layers of a random stack that loop, differentiate or keep state.

#include "padding/site.hpp"

namespace padding {

inline std::vector<Layer> loop_layers() {
  const auto recurrent = [](Site& s, const Real& x) {
    const sg::RecurrentOptions options{
        .layers = static_cast<int>(s.pick(1, 2)), .bidirectional = s.coin(), .keep_every = s.pick(0, 1) * s.pick(1, 3)};
    const Real y = s.coin() ? sg::Lstm<double>(s.fresh(), s.features, s.features, options)(x).outputs
                            : sg::Gru<double>(s.fresh(), s.features, s.features, options)(x).outputs;
    return options.bidirectional ? sg::chunk(y, 2, -1)[0] - sg::chunk(y, 2, -1)[1] : y;
  };
  const auto last_state = [](Site& s, const Real& x) {
    const sg::LayerNormLstm<double> layer(s.fresh(), s.features, 3);
    return x + over_steps(sg::matmul(layer(x).last[0].c, s.weight({3, s.features})));
  };
  const auto projected = [](Site& s, const Real& x) {
    const sg::RecurrentOptions options{.layers = static_cast<int>(s.pick(1, 2)), .proj_size = s.features};
    return sg::Lstm<double>(s.fresh(), s.features, s.features + 1, options)(x).outputs;
  };
  const auto stateful = [](Site& s, const Real& x) {
    const sg::Lstm<double> lstm(s.fresh(), s.features, s.features);
    const sg::Stateful layer(s.fresh(), lstm, 32);
    const sg::Streams streams{.ids = sg::arange(x.shape()[0]), .reset = s.step_flags(x, 0.7)};
    return layer(layer(x, streams).outputs, streams).outputs;
  };
  const auto nested = [](Site& s, const Real& x) {
    const sg::Linear<double> linear = s.linear();
    const Index rounds = s.pick(0, 2);
    const auto body = [&](const Real& h, const Real& step) {
      const auto refine = [&](const Real& y) { return std::pair{sg::tanh(linear(y) + step), std::tuple<>()}; };
      const Real next = sg::scan(h + step / 2, rounds, refine).first;
      return std::pair{sg::masked(next, sg::sum(step, -1) > -0.789), next};
    };
    return sg::scan(sg::zeros<double>(x.shape().without(1)), x, body, {.reverse = s.coin()}).second;
  };
  const auto shared = [](Site& s, const Real& x) {
    const sg::State<double> seen = s.states.emplace_back(s.fresh().add_state("seen", Doubles::scalar(5)));
    const auto body = [&](const Real& total, const Real& step) {
      const Real next = sg::tanh(total + sg::mean(step, 0));
      seen.update(sg::sum(step));
      return std::pair{next, std::pair{step * next, sg::max(step, 0)}};
    };
    const auto [last, all] =
        sg::scan(sg::zeros<double>({s.features}), x, body, {.reverse = s.coin(), .keep_every = s.pick(0, 2)});
    return all.first + last + sg::mean(all.second, 1);
  };
  const auto social = [](Site& s, const Real& x) {
    const Real weight = s.weight({s.features, s.features});
    const auto body = [&](const Real& h, const Real& step) {
      const Real own = h + step;
      const Real next = sg::tanh(sg::matmul(sg::softmax(sg::matmul(own, sg::transpose(own))),
                                            sg::matmul(own, sg::masked(weight, sg::sum(step) > -0.987))));
      return std::pair{next, next};
    };
    return sg::scan(sg::zeros<double>(x.shape().without(1)), x, body).second;
  };
  // The widths lie on both sides of the limits of the kernels for small products.
  const auto fast_weights = [](Site& s, const Real& x) {
    const Index width = std::array<Index, 5>{2, 3, 8, 9, 33}[s.pick(0, 4)];
    const Real spread = s.weight({s.features, width});
    const Real mix = s.weight({width, width}) / static_cast<double>(width);
    const bool broadcasts = s.coin();
    const auto body = [&](const Real& memory, const Real& step) {
      const Real row = sg::unsqueeze(sg::tanh(sg::matmul(step, spread)), 1);
      const Real column = sg::matmul(mix, sg::transpose(row));
      const Real next = sg::matmul(mix, memory) + (broadcasts ? column * row : sg::matmul(column, row));
      const Real read = broadcasts ? sg::sum(next * row, 2) : sg::squeeze(sg::matmul(row, next), 1);
      return std::pair{next, sg::tanh(sg::linear(read, spread) / static_cast<double>(width)) + 0.1};
    };
    return sg::scan(sg::zeros<double>({x.shape()[0], width, width}), x, body, {.keep_every = s.pick(0, 2)}).second;
  };
  const auto decoded = [](Site& s, const Real& x) {
    const sg::Embedding<double> embed(s.fresh(), 3, s.features);
    const sg::Linear<double> head(s.fresh(), s.features, 3);
    const auto step = [&](const Real& h, const Ids& token) { return std::pair{sg::tanh(h + embed(token)), head(h)}; };
    const Ids start = sg::masked(sg::full({x.shape()[0]}, 1), sg::mask_of(x, 1));
    const sg::DecodeOptions options{.max_length = 3, .beams = 2};
    const Real first = sg::stop_gradient(sg::mean(x, 1));
    const Real scores =
        (s.coin() ? sg::beam_search(first, start, step, options) : sg::greedy_decode(first, start, step, options))
            .scores;
    return x + sg::reshape(scores, {x.shape()[0], 1, 1}) / 4;
  };
  const auto simulated = [](Site& s, const Real& x) {
    const sg::Linear<double> energy = s.linear();
    const auto body = [&](const Real& place, const Real& push) {
      const Real next = place + push - sg::grad(sg::square(sg::tanh(energy(place))), place);
      return std::pair{next, sg::sum(sg::hessian(sg::sin(energy(next)), next), -1)};
    };
    return sg::scan(sg::zeros<double>(x.shape().without(1)), x, body, {.keep_every = s.pick(0, 2)}).second;
  };
  const auto tagged = [](Site& s, const Real& x) {
    const sg::Crf<double> crf(s.fresh(), s.features);
    const auto best = crf.decode(x * s.weight({s.features}) + s.weight({s.features}));
    const Real rows = crf.log_likelihood(sg::sin(x), best.tags) + best.scores;
    return crf.marginals(x) + sg::tanh(sg::reshape(rows, {x.shape()[0], 1, 1}));
  };
  const auto aligned = [](Site& s, const Real& x) {
    const auto frames = [&] { return sg::log_softmax(sg::Linear<double>(s.fresh(), s.features, 3)(x), -1); };
    const Ids labels = sg::ctc_greedy_decode(frames());
    return x + sg::tanh(sg::reshape(sg::ctc_loss(frames(), labels, {sg::Reduction::none}), {x.shape()[0], 1, 1}));
  };
  const auto batch_norm = [](Site& s, const Real& x) {
    const sg::Parameters<double> params = s.fresh();
    const sg::BatchNorm<double> norm(params, s.features, {.eps = 0.1});
    for (const char* name : {"running_mean", "running_var"}) s.states.push_back(params.state(name));
    return norm(x) + x / 2;
  };
  // Fusion and the gradient of a maximum treat wide rows differently.
  const auto wide_batch_norm = [](Site& s, const Real& x) {
    const Index width = s.pick(15, 18);
    const Real wide = sg::Linear<double>(s.fresh(), s.features, width)(x);
    const Real y = sg::BatchNorm<double>(s.fresh(), width, {.eps = 0.1})(wide) + s.weight({width});
    return sg::Linear<double>(s.fresh(), width, s.features)(sg::relu(y) - sg::max(y, 1, true) / 2);
  };
  return {
      {"Lstm or Gru", recurrent},
      {"LayerNormLstm", last_state},
      {"Lstm with a projection", projected},
      {"Stateful", stateful},
      {"nested scan", nested},
      {"shared carry", shared, Layer::kMixesRows},
      {"social pooling", social, Layer::kMixesRows},
      {"fast weights", fast_weights},
      {"decoding", decoded},
      {"Crf", tagged},
      {"ctc_loss", aligned},
      {"forces", simulated},
      {"BatchNorm", batch_norm},
      {"wide BatchNorm and max", wide_batch_norm},
  };
}

}  // namespace padding
