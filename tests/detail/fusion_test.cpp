// Fusion at sizes at which it moves nodes into loops and computes values again.

#include "support/support.hpp"

namespace {

/// A diagonal state-space layer whose carry is [rows, width, state].
struct Selective {
  Index state;
  sg::Parameters<double> params{1};
  sg::Parameter<double> decay = params.add_normal("decay", {48, state});
  sg::Linear<double> mix{params / "mix", 48, 48 + state};

  Real operator()(const Real& x, const Flags& live) const {
    const auto parts = sg::split(mix(sg::masked(x, live)), 48, -1);
    const auto advance = [&](const Real& h, const std::pair<Real, Real>& step) {
      const Real rate = sg::unsqueeze(sg::softplus(step.first), 2);
      const Real across = sg::unsqueeze(step.second, 1);
      const Real next = sg::exp(-rate * sg::exp(decay)) * h + sg::dropout(rate * across, 0.2);
      return std::pair{next, sg::sum(next * across, 2) + sg::max(next, 2)};
    };
    return sg::mean(
        sg::sin(sg::scan(sg::zeros<double>({x.shape()[0], 48, state}), std::pair{parts[0], parts[1]}, advance).second));
  }
};

}  // namespace

TEST_CASE("fused and recomputed chains give what the separate ops give, in less memory", "[passes][large]") {
  const Index state = GENERATE(5, 16, 19);
  const Bools live = random_mask({8, 300}, 2);
  const Doubles x = poisoned(random_tensor({8, 300, 48}, 1), live);
  const auto run = [&](const sg::Passes& passes, int threads = 1) {
    const Selective model{state};
    const auto step =
        sg::compile([&](Real in, Flags mask) { return model(in, mask); }, {.threads = threads, .passes = passes});
    const double loss = step.backward(x, live).item();
    std::vector<double> all = take_gradients(model.params);
    all.push_back(loss);
    return std::pair{all, step.stats()};
  };
  const auto [apart, apart_stats] = run({.fuse_rows = false});
  const auto [kept, kept_stats] = run({.recompute = false});
  const auto [fused, fused_stats] = run({});
  check_close(kept, apart, 1e-13);
  check_close(fused, kept, 0);
  check_close(run({}, 3).first, fused, 0);
  CHECK(kept_stats.nodes < apart_stats.nodes);
  CHECK(kept_stats.bytes < apart_stats.bytes * 2 / 3);
  CHECK(fused_stats.memory_bytes < kept_stats.memory_bytes);
}

TEST_CASE("a mask on rows stays one through shifts along the features", "[passes]") {
  const auto shifted = sg::compile([](Real x, Flags live) {
    x = sg::masked(x, live);
    const Real moved = sg::concat({sg::zeros<double>({4, 1}), sg::slice(x, 1, 0, 5)}, 1);
    return sg::sum(sg::logaddexp(x, moved) + sg::slice(sg::pad(x, 1, 2, 0), 1, 0, 6));
  });
  shifted(random_tensor({4, 6}, 1), random_mask({4}, 1));
  CHECK_THAT(shifted.explain(), !mentions("bool[4, 6]"));
}

namespace {

/// The loss, and the gradients, of a normalisation by hand over all the live rows, and a maximum over each row's steps.
template <class T>
std::vector<double> normalised(const Shape& shape, const sg::Passes& passes, int threads) {
  const sg::Parameters<T> params(1);
  const auto weight = params.add_normal("weight", {shape[-1]});
  const auto in = params.add_normal("in", shape);
  const auto step = sg::compile(
      [&](Flags live) {
        const sg::Var<T> x = sg::masked(3 - in * weight, live);
        const sg::Var<T> centred = x - sg::mean(x, {0, 1});
        const sg::Var<T> y = sg::relu(centred / sg::sqrt(sg::mean(sg::square(centred), {0, 1}) + 1) * weight + 1);
        return sg::sum(sg::max(y, 1)) + sg::sum(sg::square(y - sg::mean(y, 1, true)) * (2 / (y * y + 1)));
      },
      {.threads = threads, .passes = passes});
  const double loss = step.backward(random_mask(shape.before(2), 2, 0.8)).item();
  const bool fuses_sums = passes.fuse_rows && shape.before(2).size() >= 8 && shape[-1] > 1;
  CHECK((step.explain().find("fused_sums") != std::string::npos) == fuses_sums);
  std::vector<double> all = take_gradients(params);
  all.push_back(loss);
  return all;
}

}  // namespace

TEST_CASE("fused sums and merged formulas change no bit, on any number of threads", "[passes]") {
  const Shape shape = GENERATE(Shape{1, 7, 3}, Shape{2, 4, 3}, Shape{3, 50, 1}, Shape{3, 21, 16}, Shape{5, 9, 19},
                               Shape{4, 330, 100}, Shape{3, 40, 640});
  CAPTURE(shape.size());
  const std::vector<double> apart = normalised<double>(shape, {.fuse_rows = false}, 1);
  check_close(normalised<double>(shape, {}, 1), apart, 0);
  check_close(normalised<double>(shape, {.recompute = false}, 3), apart, 0);
  check_close(normalised<float>(shape, {}, 3), normalised<float>(shape, {.fuse_rows = false}, 2), 0);
}

TEST_CASE("a sum over rows takes in its chain, and stores none of it", "[passes]") {
  const Index rows = GENERATE(31, 32, 33, 384, 385, 1000);  // around a chunk and a stretch
  constexpr Index kWidth = 100;
  const Doubles x = random_tensor({rows, kWidth}, 1);
  const Doubles centre = random_tensor({kWidth}, 2);
  std::vector<double> want(kWidth);
  for (Index i = 0; i < x.size(); ++i) want[i % kWidth] += std::pow(x.data()[i] - centre(i % kWidth), 2);
  const auto squares = sg::compile([](Real in, Real mean) { return sg::sum(sg::square(in - mean), 0); });
  check_close(squares(x, centre), want, 1e-13);
  CHECK(squares.stats().bytes < x.size() * Index{sizeof(double)} * 3 / 2);
  CHECK(squares.stats().flops == 3 * x.size());
}
