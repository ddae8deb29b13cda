// The passes that share memory and work between instructions, at sizes and masks that take each of their paths.

#include "support/support.hpp"

namespace {

/// Holds a loss and its gradients, twice added up, against those with every pass off.
template <class F, class... Arguments>
void check_against_no_passes(const sg::Parameters<double>& params, const F& f, const Arguments&... arguments) {
  const auto run = [&](const sg::CompileOptions& options) {
    const auto step = sg::compile(f, options);
    step.backward(arguments...);
    const double loss = step.backward(arguments...).item();
    std::vector<double> all = take_gradients(params);
    all.push_back(loss);
    return all;
  };
  const std::vector<double> alone = run({.threads = 1});
  check_close(alone, run({.passes = sg::Passes::none()}));
  CHECK(alone == run({.threads = 3}));
}

}  // namespace

TEST_CASE("a cell's gradients share a pass over its cotangent, beyond one chunk, band and block", "[passes][large]") {
  for (const auto& [in, hidden] : {std::pair<Index, Index>{7, 270}, {515, 13}}) {
    const sg::Parameters<double> params(1);
    const sg::Lstm lstm(params, in, hidden);
    check_against_no_passes(
        params, [&](Real x, Flags live) { return sg::mean(sg::square(lstm(sg::masked(x, live)).outputs)); },
        random_tensor({70, 3, in}, 1), random_mask({70, 3}, 2, 0.9));
  }
}

TEST_CASE("any number of weights and biases may share a cotangent", "[passes]") {
  const sg::Parameters<double> params(1);
  std::vector<sg::Parameter<double>> weights;
  std::vector<sg::Parameter<double>> biases;
  for (int i = 0; i < 10; ++i) {
    weights.push_back(params.add_normal("w" + std::to_string(i), {5, 3}));
    biases.push_back(params.add_normal("b" + std::to_string(i), {5}));
  }
  const auto loss = [&](Real x, Flags live) {
    Real total = sg::zeros<double>({6, 5});
    for (int i = 0; i < 10; ++i) total = total + sg::linear<double>(sg::masked(x * i, live), weights[i], biases[i]);
    return sg::sum(sg::tanh(total / 50));
  };
  for (const double share : {0.0, 0.6})
    check_against_no_passes(params, loss, random_tensor({6, 3}, 1), random_mask({6}, 2, share));
}

TEST_CASE("one plan writes over the saved gates only in calls whose backward pass has the same rows", "[passes]") {
  const sg::Parameters<double> params(1);
  const sg::Lstm lstm(params, 2, 3);
  const auto loss = [&](Real x, Flags live, Flags open) {
    return sg::sum(sg::gate_gradient(lstm(sg::masked(x, live)).outputs, open));
  };
  const auto step = sg::compile(loss);
  const auto plain = sg::compile(loss, {.passes = sg::Passes::none()});
  const Doubles x = random_tensor({4, 5, 2}, 1);
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const Bools live = random_mask({4, 5}, seed, seed % 3 == 0 ? 1 : 0.7);
    const Bools open = random_mask({4, 5}, seed + 100, seed % 2 == 0 ? 1 : 0.3);
    plain.backward(x, live, open);
    const std::vector<double> gradients = take_gradients(params);
    step.backward(x, live, open);
    check_close(take_gradients(params), gradients);
  }
}

TEST_CASE("carries go straight to the next step however they are made, and whenever rows stop and start", "[passes]") {
  const sg::Parameters<double> params(1);
  const sg::Linear mix(params, 3, 3);
  const auto start = params.add_normal("start", {4, 3});
  using Carry = std::pair<Real, Real>;
  const std::vector<std::function<Carry(Real, Real, Real)>> bodies{[&](Real a, Real b, Real x) {
                                                                     return Carry{sg::tanh(mix(a) + x), a * b};
                                                                   },
                                                                   [&](Real a, Real b, Real) {
                                                                     return Carry{b, a};
                                                                   },
                                                                   [&](Real a, Real b, Real x) {
                                                                     const Real both = sg::tanh(a + mix(b) * x);
                                                                     return Carry{both, both};
                                                                   },
                                                                   [&](Real a, Real, Real x) {
                                                                     return Carry{mix(a), x};
                                                                   },
                                                                   [&](Real a, Real b, Real) {
                                                                     return Carry{start, mix(a) + b};
                                                                   }};
  for (std::size_t kind = 0; kind < 2 * bodies.size(); ++kind) {
    CAPTURE(kind);
    const auto loss = [&](Real xs, Flags live) {
      const auto body = [&](const Carry& carry, Real x) {
        return std::pair{bodies[kind / 2](carry.first, carry.second, x), carry.first * carry.second};
      };
      // The second starts as zero in rows that it does not store.
      const Carry initial{start, sg::unmask(sg::masked(start, sg::select(live, 1, 2)) * 2)};
      const auto [last, outputs] = sg::scan(initial, sg::masked(xs, live), body, {1, kind % 2 == 1, {1, 1}, {1}});
      return sg::mean(outputs) + sg::sum(sg::square(last.second));
    };
    check_against_no_passes(params, loss, random_tensor({4, 7, 3}, 1),
                            mask_from({"1111111", "1110011", "0001111", "0000000"}));
    check_against_no_passes(params, loss, random_tensor({4, 7, 3}, 1), Bools::ones({4, 7}));
  }
}

