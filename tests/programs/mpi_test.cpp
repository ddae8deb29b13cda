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
  Replica shared{sg::Parameters<double>(1 + world().rank())};
  Replica alone{sg::Parameters<double>(1)};
  world().broadcast(shared.params, shared.adam);
  const std::vector<double> untouched = all_values(shared.params / "never");
  const auto part = sg::compile([&](Ids ids, Flags live, Flags gate) { return shared.loss(ids, live, gate); });
  const auto whole = sg::compile([&](Ids ids, Flags live, Flags gate) { return alone.loss(ids, live, gate); });
  for (int step = 0; step < 8; ++step) {
    const Part own(step, world().rank(), 2 + world().rank());
    part.accumulate(own.ids, own.live, own.gate);
    world().all_reduce(shared.params);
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
