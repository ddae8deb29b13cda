// Only data makes a position live.

#include "support/support.hpp"

namespace joins {

/// The live steps of `join(x, speaker)`, where `x` is ones of [3, steps, 2] under `live`, and `speaker` an argument.
Bools live_steps(const Bools& live, const std::function<Real(const Real&, const Real&)>& join) {
  const auto f = sg::compile(
      [&](Real x, Flags steps, Real speaker) { return sg::mask_of(join(sg::masked(x, steps), speaker), 2); });
  return f(Doubles::ones(live.shape() + Shape{2}), live, Doubles::ones({3, 2}));
}

TEST_CASE("filler is dead where the data beside it is, at any number of steps", "[padding][joins]") {
  const auto over_steps = [](const Real& speaker, const Real& x) {
    return sg::expand(sg::unsqueeze(speaker, 1), x.shape());
  };
  const std::vector<std::function<Real(const Real&, const Real&)>> ways{
      [&](const Real& x, const Real& speaker) {
        return sg::concat({x, over_steps(speaker, x)}, -1);
      },
      [&](const Real& x, const Real& speaker) {
        return sg::stack({over_steps(speaker, x), x}, 2);
      },
      [](const Real& x, const Real&) {
        return sg::concat({x, sg::randn<double>(x.shape())}, -1);
      },
      [](const Real& x, const Real&) {
        return sg::concat({x, sg::cast<double>(!sg::mask_of(x))}, -1);
      },
      [](const Real& x, const Real&) { return sg::where(sg::rand<double>(x.shape()) < 0.9, 0, x); },
      [&](const Real& x, const Real& speaker) {
        const auto body = [&](std::tuple<> none, const Real& step) {
          return std::pair{none, sg::concat({step, speaker}, -1)};
        };
        return sg::scan(std::tuple<>(), x, body).second;
      }};
  for (const Bools& live : {mask_from({"110", "011", "000"}), mask_from({"1", "0", "1"})}) {
    for (const auto& join : ways) CHECK(live_steps(live, join) == live);
  }
}

TEST_CASE("unmasked data beside padding is an error that names both mends", "[padding][joins]") {
  const auto both_mends =
      mentions("masked(data, live); or if the dead entries are missing readings, fill them first with unmask");
  for (const Bools& live : {mask_from({"110"}), mask_from({"0"})}) {
    const Doubles x = Doubles::ones(live.shape() + Shape{1});
    CHECK_THROWS_WITH(sg::at_once(
                          [](Real a, Flags on, Real b) {
                            return sg::concat({sg::masked(a, on), b}, -1);
                          },
                          x, live, x),
                      both_mends);
    CHECK_THROWS_WITH(
        sg::at_once([](Real a, Flags on, Real b) { return sg::where(b < 0, sg::masked(a, on), b); }, x, live, x),
        both_mends);
  }
}

TEST_CASE("such a join passes if its result is masked, in the batches where that hides the padding",
          "[padding][joins]") {
  const auto f = sg::compile([](Real a, Flags on, Real b, Flags again) {
    return sg::mean(sg::masked(sg::square(sg::concat({sg::masked(a, on), b}, -1)), again));
  });
  const Doubles x({1, 3, 1}, {1, 3, kNan});
  check_close(f(x, mask_from({"110"}), x, mask_from({"110"})), {5});
  CHECK_THROWS_WITH(f(x, mask_from({"100"}), x, mask_from({"110"})), mentions("would make its padding live"));
}

TEST_CASE("a condition fills the mask that it was made from, and no other", "[padding][joins]") {
  const Ints ids({4}, {5, 0, 7, 0});
  const Bools steps({4}, {true, true, false, false});
  const auto filled = [&](const std::function<Flags(const Ids&, const Ids&)>& is_missing) {
    const auto f = sg::compile([&](Ids given, Flags live) {
      const Ids x = sg::masked(sg::masked(given, live), given != 0);
      return sg::unmask(sg::where(is_missing(given, x), 9, x), -1);
    });
    return f(ids, steps);
  };
  CHECK(filled([](const Ids& given, const Ids&) { return given == 0; }) == Ints({4}, {5, 9, -1, -1}));
  CHECK(filled([](const Ids& given, const Ids&) { return given == 7; }) == Ints({4}, {5, -1, -1, -1}));
  CHECK(filled([](const Ids&, const Ids& x) { return !sg::mask_of(x); }) == Ints({4}, {5, 9, 9, 9}));
  CHECK(filled([](const Ids&, const Ids& x) { return sg::unmask(x < 0, true); }) == Ints({4}, {5, 9, 9, 9}));
}

TEST_CASE("a class token is as live as its source, but for a mask on whole rows", "[padding][joins]") {
  const auto f = sg::compile([](Real x, Flags rows, Flags steps) {
    return sg::mask_of(sg::concat({sg::zeros<double>({3, 1, 1}), sg::masked(sg::masked(x, rows), steps)}, 1), 2);
  });
  const Bools rows({3}, {true, true, false});
  CHECK(f(Doubles::ones({3, 2, 1}), rows, mask_from({"10", "00", "11"})) == mask_from({"110", "100", "000"}));
  CHECK(f(Doubles::ones({3, 1, 1}), rows, mask_from({"1", "0", "1"})) == mask_from({"11", "10", "00"}));
}

TEST_CASE("a final carry is dead in a row without steps, until a later piece brings some", "[padding][scan]") {
  const auto add = [](Real total, Real step) { return std::pair{total + step, std::tuple<>()}; };
  const auto f = sg::compile([&](Real x, Flags live) {
    x = sg::masked(x, live);
    const Real first = sg::scan(sg::full({3}, 10.0), sg::slice(x, 1, 0, 1), add).first;
    const Real second = sg::scan(sg::stop_gradient(first), sg::slice(x, 1, 1), add).first;
    return std::pair{sg::unmask(first, -1), sg::unmask(second, -1)};
  });
  const auto [first, second] = f(Doubles::ones({3, 3}), mask_from({"100", "011", "000"}));
  check_close(first, {11, -1, -1});
  check_close(second, {11, 12, -1});
}

TEST_CASE("a final carry is dead where a mask from outside the loop keeps the body from advancing it",
          "[padding][scan]") {
  const auto f = sg::compile([](Real code, Flags rows) {
    const auto advance = [&](Real h) { return std::pair{h + sg::masked(code, rows), std::tuple<>()}; };
    return sg::mean(sg::scan(sg::zeros_like(code), 3, advance).first);
  });
  check_close(f(Doubles({2, 1}, {2, kNan}), Bools({2}, {true, false})), {6});
}

TEST_CASE("flags beside the value that they mask, and sums scattered into filler, are filler", "[padding][joins]") {
  const auto f = sg::compile([](Real x, Flags live, Ids to) {
    const Real flags = sg::unsqueeze(sg::cast<double>(live), 1);
    const Real received = sg::scatter_add(sg::zeros_like(x), 0, to, sg::full(to.shape(), 1.0));
    return sg::mean(sg::concat({sg::masked(x, live), flags, received}, -1));
  });
  check_close(f(Doubles({2, 1}, {3, kNan}), Bools({2}, {true, false}), Ints::zeros({2, 1})), {2});
}

TEST_CASE("frames that a reshape has stacked are dead where all their steps are", "[padding][joins]") {
  const sg::Parameters<double> params(1);
  const sg::Linear<double> linear(params, 4, 1);
  const auto f = sg::compile([&](Real x, Flags live) {
    return sg::mask_of(linear(sg::reshape(sg::masked(x, live), {2, -1, 4})), 2);
  });
  CHECK(f(Doubles::ones({2, 4, 2}), mask_from({"1110", "1100"})) == mask_from({"11", "10"}));
  CHECK_THROWS_WITH(f(Doubles::ones({2, 4, 2}), mask_from({"1111", "0110"})), mentions("live_first"));
}

TEST_CASE("a flag that sums over something unmasked fills nothing on purpose", "[padding][joins]") {
  const auto join = [](const Real& x, const Real&) {
    return sg::cond(
        sg::sum(sg::unmask(x)) < 0, [&] { return x; }, [&] { return sg::ones_like(x); });
  };
  const Bools live = mask_from({"110", "011", "000"});
  CHECK(live_steps(live, join) == live);
}

TEST_CASE("a mask of size 1 that is broadcast does not pass to filler", "[padding][joins]") {
  const auto f = [](Real x, Flags on, Flags picks) { return sg::where(picks, sg::masked(x, on), sg::full({2}, 7.0)); };
  check_close(sg::at_once(f, Doubles::ones({1}), Bools({1}, {false}), Bools({2}, {false, true})), {7, 0});
}

TEST_CASE("a window refuses enclosed padding in a tangent too, and along an axis that it only crosses",
          "[padding][joins]") {
  const sg::Parameters<double> params(1);
  const sg::Conv2d<double> conv(params, 1, 1, {1, 3}, {.padding = {0, 1}});
  const auto f = [&](Real given, Flags live) {
    const Real x = sg::masked(given, live);
    return conv(sg::unsqueeze(sg::jvp(sg::concat({x, sg::mean(x, 1, true)}, 1), x, x), -1));
  };
  CHECK_THROWS_WITH(sg::at_once(f, Doubles::ones({1, 2, 3}), mask_from({"10"})), mentions("live_first"));
}

TEST_CASE("a gradient rule's own nodes say nothing of where a join is in use", "[padding][joins]") {
  const auto f = [](Real a, Flags on, Real b) {
    const Real both = sg::concat({sg::masked(a, on), b}, -1);
    const auto rule = [&](const std::vector<Real>&, const Real&, const Real& g) { return std::vector{g * both}; };
    const Real hidden = sg::masked(both, on);
    return sg::sum(sg::custom_gradient(hidden, {hidden}, 2, rule));
  };
  const Doubles x({1, 2, 1}, {1, 3});
  check_close(sg::at_once(f, x, mask_from({"10"}), x), {2});
}

TEST_CASE("a value with flags on its features is no filler along them, however few they are", "[padding][joins]") {
  const sg::Parameters<double> params(1);
  for (const sg::Index features : {1, 2}) {
    const sg::Shape shape{1, 1, features};
    const auto table = params.add("table" + std::to_string(features), Doubles::ones(shape));
    const auto f = [&](Flags present, Real x, Flags live, Flags picks) {
      return sg::sum(sg::where(picks, sg::masked(x, live), sg::masked(table, present)));
    };
    check_close(
        sg::at_once(f, Bools::ones(shape), Doubles::ones({features}), Bools::zeros({features}), Bools::zeros(shape)),
        {static_cast<double>(features)});
  }
}

TEST_CASE("filler in a cond takes the mask that the other branch would have if it were taken", "[padding][joins]") {
  const auto f = sg::compile([](Real x, Flags live, Flags flag) {
    Real filler = sg::zeros<double>(x.shape());
    const Real filled_if_flagged = sg::where(sg::unmask(flag), filler, sg::masked(x, live));
    const Real chosen = sg::cond(
        flag, [&] { return filler; }, [&] { return sg::tanh(filled_if_flagged); });
    return sg::mask_of(chosen, 2);
  });
  const Bools live = mask_from({"110", "100"});
  for (const bool flag : {false, true}) CHECK(f(Doubles::ones({2, 3, 2}), live, flag) == live);
}

}  // namespace joins
