// Mistakes in a training loop give an error, and leave the model as it was.

#include "support/support.hpp"

namespace mistakes {

struct Scaling {
  sg::Parameters<double> params;
  sg::Parameter<double> w = params.add("layer.w", Doubles::ones({2}));
};

TEST_CASE("accumulate refuses a loss that mixes rows, unless it is given weights", "[accumulate]") {
  const Scaling m;
  const sg::BatchNorm<double> norm(m.params / "norm", 2);
  const std::vector<std::function<Real(const Real&)>> mixers{
      [](const Real& x) { return sg::mean(x, 0); },
      norm,
      [](const Real& x) { return sg::matmul(x, sg::transpose(x)); },
      [](const Real& x) { return x * sg::roll(x, 1, 0); },
      [](const Real& x) { return sg::topk(x, 2, 0).values; },
      [](const Real& x) { return x / sg::live_count(x); },
      [](const Real& x) { return sg::grad(sg::mean(sg::square(x)), x); }};
  for (const auto& mix : mixers) {
    const auto f = sg::compile([&](Real x) { return sg::mean(sg::square(mix(x * m.w))); });
    CHECK_THROWS_WITH(f.accumulate(random_tensor({3, 2}, 1)), mentions("mixes the rows"));
    CHECK_NOTHROW(f.accumulate({.weight = 3}, random_tensor({3, 2}, 1)));
  }
}

TEST_CASE("accumulate takes two batches laid end to end, and a rule that states no rows", "[accumulate]") {
  const Scaling m;
  const auto f = sg::compile([&](Real a, Real b) {
    const Real both = sg::concat({a, b}) * m.w;
    const auto straight = [](const std::vector<Real>&, Real, Real g) { return std::vector{g}; };
    const std::vector<Real> sides = sg::chunk(sg::custom_gradient(sg::round(4 * both), {both}, 0, straight), 2);
    return sg::mse_loss(sides[0], sides[1]);
  });
  const Doubles a = random_tensor({3, 2}, 1);
  const Doubles b = random_tensor({3, 2}, 2);
  f.backward(a, b);
  const std::vector<double> whole = take_gradients(m.params);
  f.accumulate(sg::slice(a, 0, 0, 1), sg::slice(b, 0, 0, 1));
  f.accumulate(sg::slice(a, 0, 1), sg::slice(b, 0, 1));
  check_close(take_gradients(m.params), whole);
}

TEST_CASE("accumulate refuses a gradient rule that is not linear, and keeps the parts so far", "[accumulate]") {
  const Scaling m;
  const auto f = sg::compile([&](Real x) {
    const Real h = x * m.w;
    const auto clip = [](const std::vector<Real>&, Real, Real g) { return std::vector{sg::clamp(g, -1, 1)}; };
    return sg::mean(sg::square(sg::custom_gradient(h, {h}, 1, clip))) + sg::mean(h);
  });
  f.accumulate(Doubles::full({1, 2}, 0.25));
  const Doubles before = *m.w.grad();
  check_close(before, {0.1875, 0.1875});
  CHECK_THROWS_WITH(f.accumulate(Doubles::full({1, 2}, 3)), mentions("not linear"));
  CHECK(*m.w.grad() == before);
  m.params.clear_grads();
  CHECK_THROWS(f.accumulate(Doubles::full({1, 2}, 3)));
  CHECK(!m.w.grad());
}

TEST_CASE("a part whose class weights add up to 0 counts as it does in the whole batch", "[accumulate]") {
  const Scaling m;
  const auto f = sg::compile([&](Real x, Ids y) {
    return sg::cross_entropy(x * m.w, y, {.label_smoothing = 0.2, .weight = {0.0, 2.0}});
  });
  const Doubles x = random_tensor({2, 2}, 1);
  f.backward(x, Ints({2}, {0, 1}));
  const std::vector<double> whole = take_gradients(m.params);
  CHECK(f.accumulate(sg::slice(x, 0, 0, 1), Ints({1}, {0})).item() == 0);
  CHECK(!m.w.grad());
  f.accumulate(sg::slice(x, 0, 1), Ints({1}, {1}));
  check_close(take_gradients(m.params), whole);
}

TEST_CASE("a view that matches no parameter is an error wherever it is used", "[optimizer]") {
  const Scaling m;
  const sg::Parameters<double> typo = m.params / "lyer";
  const auto names = mentions("\"lyer\" has no parameter. The names are: layer.w");
  CHECK_THROWS_WITH(typo.freeze(), names);
  CHECK_THROWS_WITH(sg::clip_grad_norm(typo, 1), names);
  CHECK_THROWS_WITH(sg::copy_parameters(typo, typo), names);
  CHECK_THROWS_WITH(sg::compile([&] { return sg::sum(m.w); }).backward({.only = typo}), names);
  sg::Sgd sgd(m.params);
  sgd.add_group(typo, {});
  CHECK_THROWS_WITH(sgd.step(), names);
}

TEST_CASE("a step says when it had no gradient, and throws after a hundred that were not finite", "[optimizer]") {
  const Scaling m;
  sg::Sgd sgd(m.params);
  CHECK(!sgd.step());
  CHECK(sgd.steps() + sgd.skipped_steps() == 0);
  const auto spoiled_step = [&] {
    m.w.set_grad(Doubles::full({2}, kNan));
    return sgd.step();
  };
  for (int i = 0; i < 99; ++i) spoiled_step();
  CHECK_THROWS_WITH(spoiled_step(), mentions("find_nan") && mentions("layer.w"));
}

TEST_CASE("a step refuses a gradient that another loss left behind", "[optimizer]") {
  const sg::Parameters<double> params;
  const auto g = params.add("generator", Doubles::ones({1}));
  const auto d = params.add("critic", Doubles::ones({1}));
  sg::Sgd for_g(params / "generator", {.learning_rate = 0.1});
  sg::Sgd for_d(params / "critic", {.learning_rate = 0.1});
  const auto g_loss = sg::compile([&] { return -sg::sum(g * d); });
  const auto d_loss = sg::compile([&] { return sg::sum(sg::stop_gradient<double>(g) * d); });
  g_loss.backward();
  for_g.step();
  d_loss.backward();
  CHECK_THROWS_WITH(for_d.step(), mentions(".only") && mentions("clear_grads"));
  check_close(d.value(), {1});

  params.clear_grads();
  for (int round = 0; round < 2; ++round) {  // two losses before any step, and one loss with steps at two rates
    g_loss.backward();
    d_loss.backward();
    CHECK((for_g.step() && for_d.step()));
    g_loss.backward();
    for_g.step();
    g_loss.backward();
    CHECK((for_g.step() && for_d.step()));
  }
}

TEST_CASE("training finds a captured number that has changed, and goes on refusing", "[function]") {
  const Scaling m;
  double weight = 1;
  const auto f = sg::compile([&] { return weight * sg::sum(m.w); });
  for (int call = 1; call < 32; ++call) {
    if (call == 20) weight = 2;
    f.backward();
  }
  CHECK_THROWS_WITH(f.backward(), mentions("Pass the value as an argument"));
  CHECK_THROWS(f.backward());
  CHECK(f.stats().traces == 1);
}

TEST_CASE("draws belong to the model that is trained, and no two functions share theirs", "[random]") {
  const sg::Parameters<double> teacher(7);
  const auto taught = teacher.add("w", Doubles::ones({1}));
  teacher.freeze();
  const auto noise_for = [&](std::uint64_t seed) {
    const sg::Parameters<double> student(seed);
    const auto w = student.add("w", Doubles::ones({1}));
    return sg::compile([&] { return sg::sum(Real(taught) * sg::randn<double>({1}) * w); }).backward().item();
  };
  CHECK(noise_for(1) == noise_for(1));
  CHECK(noise_for(1) != noise_for(2));

  const auto without_seed = [](const char* name) {
    const sg::Parameters<double> params;
    const auto w = params.add(name, Doubles::ones({1}));
    return sg::at_once([&] { return w * sg::randn<double>({1}); });
  };
  CHECK(without_seed("generator") != without_seed("critic"));

  const auto draw = [] { return sg::randn<double>({2}); };
  CHECK(sg::at_once(draw) != sg::at_once(draw));
  CHECK(sg::compile(draw)({.seed = 3}) == sg::compile(draw)({.seed = 3}));
}

TEST_CASE("impossible inputs are errors, and extreme ones results", "[errors]") {
  const auto sampled = [](const Floats& scores, double temperature) {
    return sg::at_once([&](Float x) { return sg::sample(x, {.temperature = temperature}); }, scores).item();
  };
  for (const double temperature : {0.0, 1e-300, 1e-30, 1e-3}) {
    CHECK(sampled(Floats({3}, {1e10F, 3e10F, 2e10F}), temperature) == 1);
    CHECK_THROWS_WITH(sampled(Floats({2}, {1, std::nanf("")}), temperature), mentions("NaN"));
    CHECK_THROWS_WITH(sampled(Floats::full({2}, -HUGE_VALF), temperature), mentions("minus infinity"));
  }

  const Ints ids = Ints::ones({1});
  CHECK_THROWS_WITH(sg::at_once([](Ids x) { return sg::unmask(x, -kInfinity); }, ids), mentions("does not fit an int"));
  CHECK_THROWS_WITH(sg::at_once([](Ids x) { return sg::pad(x, 0, 1, 1, 0.5); }, ids), mentions("is no int"));
  CHECK_THROWS_WITH(sg::at_once([] { return sg::full<int>({1}, Index{1} << 40); }), mentions("does not fit an int"));

  const sg::Parameters<double> params;
  const auto from = params.add("from.w", Doubles({3}, {-kInfinity, 2, 4}));
  const auto to = params.add("to.w", Doubles({3}, {-kInfinity, kInfinity, 2}));
  sg::blend_parameters(params / "from", params / "to", 0.5);
  CHECK(to.value() == Doubles({3}, {-kInfinity, kInfinity, 3}));

  const sg::Crf<double> crf(params / "crf", 2, {.forbidden = {{0, 0}, {0, 1}}, .forbidden_starts = {1}});
  const auto likelihood = sg::compile([&](Real x, Ids tags) { return sg::mean(crf.log_likelihood(x, tags)); });
  CHECK(likelihood(Doubles::zeros({1, 2}), ids).item() == -kInfinity);
  CHECK_THROWS_WITH(likelihood.backward(Doubles::zeros({1, 2}), ids), mentions("forbidden"));
  CHECK_THROWS_WITH(sg::at_once([&](Real x) { return crf.decode(x).tags; }, Doubles::zeros({2, 2})),
                    mentions("no path is possible"));
}

TEST_CASE("narrow weights leave a constant matrix exact", "[precision]") {
  const Floats matrix = random_tensor<float>({8, 8}, 1);
  const auto product = [&](Float x) { return sg::matmul(x, sg::constant(matrix)); };
  const Floats x = random_tensor<float>({2, 8}, 2);
  CHECK(sg::compile(product, {.precision = sg::Precision::int8_weights()})(x) == sg::compile(product)(x));
}

TEST_CASE("find_nan names an op that a product would have taken in", "[debug]") {
  const Scaling m;
  const auto f =
      sg::compile([&](Real x) { return sg::log(sg::matmul(x, sg::unsqueeze(m.w, 1))); }, {.debug = {.find_nan = true}});
  CHECK_THROWS_WITH(f(Doubles::full({2, 2}, -1)), mentions("skipgrad: log"));
}

}  // namespace mistakes
