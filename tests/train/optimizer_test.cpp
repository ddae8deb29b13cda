#include "support/support.hpp"

namespace {

using MakeOptimizer = std::function<std::unique_ptr<sg::Optimizer>(const sg::Parameters<double>&)>;

template <class Kind, class Options>
MakeOptimizer maker(Options options) {
  return [=](const sg::Parameters<double>& params) { return std::make_unique<Kind>(params, options); };
}

std::vector<MakeOptimizer> every_optimizer() {
  return {maker<sg::Sgd>(sg::SgdOptions{0.1, 0.5, 0.1}),
          maker<sg::Sgd>(sg::SgdOptions{0.1, 0.5, 0.1, true}),
          maker<sg::Adam>(sg::AdamOptions{.learning_rate = 0.1, .weight_decay = 0.1}),
          maker<sg::AdamW>(sg::AdamWOptions{.learning_rate = 0.1, .weight_decay = 0.1}),
          maker<sg::RmsProp>(sg::RmsPropOptions{.weight_decay = 0.1}),
          maker<sg::RmsProp>(sg::RmsPropOptions{.momentum = 0.5, .centered = true})};
}

/// The bits of everything that a model and its optimizer hold about the parameters under a name.
std::string bits_under(const std::string& name, const sg::Parameters<double>& params, const sg::Optimizer& optimizer) {
  std::string bits;
  const auto add = [&](const sg::detail::Bytes& bytes) {
    bits.append(bytes.as<char>(), bytes.as<char>() + bytes.size());
  };
  for (const auto& slot : sg::detail::Access::view(params).store->slots) {
    if (slot->name.starts_with(name)) add(slot->write());
  }
  for (const auto& tracked : sg::detail::OptimizerAccess::state(optimizer).tracked) {
    if (!tracked.slot->name.starts_with(name)) continue;
    bits += std::to_string(tracked.steps);
    std::ranges::for_each(tracked.moments, add);
  }
  return bits;
}

}  // namespace

TEST_CASE("each optimizer takes the steps that PyTorch's does, when some gradients are absent", "[optimizer]") {
  // From torch.optim in double, with the same options, starting at 1, on the gradients 1, none, -2, 0, none, 0.5.
  const std::vector<double> from_pytorch{1.05194461,         1.035365994375,     0.9540424995857557,
                                         0.9373919712028504, 0.9558182271996616, 0.9463396332136893};
  std::vector<double> ours;
  for (const MakeOptimizer& make : every_optimizer()) {
    const sg::Parameters<double> params;
    const auto w = params.add("w", Doubles::ones({19}));
    const auto optimizer = make(params);
    for (const double slope : {1.0, kNan, -2.0, 0.0, kNan, 0.5}) {
      if (!std::isnan(slope)) w.set_grad(Doubles::full({19}, slope));
      optimizer->step();
    }
    CHECK(w.value() == Doubles::full({19}, w.value()(0)));
    ours.push_back(w.value()(0));
  }
  check_close(ours, from_pytorch, 1e-12);
}

TEST_CASE("a skipped block keeps its weights, moments, step counts and statistics, bit for bit", "[optimizer][gates]") {
  for (const MakeOptimizer& make : every_optimizer()) {
    const sg::Parameters<double> params(1);
    const sg::Linear linear(params / "block.linear", 3, 3);
    const sg::BatchNorm norm(params / "block.norm", 3);
    const sg::Linear head(params / "head", 3, 1);
    const auto step = sg::compile([&](Real x, Flags open) {
      return sg::mean(sg::square(head(sg::gated(open, x, [&](Real in) { return in + norm(linear(in)); }))));
    });
    const auto optimizer = make(params);
    const auto train = [&](const Bools& open) {
      step.backward(random_tensor({4, 3}, 1), open);
      optimizer->step();
      return std::pair{bits_under("block", params, *optimizer), bits_under("head", params, *optimizer)};
    };
    for (const Shape& gates : {Shape{}, Shape{4}}) {
      const auto opened = train(Bools::ones(gates));
      const auto skipped = train(Bools::zeros(gates));
      CHECK((skipped.first == opened.first && skipped.second != opened.second));
      CHECK((train(Bools::ones(gates)).first != opened.first));
    }
  }
}

TEST_CASE("a gradient that is not finite skips the step, is reported, and changes nothing", "[optimizer]") {
  const sg::Parameters<double> params;
  const auto good = params.add("good", Doubles::ones({1}));
  const auto bad = params.add("bad", Doubles::ones({19}));
  sg::Adam adam(params);
  const std::string before = bits_under("", params, adam);
  for (const double special : {kNan, kInfinity}) {
    Doubles gradient = Doubles::ones({19});
    gradient(18) = special;
    good.set_grad(Doubles::ones({1}));
    bad.set_grad(gradient);
    CHECK(!std::isfinite(sg::clip_grad_norm(params, 1)));
    const sg::StepResult result = adam.step();
    CHECK((!result && result.non_finite == "bad" && !good.grad()));
  }
  CHECK((bits_under("", params, adam) == before));
  CHECK((adam.steps() == 0 && adam.skipped_steps() == 2));
}

