// Streams, modes and layers do not touch one another's state.

#include "support/support.hpp"

namespace streams {

TEST_CASE("one stream's NaN withholds all of its own state, and no other's", "[state]") {
  const sg::Parameters<double> params(1);
  const sg::Stateful lstm(params, sg::Lstm<double>(params, 1, 2, {.layers = 2}), 3);
  const auto f = sg::compile([&](Real x, Ids ids) { return lstm(x, {.ids = ids}).outputs; });
  f(Doubles({2, 1, 1}, {kNan, 1}), Ints({2}, {2, 0}));
  CHECK(f.stats().withheld_updates == 4);
  for (const sg::State<double>& state : lstm.states(sg::Mode::evaluation)) {
    CHECK(state.value()(0, 0) != 0);
    CHECK(state.value()(2, 0) == 0);
  }
}

TEST_CASE("an infinity that a state keeps where its update is dead withholds nothing", "[state]") {
  const sg::Parameters<double> params;
  const auto best = params.add_state("best", Doubles::full({1, 2}, -kInfinity));
  const auto f = sg::compile([&](Real x, Flags live) { best.update(sg::maximum(best, sg::masked(x, live))); });
  f(Doubles({1, 2}, {3, kNan}), mask_from({"10"}));
  CHECK(best.value() == Doubles({1, 2}, {3, -kInfinity}));
  CHECK(f.stats().withheld_updates == 0);
}

TEST_CASE("a StatefulConv1d has a past for each mode, and reset clears both", "[state]") {
  const sg::Parameters<double> params;
  const sg::StatefulConv1d conv(params, sg::Conv1d<double>(params, 1, 1, 2, {.bias = false, .causal = true}), 1);
  params.at("weight").assign(Doubles({1, 1, 2}, {1, 0}));
  const auto f = sg::compile([&](Real x) { return conv(x); });
  const auto past = [&](sg::Mode mode, double next) {
    return f({.mode = mode}, Doubles::full({1, 1, 1}, next)).item();
  };
  past(sg::Mode::training, 1);
  past(sg::Mode::evaluation, 2);
  CHECK(past(sg::Mode::training, 3) == 1);
  CHECK(past(sg::Mode::evaluation, 4) == 2);
  conv.reset(sg::Mode::evaluation);
  CHECK(past(sg::Mode::evaluation, 5) == 0);
  CHECK(past(sg::Mode::training, 6) == 3);
  conv.reset();
  CHECK(past(sg::Mode::training, 7) + past(sg::Mode::evaluation, 8) == 0);
}

TEST_CASE("a cache serves one layer, in any number of functions", "[cache]") {
  const sg::Parameters<double> params(1);
  const sg::MultiheadAttention<double> first(params / "first", 2, 1);
  const sg::MultiheadAttention<double> second(params / "second", 2, 1);
  const auto cache = first.cache(params / "cache", 1, 8);
  const Doubles x = Doubles::ones({1, 1, 2});
  sg::at_once([&](Real v) { return first(first(v, cache), cache); }, x);
  CHECK_THROWS_WITH(sg::at_once([&](Real v) { return second(v, cache); }, x), mentions("a cache of its own"));
  CHECK(cache.lengths() == Ints({1}, {2}));
}

}  // namespace streams