TEST_CASE("a carry that is still zero costs no product, but hides no NaN", "[passes]") {
  const sg::Parameters<double> params(1);
  const sg::Linear mix(params, 3, 3);
  const auto loss = [&](bool hidden) {
    return [&, hidden](Real start, Real xs, Real scale) {
      const auto body = [&](Real h, Real x) { return std::pair{sg::relu(mix(hidden ? h * 1 : h)) + x, h}; };
      return sg::sum(sg::scan(start, xs, body).first * scale);
    };
  };
  const auto step = sg::compile(loss(false));
  const auto plain = sg::compile(loss(true));
  const Doubles zeros = Doubles::zeros({90, 3});  // more rows than a weight's gradient takes at a time
  const Doubles xs = random_tensor({90, 2, 3}, 1);
  check_close(step(zeros, xs, 1.0), plain(zeros, xs, 1.0), 0);
  const Index from_zero = step.stats().flops;
  step(Doubles::ones({90, 3}), xs, 1.0);
  CHECK(step.stats().flops - from_zero == Index{90} * 2 * 3 * 3);
  step.backward(zeros, xs, 1.0);
  check_against_differences(params, [&] { return step(zeros, xs, 1.0).item(); });

  const Doubles one_step = random_tensor({90, 1, 3}, 1);
  params.at("bias").assign(Doubles::ones({3}));
  step.backward(zeros, one_step, kInfinity);
  CHECK(std::isnan(params.at("weight").grad().value()(0, 0)));
  params.at("weight").assign(Doubles::full({3, 3}, kInfinity));
  CHECK(std::isnan(step(zeros, one_step, 1.0).item()));
}

TEST_CASE("each pass can be turned off alone, and then leaves no trace in the plan", "[passes]") {
  const sg::Parameters<double> params(1);
  const sg::Embedding embed(params / "embed", 7, 32);
  const sg::Lstm lstm(params / "lstm", 32, 5);
  const sg::LayerNorm norm(params / "norm", 5);
  const sg::BahdanauAttention attention(params / "attention", 5, 5, 3);
  const auto loss = [&](Ids ids, Flags live) {
    const Real y = norm(lstm(embed(sg::masked(ids, live))).outputs);
    return sg::cross_entropy(sg::softmax(attention(y, attention.prepare(y)).context), ids, {.label_smoothing = 0.1});
  };
  const auto run = [&](sg::Passes passes) {
    const auto step = sg::compile(loss, {.passes = passes});
    const double value = step.backward(Ints({2, 3}, {1, 1, 4, 0, 1, 9}), mask_from({"111", "110"})).item();
    std::vector<double> all = take_gradients(params);
    all.push_back(value);
    return std::pair{all, step.explain()};
  };
  const auto [want, with_all] = run({});
  const std::vector<std::pair<sg::Passes, std::vector<std::string>>> cases{
      {{.fused_kernels = false}, {" lstm_gates ", "standardize", "softmax", " attention ", " cross_entropy_gradient "}},
      {{.share_lookups = false}, {" number_ids "}},
      {{.share_panels = false}, {" panels "}},
      {{.skip_zeros = false}, {"skips_zeros"}},
      {{.fuse_rows = false}, {" fused "}},
      {{.fuse = false}, {" add_weight_gradients "}}};
  for (const auto& [passes, signs] : cases) {
    const auto [got, listing] = run(passes);
    check_close(got, want);
    for (const std::string& sign : signs) {
      CHECK_THAT(with_all, mentions(sign));
      CHECK_THAT(listing, !mentions(sign));
      CHECK_THAT(run(sg::Passes::none()).second, !mentions(sign));
    }
  }
}

TEST_CASE("a slope joins its product even if a second derivative reads that again", "[passes][gradients]") {
  const sg::Parameters<double> params(1);
  const sg::Linear first(params / "first", 3, 70);
  const sg::Linear second(params / "second", 70, 5);
  const auto loss = [&](Real x, Flags live) {
    x = sg::masked(x, live);
    return sg::sum(sg::square(sg::grad(second(sg::tanh(first(x))), x)));
  };
  const auto run = [&](bool fuse) {
    const auto step = sg::compile(loss, {.passes = {.fuse = fuse}});
    step.backward(random_tensor<double>({2, 3, 3}, 1), mask_from({"111", "010"}));
    CHECK((step.explain().find("tanh_gradient double") == std::string::npos) == fuse);
    return take_gradients(params);
  };
  check_close(run(true), run(false));
}
