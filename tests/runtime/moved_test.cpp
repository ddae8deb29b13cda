// An object that has been moved from either works as before or throws.

#include "support/support.hpp"

namespace {

/// Moves from `object`, by construction and by assignment if it has that, and destroys what took its place.
template <class T>
void move_from(T& object) {
  T taker(std::move(object));
  if constexpr (std::is_move_assignable_v<T>) {
    object = std::move(taker);
    taker = std::move(object);
  }
}

}  // namespace

TEST_CASE("handles stay usable after a move", "[moved]") {
  sg::Parameters<double> params(1);
  move_from(params);
  auto w = (params / "part").add("w", Doubles::scalar(3));
  auto offset = params.add_state("offset", Doubles::scalar(1));
  sg::Views views(params);
  move_from(w);
  move_from(offset);
  move_from(views);
  auto step = sg::compile([&](Real x) {
    move_from(x);
    return w * x + offset;
  });
  move_from(step);
  CHECK(step.backward(2).item() == 7);
  CHECK(step.stats().plans == 1);
  sg::Sgd(views, {.learning_rate = 1}).step();
  CHECK(params.at("part.w").value().item() == 1);
}

TEST_CASE("layers stay usable after a move", "[moved]") {
  const sg::Parameters<double> params(1);
  sg::Embedding embed(params / "embed", 5, 4);
  sg::Linear linear(params / "linear", 4, 4);
  sg::Conv1d conv(params / "conv", 4, 4, 1);
  sg::LayerNorm layer_norm(params / "layer_norm", 4);
  sg::BatchNorm batch_norm(params / "batch_norm", 4);
  sg::MultiheadAttention attention(params / "attention", 4, 2);
  sg::AttentionLstmCell cell(params / "cell", 4, 4, 4, 4);
  const auto model = [&](Ids ids) {
    const Real x = attention(batch_norm(layer_norm(conv(linear(embed(ids)))))).context;
    return cell(sg::mean(x, 1), cell.initial_state({2}), cell.prepare(x)).state.h;
  };
  const Ints ids = random_tensor<int>({2, 3}, 1, 0, 5);
  const Doubles before = sg::compile(model)(ids);
  [](auto&... layers) { (move_from(layers), ...); }(embed, linear, conv, layer_norm, batch_norm, attention, cell);
  CHECK(sg::compile(model)(ids) == before);
}

TEST_CASE("recurrent layers stay usable after a move", "[moved]") {
  const sg::Parameters<double> params(1);
  sg::Lstm lstm(params / "lstm", 2, 3, {.layers = 2});
  sg::Stateful gru(params / "carried", sg::Gru(params / "gru", 3, 3), 2);
  const auto model = [&](Real x) { return gru(lstm(x).outputs).outputs; };
  const Doubles x = random_tensor({2, 3, 2}, 1);
  const Doubles before = sg::compile(model)(x);
  move_from(lstm);
  move_from(gru);
  gru.reset(sg::Mode::evaluation);
  CHECK(sg::compile(model)(x) == before);
}

TEST_CASE("a pinned plan and an optimizer say that they have been moved from", "[moved]") {
  sg::Pinned pinned = sg::compile([](Real x) { return x * 2; }).pin(1);
  move_from(pinned);
  double result = 0;
  CHECK_THROWS_WITH(pinned({1.0}, {result}), mentions("moved from"));

  const sg::Parameters<double> params;
  sg::Adam adam(params);
  move_from(adam);
  CHECK_THROWS_WITH(adam.set_threads(1), mentions("moved from"));
  CHECK_THROWS_WITH(adam.add_group(params, {}), mentions("moved from"));
  CHECK_THROWS_WITH(adam.set_schedule(nullptr), mentions("moved from"));
  CHECK_THROWS_WITH(adam.set_learning_rate(1), mentions("moved from"));
  CHECK_THROWS_WITH(adam.learning_rate(), mentions("moved from"));
  CHECK_THROWS_WITH(adam.step(), mentions("moved from"));
  adam = sg::Adam(params);
  params.add("w", Doubles::ones({1})).set_grad(Doubles::ones({1}));
  CHECK(adam.step().applied);
}

TEST_CASE("buckets outlast a move, and a batch refuses to pad what it cannot hold", "[moved]") {
  sg::Buckets buckets({{2}, {2}, {2}}, {.max_tokens = 4});
  move_from(buckets);
  std::vector<sg::BucketBatch> epoch = buckets.epoch(0);
  REQUIRE(epoch.size() == 2);
  const auto sequence = [](Index) { return std::vector{1, 2}; };
  move_from(epoch[0]);
  CHECK_THROWS_WITH(epoch[0].pad(0, sequence), mentions("no side 0"));
  CHECK_THROWS_WITH(buckets.buckets()[0].pad(0, sequence), mentions("3 examples do not fit 2 rows"));
}
