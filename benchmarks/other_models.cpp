// Kinds of model that nothing in the library was tuned for, from basic ops, with 100% and 15% of their data live.

#include "harness.hpp"

namespace bench::other_models {
namespace {

constexpr Index kRows = 32;
constexpr Index kItems = 120;  // nodes, particles or sentences in a row
constexpr Index kWidth = 64;

/// Three rounds of gated messages from eight neighbours of each node.
struct GraphNetwork {
  static constexpr Index kNeighbours = 8;
  sg::Parameters<float> params;
  sg::Linear<float> send{params / "send", kWidth, kWidth};
  sg::Linear<float> receive{params / "receive", kWidth, kWidth};
  sg::Linear<float> update{params / "update", kWidth, kWidth};

  Real operator()(Real x, const Ids& links) const {
    const Ids index = sg::reshape(sg::masked(links, sg::mask_of(x, 2)), {kRows, kItems * kNeighbours, 1});
    for (int round = 0; round < 3; ++round) {
      const Real sent = sg::gather(send(x), 1, sg::expand(index, index.shape().with(2, kWidth)));
      const Real messages = sg::reshape(sent, {kRows, kItems, kNeighbours, kWidth});
      x += sg::relu(update(sg::mean(messages * sg::sigmoid(messages + sg::unsqueeze(receive(x), 2)), 2)));
    }
    return x;
  }
};

/// Ten Runge-Kutta steps of a learned field, for each particle.
struct NeuralOde {
  sg::Parameters<float> params;
  sg::Linear<float> first{params / "first", kWidth, kWidth};
  sg::Linear<float> second{params / "second", kWidth, kWidth};

  Real operator()(const Real& start, const Ids& /*links*/) const {
    const auto field = [&](const Real& y) { return second(sg::tanh(first(y))); };
    const auto advance = [&](const Real& y) {
      const Real a = field(y);
      const Real b = field(y + a * 0.05);
      const Real c = field(y + b * 0.05);
      return std::pair{y + (a + (b + c) * 2 + field(y + c * 0.1)) / 60, std::tuple<>()};
    };
    return sg::scan(start, 10, advance).first;
  }
};

/// Three hops of a query over each row's sentences, added to all of them.
struct MemoryNetwork {
  sg::Parameters<float> params;
  sg::Linear<float> address{params / "address", kWidth, kWidth};
  sg::Linear<float> content{params / "content", kWidth, kWidth};
  sg::Linear<float> update{params / "update", kWidth, kWidth};

  Real operator()(const Real& x, const Ids& /*links*/) const {
    const Real keys = address(x);
    const Real values = content(x);
    Real query = sg::mean(x, 1, true);
    for (int hop = 0; hop < 3; ++hop)
      query = sg::tanh(update(query)) + sg::sum(sg::softmax(sg::sum(keys * query, 2, true), 1) * values, 1, true);
    return x + query;
  }
};

template <class Model>
void run(benchmark::State& state, int threads, int percent) {
  const Ragged batch{kRows, kItems, 0, percent};
  const Model model{sg::Parameters<float>(1)};
  const auto loss = [&](Real x, Flags live, Ids links) {
    return sg::mean(sg::square(model(sg::masked(x, live), links)));
  };
  sg::Adam adam(model.params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal({kRows, kItems, kWidth}, 1),
             batch.live(), ids({kRows, kItems, GraphNetwork::kNeighbours}, batch.lengths()[0], 2));
}

[[maybe_unused]] const bool registered = [] {
  for (const int percent : {100, 15}) {
    add("step/graph_" + std::to_string(percent), run<GraphNetwork>, percent);
    add("step/ode_" + std::to_string(percent), run<NeuralOde>, percent);
    add("step/memory_" + std::to_string(percent), run<MemoryNetwork>, percent);
  }
  return true;
}();

}  // namespace
}  // namespace bench::other_models
