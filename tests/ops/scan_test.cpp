#include "support/naive.hpp"

namespace {

const Bools& ragged() {
  static const Bools mask = mask_from({"11111", "00000", "10101", "01100"});
  return mask;
}

struct ScanModel {
  sg::Parameters<double> params{3};
  sg::Linear<double> input{params / "input", 2, 3};
  sg::Linear<double> hidden{params / "hidden", 3, 3};
  sg::Parameter<double> start = params.add_normal("start", {4, 3});
  Doubles xs = poisoned(random_tensor({4, 5, 2}, 1), ragged());

  Real cell(const Real& h, const Real& x) const { return sg::tanh(input(x) + hidden(h)); }

  using Body = std::function<std::pair<Real, Real>(Real, Real)>;

  /// Holds a scan against the same body written out step by step, and against finite differences.
  void check(const Body& body, bool reverse = false) const {
    const auto loss = [](const Real& last, const Real& outputs) {
      return sg::sum(sg::square(last)) + sg::mean(outputs * sg::sigmoid(outputs));
    };
    const auto looped = [&](Real x, Flags live) {
      const auto [last, outputs] = sg::scan(start, sg::masked(x, live), body, {1, reverse, {1}, {1}});
      return loss(last, outputs);
    };
    const auto unrolled = [&](Real x, Flags live) {
      Real carry = start;
      std::vector<Real> outputs(5);
      for (Index i = 0; i < 5; ++i) {
        const Index t = reverse ? 4 - i : i;
        const Flags running = sg::select(live, 1, t);
        const auto [next, output] = body(sg::masked(carry, running), sg::masked(sg::select(x, 1, t), running));
        carry = sg::where(sg::mask_of(sg::masked(next, running)), next, carry);
        outputs[t] = sg::unsqueeze(sg::masked(output, running), 1);
      }
      return loss(sg::masked(carry, sg::any(live, 1)), sg::concat(outputs, 1));
    };
    const Doubles want = sg::compile(unrolled, {.passes = sg::Passes::none()}).backward(xs, ragged());
    const std::vector<double> gradients = take_gradients(params);
    check_close(sg::compile(looped).backward(xs, ragged()), want);
    check_close(take_gradients(params), gradients);
    check_gradients(params, looped, xs, ragged());
  }
};

std::pair<Real, Real> twice(const Real& value) { return {value, value}; }

}  // namespace

TEST_CASE("a scan steps over holes and empty rows, in both directions", "[ops][scan]") {
  const ScanModel m;
  for (const bool reverse : {false, true}) m.check([&](Real h, Real x) { return twice(m.cell(h, x)); }, reverse);
}

TEST_CASE("a scan's body may mix rows, and sees only those that are running", "[ops][scan]") {
  const ScanModel m;
  m.check([&](Real h, Real x) { return twice(m.cell(h + sg::mean(h, 0), x)); });
  m.check([&](Real h, Real x) { return twice(m.cell(sg::matmul(sg::sigmoid(sg::matmul(x, sg::transpose(x))), h), x)); },
          true);
}

TEST_CASE("a mask may be computed inside a scan", "[ops][scan]") {
  const ScanModel m;
  m.check([&](Real h, Real x) { return twice(m.cell(h, sg::masked(x, sg::sum(h, -1) > -0.3))); });
  m.check([&](Real h, Real x) { return std::pair{sg::masked(m.cell(h, x), h > 0), h}; });
  m.check([&](Real h, Real x) { return twice(m.cell(sg::where(h > 0, sg::sqrt(h), h), x)); });
}

TEST_CASE("scans nest, and read values from outside", "[ops][scan]") {
  const ScanModel m;
  m.check([&](Real h, Real x) {
    const auto [last, all] =
        sg::scan(h, 3, [&](Real inner) { return twice(m.cell(inner * m.start, x)); }, {.reverse = true});
    return std::pair{last, sg::sum(all, 1)};
  });
}

TEST_CASE("a body may ignore its carry or its input", "[ops][scan]") {
  const ScanModel m;
  m.check([&](Real h, Real x) { return std::pair{m.input(x), h}; });
  m.check([&](Real h, Real) { return std::pair{h, Real(m.start)}; });
}

TEST_CASE("two ragged masks meet", "[ops][scan]") {
  const ScanModel m;
  const Bools other = mask_from({"11011", "11111", "00111", "10011"});
  const Doubles ys = poisoned(random_tensor({4, 5, 2}, 2), other);
  const auto both = [&](Real x, Flags a, Real y, Flags b) {
    const auto body = [&](Real h, auto pair) { return twice(m.cell(h, pair.first * pair.second)); };
    return sg::scan(m.start, std::pair{sg::masked(x, a), sg::masked(y, b)}, body).second;
  };
  const Bools live = sg::compile([&](Real x, Flags a, Real y, Flags b) { return sg::mask_of(both(x, a, y, b), 2); })(
      m.xs, ragged(), ys, other);
  CHECK(live == mask_from({"11011", "00000", "00101", "00000"}));
  check_gradients(
      m.params, [&](Real x, Flags a, Real y, Flags b) { return sg::sum(both(x, a, y, b)); }, m.xs, ragged(), ys, other);

  // Each step of one sequence pools over all the live steps of the other.
  const auto pooled = [&](Real x, Flags a, Real y, Flags b) {
    const Real memory = m.input(sg::masked(y, b));
    const auto body = [&](Real h, Real step) {
      return twice(m.cell(sg::mean(sg::tanh(memory * sg::unsqueeze(h, 1)), 1), step));
    };
    return sg::sum(sg::scan(m.start, sg::masked(x, a), body).second);
  };
  check_gradients(m.params, pooled, m.xs, ragged(), ys, other);
}