TEST_CASE("a weight's gradient that is not finite is found, whichever part of a batch brought it", "[optimizer]") {
  const sg::Parameters<double> params;
  const auto weight = params.add("weight", Doubles::ones({70, 2}));
  sg::Sgd sgd(params);
  const auto by_product = sg::compile([&](Real x) { return sg::sum(sg::linear<double>(x, weight)); });
  const auto by_lookup = sg::compile([&](Ids id, Real x) { return sg::sum(sg::embedding<double>(id, weight) * x); });
  const Doubles good = Doubles::ones({1, 2});
  const Doubles bad({1, 2}, {1, kInfinity});
  by_product.backward(bad);
  CHECK(!sgd.step());
  by_product.backward(good);
  by_product.backward(bad);
  CHECK(!sgd.step());
  by_product.backward(bad);
  by_product.backward(good);
  CHECK(!sgd.step());
  by_product.backward(good);
  by_lookup.backward(Ints::zeros({1}), bad);
  CHECK(!sgd.step());
  by_product.backward(good);
  CHECK(sgd.step());
}

TEST_CASE("clipping returns the norm, and neither overflows nor underflows", "[optimizer]") {
  const sg::Parameters<float> params;
  const auto w = params.add("w", Floats::zeros({2}));
  params.add("absent", Floats::zeros({2}));
  for (const float scale : {1.F, 1e19F, 1e-30F}) {
    w.set_grad(Floats({2}, {3 * scale, 4 * scale}));
    check_close(std::array{sg::clip_grad_norm({params, params / "w"}, 1) / scale}, {5}, 1e-6);
    check_close(w.grad().value(), {std::min(0.6, 3.0 * scale), std::min(0.8, 4.0 * scale)}, 1e-6);
  }
}

TEST_CASE("groups have their own options, and schedules scale them all", "[optimizer]") {
  const sg::Parameters<double> params;
  const auto slow = params.add("slow", Doubles::zeros({1}));
  sg::Sgd sgd(params, {.learning_rate = 1});
  sgd.add_group(params / "fast", {.learning_rate = 10});
  const auto fast = params.add("fast.w", Doubles::zeros({1}));
  sgd.set_schedule(sg::warmup_schedule(2, sg::step_schedule(2, 0.1)));
  for (int i = 0; i < 5; ++i) {
    sg::compile([&] { return slow + fast; }).backward();
    sgd.step();
  }
  check_close(all_values(params), {-3.6, -36});
  const sg::Schedule cosine = sg::cosine_schedule(4, 0.2);
  check_close(std::array{cosine(0), cosine(2), cosine(9)}, {1, 0.6, 0.2});
  CHECK_THROWS_WITH(sg::Adam(params, {.beta2 = 1}), mentions("beta2 is 1"));
}

TEST_CASE("views are copied and blended by name", "[optimizer]") {
  const sg::Parameters<double> params;
  params.add("online.w", Doubles::full({2}, 8));
  const auto target = params.add("target.w", Doubles::zeros({2}));
  sg::blend_parameters(params / "online", params / "target", 0.25);
  check_close(target.value(), {2, 2});
  sg::copy_parameters(params / "online", params / "target");
  check_close(target.value(), {8, 8});
  params.add("target.extra", Doubles::zeros({1}));
  CHECK_THROWS_WITH(sg::copy_parameters(params / "online", params / "target"), mentions("online.extra"));
}

TEST_CASE("lazy Adam does to the rows that were used what Adam does, and leaves no gradient behind", "[optimizer]") {
  constexpr Index kRows = 900;
  const Index width = GENERATE(3, 37);
  const int threads = GENERATE(1, 3);
  // Each step uses every third row twice. Adam leaves the others alone too, as their moments stay zero.
  Ints ids = Ints::empty({2 * kRows / 3});
  for (Index i = 0; i < ids.size(); ++i) ids.data()[i] = static_cast<int>(i * 21 % kRows);
  const auto trained = [&](bool lazy) {
    const sg::Parameters<double> params(1);
    const sg::Embedding<double> embed(params, kRows, width);
    const auto step = sg::compile([&](Ids rows, Real scale) { return sg::sum(sg::sin(embed(rows)) * scale); });
    sg::Adam adam(params, {.lazy = lazy});
    adam.set_threads(threads);
    for (const double scale : {1.0, kInfinity, -2.0, 0.5}) {
      step.backward(ids, Doubles::scalar(scale));
      step.backward(Ints({1}, {0}), Doubles::scalar(1));  // this finite part must not hide the other
      CHECK(adam.step().applied == std::isfinite(scale));
    }
    return all_values(params);
  };
  check_close(trained(true), trained(false), 0);
}
