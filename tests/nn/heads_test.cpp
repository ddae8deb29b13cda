// Dot-product attention's tiles, at sizes that the random programs never reach.

#include "support/support.hpp"

namespace {

/// One random call of attention. Its operands are parameters, with NaN wherever they are dead.
template <class T>
struct HeadsCase {
  using V = sg::Var<T>;

  explicit HeadsCase(std::uint64_t seed) : random(seed), params(seed) {
    const std::vector<Index> lengths{1, 3, 5, 17, 64, 70, 130, 300};
    const Index steps = pick(lengths);
    const Index positions = coin() ? steps : pick(lengths);
    const Index key_heads = pick({1, 2});
    const Index heads = key_heads * pick({1, 2});
    const Index width = pick({2, 6, 16, 34, 80});
    options = {.causal = coin(),
               .dropout = coin() ? 0 : 0.3,
               .align = coin() ? sg::Align::first : sg::Align::last,
               .heads = heads,
               .key_heads = key_heads};
    if (coin()) options.window = pick({1, 7, 100});
    if (coin()) options.scale = 0.4;
    if (random.below(4) == 0) options.rotary = sg::RotaryOptions{.interleaved = coin()};
    query_flags = ragged(steps);
    key_flags = positions == steps && coin() ? query_flags : ragged(positions);
    loss_flags = random_mask({2, steps}, seed, coin() ? 1 : 0.1);
    add("queries", {2, steps, heads * width}, query_flags);
    add("keys", {2, positions, key_heads * width}, key_flags);
    add("values", {2, positions, key_heads * pick({1, 5, 32, 70})}, key_flags);
    const auto over_pairs = [&] { return Shape{coin() ? 2 : 1, coin() ? heads : 1, coin() ? steps : 1, positions}; };
    if (random.below(3) == 0) pair_flags = random_mask(over_pairs(), seed + 1, coin() ? 0.9 : 0.02);
    if (random.below(3) == 0) bias = params.add("bias", random_tensor<T>(over_pairs(), seed + 2));
  }

  /// The loss, the context and the gradients.
  std::vector<double> outcome(const sg::CompileOptions& how) const {
    const auto step = sg::compile(
        [&](Flags of_queries, Flags of_keys, Flags of_loss) {
          sg::AttentionPairs<T> pairs;
          if (pair_flags) pairs.mask = sg::constant(*pair_flags);
          if (bias) pairs.bias = *bias;
          const V context =
              sg::masked(sg::scaled_dot_product_attention(sg::masked(params.at("queries"), of_queries),
                                                          sg::masked(params.at("keys"), of_keys),
                                                          sg::masked(params.at("values"), of_keys), options, pairs)
                             .context,
                         of_loss);
          return std::pair{sg::sum(sg::sin(context)), context};
        },
        how);
    const auto [loss, context] = step.backward(query_flags, key_flags, loss_flags);
    std::vector<double> all(context.begin(), context.end());
    for (const auto& parameter : params.list()) {
      for (const T entry : parameter.grad().value_or(sg::Tensor<T>::zeros(parameter.shape()))) all.push_back(entry);
    }
    return all;
  }

  bool coin() { return random.below(2) == 0; }
  Index pick(const std::vector<Index>& choices) { return choices[random.below(std::ssize(choices))]; }

  /// Padded on both sides, and sometimes with holes.
  Bools ragged(Index steps) {
    Bools live = random_mask({2, steps}, random.below(1000), coin() ? 1 : 0.8);
    for (Index step = random.below(steps / 3 + 1); step-- > 0;) live(0, step) = false;
    for (Index step = random.below(steps + 1); step < steps; ++step) live(1, step) = false;
    return live;
  }

  void add(const char* name, const Shape& shape, const Bools& live) {
    params.add(name, poisoned(random_tensor<T>(shape, random.below(1000)), live));
  }

  sg::Random random;
  sg::Parameters<T> params;
  sg::DotProductOptions options;
  Bools query_flags;
  Bools key_flags;
  Bools loss_flags;
  std::optional<Bools> pair_flags;
  std::optional<V> bias;
};

template <class Layer>
double attention_flops(const Layer& layer, int live_steps, int scored_steps = 256) {
  const sg::Parameters<float> params(1);
  const auto scale = params.add("scale", Floats::ones({32}));
  const auto step = sg::compile([&](Float x, Flags live, Flags scored) {
    return sg::mean(sg::masked(layer(sg::masked(x, live) * scale), scored));
  });
  step.backward(Floats::ones({1, 256, 32}), sg::mask_from_lengths({live_steps}, 256),
                sg::mask_from_lengths({scored_steps}, 256));
  return static_cast<double>(step.stats().flops);
}

}  // namespace

