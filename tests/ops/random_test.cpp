#include "support/support.hpp"

namespace {

const sg::CallOptions kTraining{.mode = sg::Mode::training};

double mean_of(const auto& tensor) {
  return std::accumulate(tensor.begin(), tensor.end(), 0.0) / static_cast<double>(tensor.size());
}

}  // namespace

TEST_CASE("draws have the distributions that they claim", "[ops][random]") {
  const auto [uniform, squares, coins, classes] = sg::compile([](Real p, Real scores, Flags allowed) {
    const Ids drawn = sg::categorical(sg::masked(sg::expand(sg::log(scores), {20000, 3}), allowed));
    return std::tuple{sg::rand<double>({200, 100}), sg::square(sg::randn<double>({20000})), sg::bernoulli(p, {20000}),
                      sg::mean(sg::one_hot<double>(drawn, 3), 0)};
  })(0.3, Doubles({3}, {1, 5, 3}), mask_from({"101"}));
  check_close(std::array{mean_of(uniform), mean_of(squares), mean_of(coins)}, {0.5, 1, 0.3}, 0.015);
  check_close(classes, {0.25, 0, 0.75}, 0.01);
}

TEST_CASE("dropout depends on the seed, the call and the position, and not on padding", "[ops][random]") {
  const auto drop = [](const Bools& live, int calls) {
    const sg::Parameters<double> params(1);
    const auto w = params.add("w", Doubles::ones({500}));
    const auto run = sg::compile([&](Flags mask) {
      const Real x = sg::masked(sg::expand(w, mask.shape() + Shape{500}), mask);
      const auto body = [&](Real h, Real step) { return std::pair{h, sg::dropout(step, 0.2) + sg::dropout(w, 0.5)}; };
      return sg::select(sg::slice(sg::scan(w, sg::dropout(x, 0.1), body).second, 1, 0, 2), 0, 1);
    });
    while (--calls > 0) run(kTraining, live);
    CHECK(run(live) == Doubles::full({2, 500}, 2));
    return run(kTraining, live);
  };
  const Doubles first = drop(mask_from({"11", "11"}), 1);
  CHECK(std::abs(mean_of(first) - 2) < 0.1);
  CHECK(first == drop(mask_from({"0000", "1100", "1010"}), 1));
  CHECK(first != drop(mask_from({"11", "11"}), 2));
  CHECK(!std::equal(first.begin(), first.begin() + 500, first.begin() + 500));
  CHECK_THROWS_WITH(sg::compile([](Real x) { return sg::dropout(x, x); })(kTraining, 1.5), mentions("outside 0 to 1"));
}

TEST_CASE("stochastic depth agrees with evaluation in expectation", "[ops][random]") {
  const sg::Parameters<double> params(1);
  const auto w = params.add("w", Doubles::scalar(2));
  for (const bool per_row : {false, true}) {
    const auto run = sg::compile([&](Real x, Real survival) {
      return sg::stochastic_depth(x, survival, [&](Real in) { return w * in; }, {per_row});
    });
    const Doubles x = Doubles::ones({4, 1});
    CHECK(run(x, 0.25) == Doubles::full({4, 1}, 3));
    CHECK(run(kTraining, x, 0) == x);
    double total = 0;
    bool mixed = false;
    for (int i = 0; i < 4000; ++i) {
      const Doubles y = run(kTraining, x, 0.25);
      total += mean_of(y) / 4000;
      mixed = mixed || y(0, 0) != y(1, 0);
    }
    CHECK(std::abs(total - 3) < 0.15);
    CHECK(mixed == per_row);
  }
}

TEST_CASE("gradients pass through random ops, and a part can be held in evaluation mode", "[ops][random]") {
  const sg::Parameters<double> params(1);
  const sg::Gru gru(params, 2, 3, {.layers = 2, .dropout = 0.3});
  const auto step = sg::compile([&](Real x) {
    return sg::sum(
        sg::stochastic_depth(gru(x).outputs, 0.7, [](Real y) { return sg::dropout(sg::tanh(y)); }, {.per_row = true}));
  });
  const Doubles x = random_tensor({5, 3, 2}, 1);
  CHECK(sg::gradient_check(step, params, x));
  const auto held =
      sg::compile([&](Real in) { return sg::in_mode(sg::Mode::evaluation, [&] { return gru(in).outputs; }); });
  CHECK(held(kTraining, x) == held(x));
}
