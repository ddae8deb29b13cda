#include "support/support.hpp"

namespace {

struct Carrying {
  sg::Parameters<double> params{1};
  sg::Stateful<sg::Lstm<double>> lstm{params, sg::Lstm(params, 2, 3, {.layers = 2}), 3};
  Doubles x = random_tensor({3, 4, 2}, 1);
  sg::CallOptions training{.mode = sg::Mode::training};

  /// Row by row, the last layer's h.
  std::vector<std::vector<double>> stored(sg::Mode mode = sg::Mode::training) const {
    const Doubles h = lstm.states(mode)[2].value();
    std::vector<std::vector<double>> rows;
    for (const double* row = h.begin(); row != h.end(); row += 3) rows.emplace_back(row, row + 3);
    return rows;
  }
};

}  // namespace

TEST_CASE("two chunks with carried state give the outputs of one long run", "[state]") {
  const Carrying m;
  const auto half = sg::compile([&](Real x, Flags live) { return m.lstm(sg::masked(x, live)).outputs; });
  const auto whole = sg::compile([&](Real x, Flags live) { return m.lstm.layer()(sg::masked(x, live)).outputs; });
  const Doubles first = half(m.training, m.x, mask_from({"1100", "0000", "1000"}));
  half(m.x, Bools::ones({3, 4}));  // validating in between disturbs nothing
  Doubles both = half(m.training, m.x, mask_from({"0011", "0110", "0000"}));
  std::transform(both.begin(), both.end(), first.begin(), both.begin(), std::plus());
  CHECK(both == whole(m.x, mask_from({"1111", "0110", "1000"})));
  CHECK(m.stored() != m.stored(sg::Mode::evaluation));
}

TEST_CASE("a second use in one call continues from the first", "[state]") {
  const Carrying m;
  const sg::BatchNorm norm(m.params / "norm", 2, {.momentum = 0.5});
  const Doubles want = sg::compile([&](Real x) { return m.lstm.layer()(sg::concat({x, x}, 1)).last[1].h; })(m.x);
  sg::compile([&](Real x) { m.lstm(x), m.lstm(x), norm(x * 0 + 4), norm(x * 0 + 8); })(m.training, m.x);
  CHECK(m.lstm.states()[2].value() == want);
  check_close(m.params.state("norm.running_mean").value(), {5, 5});
}

TEST_CASE("state resets by row and in mid-sequence, with no gradient across a reset", "[state]") {
  const Carrying m;
  const auto step = sg::compile([&](Real x, Flags reset) { return sg::sum(m.lstm(x, {.reset = reset}).last[1].h); });
  step.backward(m.x, Bools::zeros({3}));
  const auto fresh = m.stored();
  step.backward(m.x, Bools({3}, {false, true, false}));
  CHECK((m.stored()[0] != fresh[0] && m.stored()[1] == fresh[1]));
  m.lstm.reset(Bools({3}, {true, false, false}));
  CHECK((m.stored()[0] == std::vector(3, 0.0) && m.stored()[1] == fresh[1]));

  const Doubles gradient = std::get<0>(step.argument_gradients(m.x, mask_from({"0010", "0000", "1000"})).second);
  CHECK((gradient(0, 1, 0) == 0 && gradient(0, 2, 0) != 0 && gradient(1, 0, 0) != 0));
  CHECK(m.stored(sg::Mode::evaluation)[2] == fresh[2]);
}

TEST_CASE("a batch addresses streams by id, or must have them all", "[state]") {
  const Carrying m;
  const auto plain = sg::compile([&](Real x) { return sg::mean(m.lstm(x).outputs); });
  const auto mapped = sg::compile(
      [&](Real x, Ids ids, Flags live) { return sg::mean(m.lstm(sg::masked(x, live), {.ids = ids}).outputs); });
  CHECK_THROWS_WITH(plain.backward(Doubles::zeros({2, 4, 2})), mentions("2 rows, but the state has 3 streams"));
  CHECK_THROWS_WITH(plain.accumulate(m.x), mentions("stream ids"));
  plain.backward(m.x);
  const auto once = m.stored();
  m.params.clear_grads();
  m.lstm.reset();

  CHECK_THROWS_WITH(mapped.accumulate(m.x, Ints({3}, {1, 1, 0}), Bools::ones({3})),
                    mentions("two live rows have the id 1"));
  mapped.accumulate(m.x, Ints({3}, {2, 99, 0}), Bools({3}, {true, false, true}));
  CHECK(m.stored() == std::vector{once[2], std::vector(3, 0.0), once[0]});
  m.params.clear_grads();
  m.lstm.resize(2);
  CHECK(m.stored() == std::vector{once[2], std::vector(3, 0.0)});
  CHECK_THROWS_AS(plain.backward(m.x), sg::Error);
  plain.backward(Doubles::ones({2, 4, 2}));
  CHECK(m.stored()[1] != std::vector(3, 0.0));
}

