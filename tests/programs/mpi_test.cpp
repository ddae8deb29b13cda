// Every rank runs these tests, and also trains a model of its own on all the ranks' batches joined.

#include <skipgrad/mpi.hpp>

#include "support/support.hpp"

namespace {

sg::mpi::World& world() {
  static sg::mpi::World instance;
  return instance;
}

struct Replica {
  sg::Parameters<double> params;
  sg::Embedding<double> embed{params / "embed", 30, 3};
  sg::Lstm<double> lstm{params / "lstm", 3, 4};
  sg::Linear<double> sometimes{params / "sometimes", 4, 4};
  sg::Linear<double> never{params / "never", 4, 4};
  sg::AdamW adam{params, {.learning_rate = 0.05, .lazy = true}};

  Real loss(const Ids& ids, const Flags& live, const Flags& gate) const {
    const Real x = sg::gated(gate, lstm(embed(sg::masked(ids, live))).outputs, sometimes);
    return sg::mean(sg::square(sg::gated(gate && !gate, x, never) - 1));
  }
};

/// Rank r has 3 - r rows of 2 + r steps, and none on some steps. One rank at most opens the gate.
struct Part {
  Ints ids;
  Bools live;
  Bools gate;

  Part(int step, int rank, Index steps)
      : ids(Ints::zeros({3, steps})), live(Bools::zeros({3, steps})), gate(Bools::full({3}, step % 4 == rank)) {
    sg::Random random(step, rank);
    for (int row = 0; row < 3 - rank && (step + rank) % 3 != 0 && step != 4; ++row) {
      for (int t = row % 2; t < 2 + rank; ++t) {
        ids(row, t) = static_cast<int>(random.below(30));
        live(row, t) = true;
      }
    }
  }
};

template <class T>
sg::Tensor<T> joined(const sg::Tensor<T>& top, const sg::Tensor<T>& bottom) {
  std::vector<T> values(top.begin(), top.end());
  values.insert(values.end(), bottom.begin(), bottom.end());
  return {top.shape().with(0, top.shape()[0] + bottom.shape()[0]), values};
}

}  // namespace

TEST_CASE("ranks with uneven and empty shards, other shapes and other gates match one process") {
  const bool overlaps = GENERATE(false, true);
  Replica shared{sg::Parameters<double>(1 + world().rank())};
  Replica alone{sg::Parameters<double>(1)};
  world().broadcast(shared.params, shared.adam);
  const std::vector<double> untouched = all_values(shared.params / "never");
  const auto part = sg::compile([&](Ids ids, Flags live, Flags gate) { return shared.loss(ids, live, gate); });
  const auto whole = sg::compile([&](Ids ids, Flags live, Flags gate) { return alone.loss(ids, live, gate); });
  for (int step = 0; step < 8; ++step) {
    const Part own(step, world().rank(), 2 + world().rank());
    if (overlaps) {
      world().accumulate(shared.params, part, own.ids, own.live, own.gate);
    } else {
      part.accumulate(own.ids, own.live, own.gate);
      world().all_reduce(shared.params);
    }
    shared.adam.step();

    Part all(step, 0, 5);
    for (int rank = 1; rank < world().size(); ++rank) {
      const Part other(step, rank, 5);
      std::tie(all.ids, all.live, all.gate) =
          std::tuple{joined(all.ids, other.ids), joined(all.live, other.live), joined(all.gate, other.gate)};
    }
    whole.backward(all.ids, all.live, all.gate);
    alone.adam.step();
  }
  check_close(all_values(shared.params), all_values(alone.params), 1e-10);
  CHECK(all_values(shared.params / "never") == untouched);
}

TEST_CASE("buckets that leave during the backward pass hold the final gradients") {
  const int threads = GENERATE(1, 2);
  const sg::Parameters<double> params(1);
  std::vector<sg::Linear<double>> layers;
  layers.reserve(6);
  for (int i = 0; i < 6; ++i) layers.emplace_back(params / std::to_string(i), 300, 300);
  (params / "1").freeze();
  const auto loss = [&](Real x) {
    x = layers[4](x);  // so its gradient is finished last, out of order
    for (const auto& layer : layers) x = sg::tanh(layer(x));
    return sg::sum(x);
  };
  const auto step = sg::compile(loss, {.threads = threads});
  const Doubles x = Doubles::full({8 + 20 * world().rank(), 300}, 0.1 * (1 + world().rank()));
  const auto gradients = [&] {
    std::vector<double> all;
    for (const auto& parameter : params.list()) {
      if (const auto gradient = parameter.grad()) all.insert(all.end(), gradient->begin(), gradient->end());
    }
    params.clear_grads();
    return all;
  };
  step.backward(x);
  const std::vector<double> expected = world().sum(gradients());
  world().backward(params, step, sg::CallOptions{.seed = 1}, x);
  check_close(gradients(), expected, 1e-12);
}

TEST_CASE("when one rank's overlapped call fails, all throw and can go on") {
  const sg::Parameters<double> params(1);
  const auto table = params.add("table", Doubles::ones({2, 1}));
  const auto step = sg::compile([&](Ids ids) { return sg::sum(sg::embedding(ids, table)); });
  const bool is_faulty = world().rank() == 0;
  CHECK_THROWS_WITH(world().backward(params, step, Ints::full({1}, is_faulty ? 2 : 0)),
                    mentions(is_faulty ? "embedding" : "another rank"));
  params.clear_grads();
  world().backward(params, step, Ints::full({1}, 1));
  check_close(table.grad().value(), {0, 1.0 * world().size()});
}

TEST_CASE("a forward call sees a broadcast") {
  const sg::Parameters<double> params(1 + world().rank());
  const sg::Linear layer(params, 3, 2);
  const auto forward = sg::compile([&](Real x) { return sg::sum(layer(x)); });
  const double before = forward(Doubles::ones({3})).item();
  world().broadcast(params);
  check_close(forward(Doubles::ones({3})), world().sum({world().rank() == 0 ? before : 0}));
}

TEST_CASE("ranks draw different numbers, and metrics add up") {
  const sg::Parameters<double> params(1);
  const auto w = params.add("w", Doubles::ones({1000}));
  world().broadcast(params);
  const Doubles kept = sg::compile([&] { return sg::dropout(w); })({.mode = sg::Mode::training});
  const std::vector<double> sums = world().sum({kept.begin(), kept.end()});
  CHECK(std::count(sums.begin(), sums.end(), 2.0) > 300);
  check_close(world().sum({1, 2}), {1.0 * world().size(), 2.0 * world().size()});
}

TEST_CASE("different models and unweighted gradients are errors on every rank") {
  const sg::Parameters<double> params;
  const auto w = (params / "same").add("w", Doubles::ones({1}));
  if (world().rank() == 1) params.add("extra", Doubles::ones({2}));
  CHECK_THROWS_WITH(world().broadcast(params), mentions("different models"));
  CHECK_THROWS_WITH(world().all_reduce(params), mentions("different models"));
  if (world().rank() > 0) sg::compile([&] { return sg::sum(w * 3); }).backward();
  CHECK_THROWS_WITH(world().all_reduce(params / "same"), mentions("accumulate"));
  world().all_reduce(params / "same", sg::mpi::Combine::sum);
  check_close(w.grad().value(), {3.0 * (world().size() - 1)});
}