TEST_CASE("a scan runs over any leading axes, with carries of any type", "[ops][scan]") {
  const auto run = sg::compile([](Real x, Flags live) {
    const auto body = [](auto carry, Real step) {
      return std::pair{std::pair{carry.first + step, carry.second + 1}, carry.second};
    };
    return sg::scan(std::pair{sg::zeros<double>({2, 2}), sg::zeros<int>({2, 2})}, sg::masked(x, live), body,
                    {.axis = 2, .carry_row_axes = {2, 2}});
  });
  const auto [last, counts] = run(Doubles({2, 2, 3}, {1, 2, 3, 4, kNan, 6, kNan, kNan, kNan, kNan, 8, kNan}),
                                  mask_from({"111", "101", "000", "010"}).reshaped({2, 2, 3}));
  check_close(last.first, {6, 10, 0, 8});
  check_close(last.second, {3, 2, 0, 1});
  check_close(counts, {0, 1, 2, 0, 0, 1, 0, 0, 0, 0, 0, 0});
}

TEST_CASE("a scan with no steps or no rows leaves its body without a gradient", "[ops][scan]") {
  const ScanModel m;
  const auto step = sg::compile([&](Real x) {
    return sg::sum(sg::scan(sg::slice(m.start, 0, 0, x.shape()[0]), x, [&](Real h, Real in) {
                     return twice(m.cell(h, in));
                   }).first);
  });
  step.backward(Doubles::zeros({4, 0, 2}));
  CHECK(!m.start.grad());  // no row has a step, so none has a final carry
  CHECK(!m.hidden.weight().grad());
  m.params.clear_grads();
  CHECK(step.backward(Doubles::zeros({0, 5, 2})).item() == 0);
  CHECK(!m.start.grad());
  CHECK(!m.hidden.weight().grad());
}

TEST_CASE("a product leaves out the padding of a value from outside the loop", "[ops][scan]") {
  const auto run = sg::compile([](Real a, Flags used, Real b, Flags columns) {
    const auto body = [&](Real h, Real step) { return std::pair{h, sg::matmul(step, sg::masked(b, columns))}; };
    return sg::scan(b, sg::masked(a, used), body).second;
  });
  check_close(run(Doubles::ones({1, 2, 2}), mask_from({"10", "10"}).reshaped({1, 2, 2}),
                  Doubles({2, 2}, {3, 4, kNan, kNan}), mask_from({"10"})),
              {3, 0, 3, 0});
}

TEST_CASE("a product with a value from outside the loop may have a mask that follows the carry", "[ops][scan]") {
  const auto run = sg::compile([](Real start, Real b) {
    return sg::scan(start, 2, [&](Real h) { return twice(sg::matmul(sg::masked(h, h > 0), b)); }).second;
  });
  check_close(run(Doubles({1, 2}, {1, -1}), Doubles({2, 2}, {-2, 3, 5, 7})), {-2, 3, 15, 21});
}

TEST_CASE("a mask on rows alone adds no loop to those of the model", "[ops][scan]") {
  const ScanModel m;
  const auto step = sg::compile([&](Real x, Flags live) {
    const auto body = [&](Real h, Real in) { return twice(m.cell(h, in)); };
    return sg::sum(sg::masked(sg::scan(m.start, x, body).second, live));
  });
  step.backward(Doubles::ones({4, 5, 2}), random_mask({4}, 1));
  const std::string listing = step.explain();
  CHECK(listing.find("loop of") != std::string::npos);
  CHECK(listing.find("load bool") == std::string::npos);
}

TEST_CASE("a scan explains what is wrong with it", "[ops][scan]") {
  const auto x = Doubles::zeros({2, 3, 4});
  CHECK_THROWS_WITH(sg::compile([](Real in) {
                      return sg::scan(sg::zeros<double>({4}), in, [](Real h, Real step) { return twice(h + step); });
                    })(x),
                    mentions("A carry keeps its shape"));
  const auto leaks = sg::compile([](Real in) {
    Real leaked;
    sg::scan(in, 2, [&](Real h) { return twice(leaked = h + 1); });
    return leaked;
  });
  CHECK_THROWS_WITH(leaks(x), mentions("used outside it"));
}

TEST_CASE("a scan carries rows of each short width, and sums a gradient over many steps", "[ops][scan]") {
  constexpr Index kRows = 5;
  constexpr Index kSteps = 70;
  const Index width = GENERATE(1, 2, 3, 4, 5, 8, 9, 16, 17);
  CAPTURE(width);
  const Bools live = random_mask({kRows, kSteps}, 1);
  const Floats x = poisoned(random_tensor<float>({kRows, kSteps, width}, 2), live);
  const sg::Parameters<float> params;
  const auto gain = params.add("gain", Floats::ones({kRows, width}));
  const auto model = [&](Float in, Flags flags) {
    const auto advance = [&](const Float& total, const Float& step) { return std::pair{total + gain * step, step}; };
    const Float last = sg::scan(sg::zeros<float>({kRows, width}), sg::masked(in, flags), advance).first;
    return std::pair{sg::sum(last), last};
  };
  Floats totals = Floats::zeros({kRows, width});
  for (Index row = 0; row < kRows; ++row) {
    for (Index step = 0; step < kSteps; ++step) {
      for (Index i = 0; i < width && live(row, step); ++i) totals(row, i) += x(row, step, i);
    }
  }
  check_close(sg::compile(model).backward(x, live).second, totals, 1e-5);
  check_close(gain.grad().value(), totals, 1e-5);
}