TEST_CASE("memory stays flat over 10,000 batches", "[state][large]") {
  const Carrying m;
  const auto step = sg::compile([&](Real x) { return sg::mean(m.lstm(x).outputs); });
  for (int i = 0; i < 1 << 14; ++i) step.backward(m.x);  // the call at which it is traced again is the last
  const Index memory = step.stats().memory_bytes;
  const long before = allocations();
  for (int i = 0; i < 10000; ++i) step.backward(m.x);
  const long made = allocations() - before;
  CHECK(made == 10000);  // the losses
  CHECK(step.stats().memory_bytes == memory);
}

TEST_CASE("updates take effect together, where live, and only if finite", "[state]") {
  const sg::Parameters<double> params;
  const auto a = params.add_state("a", Doubles({2}, {1, 2}));
  const auto b = params.add_state("b", Doubles({2}, {3, 4}));
  const auto swap = sg::compile([&](Real factor, Flags live) {
    a.update(sg::masked(b, live));
    b.update(a * factor);
  });
  swap(1, Bools({2}, {true, false}));
  check_close(a.value(), {3, 2});
  check_close(b.value(), {1, 2});
  swap(kInfinity, Bools::ones({2}));
  CHECK(swap.stats().withheld_updates == 1);
  check_close(b.value(), {1, 2});
  CHECK_THROWS_WITH(sg::compile([&](Real x) { a.update(x); })(1), mentions("never broadcasts"));

  sg::compile([&](Real x, Flags live) {
    sg::scan(sg::zeros<double>({}), sg::masked(x, live), [&](Real h, Real step) {
      return a.update(step), std::pair{h, h};
    });
  })(Doubles({2, 3}, {5, 6, 7, 8, 9, 10}), mask_from({"110", "000"}));
  check_close(a.value(), {6, 2});
}

TEST_CASE("streams with ids cost no more in a branch than outside one", "[state]") {
  const sg::Parameters<double> params(1);
  const sg::Gru<double> gru(params / "gru", 2, 8);
  const sg::Stateful inside(params / "inside", gru, 2000);
  const sg::Stateful outside(params / "outside", gru, 2000);
  const auto branch = sg::compile([&](Real x, Ids ids, Flags on) {
    return sg::cond(
        on, [&] { return sg::sum(inside(x, {.ids = ids}).outputs); }, [&] { return sg::sum(x); });
  });
  const auto plain = sg::compile([&](Real x, Ids ids) { return sg::sum(outside(x, {.ids = ids}).outputs); });
  const Doubles x = random_tensor({2, 3, 2}, 1);
  const Ints ids({2}, {1500, 7});
  for (const bool on : {true, false, true}) {
    const Doubles got = branch(x, ids, on);
    if (on) check_close(got, plain(x, ids));
    check_close(inside.states(sg::Mode::evaluation)[0].value(), outside.states(sg::Mode::evaluation)[0].value());
    CHECK(branch.stats().bytes < plain.stats().bytes + 4000);
    CHECK(branch.stats().memory_bytes < plain.stats().memory_bytes + 4000);
  }
}

TEST_CASE("choices between rows, in any branch, write only the rows that change", "[state]") {
  constexpr Index kRows = 50;
  constexpr Index kWidth = 400;
  const sg::Parameters<double> params;
  const auto state = params.add_state("state", Doubles::ones({kRows, kWidth}));
  const auto f = sg::compile([&](Real x, Ids row, Flags on) {
    const Real all = sg::expand(x, {kRows, kWidth});
    const Real old = state;
    const Ids rows = sg::unsqueeze(sg::arange(kRows), 1);
    const auto then = [&] {
      state.update(sg::where(rows == row, all, old));
      state.update(sg::masked(all * 2, rows == row + 1));
      return x;
    };
    const auto otherwise = [&] {
      state.update(sg::where(rows != row, old, 0));
      return x;
    };
    return sg::cond(on, then, otherwise);
  });
  Doubles want = state.value();
  const auto check_rows = [&](double third, double fourth) {
    std::fill_n(&want(3, 0), kWidth, third);
    std::fill_n(&want(4, 0), kWidth, fourth);
    CHECK(state.value() == want);
    CHECK(f.stats().bytes < kRows * kWidth * 8 / 2);
  };
  f(5, 3, true);
  check_rows(5, 10);
  f(7, 4, false);
  check_rows(5, 0);
  f(kNan, 3, true);
  check_rows(5, 0);
  CHECK(f.stats().withheld_updates == 1);
}