TEMPLATE_TEST_CASE("tiled attention equals its definition, with the same bits on any number of threads",
                   "[attention][large]", float, double) {
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    const std::vector<double> tiled = HeadsCase<TestType>(seed).outcome({.threads = 1, .print_warnings = false});
    CHECK(std::ranges::none_of(tiled, [](double entry) { return std::isnan(entry); }));
    check_close(tiled, HeadsCase<TestType>(seed).outcome({.passes = sg::Passes::none(), .print_warnings = false}),
                sizeof(TestType) == 4 ? 2e-4 : 1e-11);
    check_close(HeadsCase<TestType>(seed).outcome({.threads = 3, .print_warnings = false}), tiled, 0);
  }
}

TEST_CASE("a hidden pair reaches nothing, even if its key or value is not finite", "[attention]") {
  for (const char* spoiled : {"keys", "values"}) {
    const auto outcome = [&](double last) {
      const sg::Parameters<double> params;
      for (const std::string name : {"queries", "keys", "values"}) {
        Doubles value = random_tensor({20, 3}, name.size());
        if (name == spoiled) value(19, 0) = last;
        params.add(name, value);
      }
      const auto step = sg::compile([&] {
        const Real context = sg::scaled_dot_product_attention(params.at("queries"), params.at("keys"),
                                                              params.at("values"), {.causal = true})
                                 .context;
        return std::pair{sg::sum(sg::slice(context, 0, 0, 19)), context};
      });
      std::vector<double> all{step.backward().first.item()};
      for (const double entry : take_gradients(params)) all.push_back(entry);
      return all;
    };
    for (const double last : {kNan, kInfinity}) check_close(outcome(last), outcome(0));
  }
}

TEST_CASE("attention's work follows its live pairs, and its memory the steps", "[attention]") {
  const auto with = [](const sg::DotProductOptions& options) {
    return [=](const Float& x) { return sg::scaled_dot_product_attention(x, x, x, options).context; };
  };
  const auto by_hand = [](const Float& x) { return sg::matmul(sg::softmax(sg::matmul(x, sg::transpose(x))), x); };
  const double all = attention_flops(with({}), 256);
  CHECK(attention_flops(with({}), 64) < 0.07 * all);
  CHECK(attention_flops(with({}), 256, 32) < 0.14 * all);
  CHECK(attention_flops(with({.causal = true}), 256) < 0.65 * all);
  CHECK(attention_flops(with({.causal = true}), 256, 64) < 0.07 * all);
  CHECK(attention_flops(with({.causal = true, .window = 8}), 256) < 0.3 * all);
  CHECK(attention_flops(by_hand, 64) < 0.08 * attention_flops(by_hand, 256));

  const sg::Parameters<float> params(1);
  const sg::MultiheadAttention heads(params, 16, 2, {.causal = true, .dropout = 0.1});
  const auto bytes = [&](Index steps) {
    const auto step = sg::compile([&](Float x) { return sg::mean(heads(x).context); }, {.threads = 1});
    step.backward(Floats::ones({1, steps, 16}));
    return step.stats().memory_bytes;
  };
  CHECK(bytes(1024) < 9 * bytes(128));
}

TEST_CASE("positions count live steps", "[attention]") {
  const auto encode = sg::compile([](Real x, Flags live) {
    x = sg::masked(x, live);
    return std::tuple{sg::unmask(sg::live_positions(x), -1), sg::sinusoidal_positions(x, 100),
                      sg::rotary(x, 1, {.base = 100})};
  });
  const auto [positions, waves, turned] =
      encode(Doubles({1, 3, 4}, {9, 9, 9, 9, 1, 2, 3, 4, 1, 2, 0, 0}), mask_from({"011"}));
  check_close(positions, {-1, 0, 1});
  check_close(waves, {0, 0, 0, 0, 0, 1, 0, 1, std::sin(1), std::cos(1), std::sin(0.1), std::cos(0.1)});
  check_close(turned, {0, 0, 0, 0, 1, 2, 3, 4, std::cos(1), 2 * std::cos(0.1), std::sin(1), 2 * std::sin(0.1)});
}

TEST_CASE("attention names what does not fit", "[attention]") {
  const auto attend = [](const sg::DotProductOptions& options, const Shape& bias = {}) {
    sg::compile([&](Real x) {
      return sg::scaled_dot_product_attention(x, x, x, options, {.bias = sg::zeros<double>(bias)}).context;
    })(Doubles::ones({2, 3, 6}));
  };
  CHECK_THROWS_WITH(attend({.heads = 4}), mentions("4 x width"));
  CHECK_THROWS_WITH(attend({.heads = 3, .key_heads = 2}), mentions("do not divide"));
  CHECK_THROWS_WITH(attend({.window = 0}), mentions("at least 1"));
  CHECK_THROWS_WITH(attend({.heads = 2, .rotary = sg::RotaryOptions{}}), mentions("even width"));
  CHECK_THROWS_WITH(attend({}, {3, 4}), mentions("does not broadcast"));
}
